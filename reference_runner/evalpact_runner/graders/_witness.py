"""Having Python test functions say for themselves how they ended.

A conftest.py, a plugin or the work itself can make a test runner leave a test out, or report a
failed one as passed. The runner's own word cannot show that.
"""

import ast
import re
from collections.abc import Iterator, Mapping

_WORD = "EVALPACT_WITNESS"
_DECORATOR = """
_control_seen = set()
__import__("atexit").register(lambda: print("\\nWORD", *_control_seen))
def _control_watch(name, on_error):
    import contextlib, functools, inspect, sys
    running = vars(sys).setdefault("_control_running", [])
    @contextlib.contextmanager
    def watched():
        seen = set() if running else _control_seen
        running.append(name)
        try:
            yield
            seen.add("+" + name)
        except BaseException as error:
            kind = type(error)
            if "Skip" not in kind.__name__ and not kind.__module__.startswith("hypothesis"):
                seen.add(on_error + name)
            raise
        finally:
            running.remove(name)
    def decorate(test):
        def plain(*args, **kwargs):
            with watched():
                return test(*args, **kwargs)
        async def awaited(*args, **kwargs):
            with watched():
                return await test(*args, **kwargs)
        if inspect.isgeneratorfunction(test) or inspect.isasyncgenfunction(test):
            return test
        return functools.wraps(test)(awaited if inspect.iscoroutinefunction(test) else plain)
    return decorate
""".replace("WORD", _WORD)
"""A function that a test calls is no test, whatever its name, and so says nothing."""
_PASSES_ERRORS_ON = re.compile(
    r"(\w+\.)*(mark\.(?!flaky|xfail)|patch\b|skip|(given|settings|example|expand)\()"
    r"|(static|class)method"
)
"""Any other decorator may expect an error, or try again after one."""
_BOM = "\xef\xbb\xbf"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|\Z)")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Witness:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = dict(texts)
        """The same files, with each test function watched."""
        self._names: dict[str, str] = {}
        """Each test function's name, by the number that it prints."""
        for name, text in texts.items():
            if name.endswith(".py") and "def test" in text:
                self.texts[name] = self._watched(name, text)
        source = "\n".join(texts.values())
        self._may_skip = bool(re.search("skip", source, re.IGNORECASE))
        self._may_fail = bool(re.search("xfail|expectedFailure", source))

    def _watched(self, name: str, text: str) -> str:
        try:
            body = ast.parse(text.encode("latin-1")).body
        except (SyntaxError, ValueError):
            return text
        lines = _LINE.findall(text.removeprefix(_BOM))
        holders = [node for node in body if any(_tests_in([node]))]
        for test in _tests_in(holders):
            number, line = str(len(self._names)), lines[test.lineno - 1]
            self._names[number] = f"{test.name} ({name}:{test.lineno})"
            indent = line[: test.col_offset]
            is_plain = all(_PASSES_ERRORS_ON.match(ast.unparse(d)) for d in test.decorator_list)
            on_error = "-" if is_plain else "+"
            lines[test.lineno - 1] = f'{indent}@_control_watch("{number}", "{on_error}")\n{line}'
        for first in holders[:1]:
            start = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
            lines[start - 1] = _DECORATOR + lines[start - 1]
        return "".join(lines)

    def raised(self, output: str) -> set[str]:
        """The test functions that raised, unless the tests expect some to."""
        return set() if self._expects_failures(output) else self._marked("-", output)

    def ran(self, output: str) -> set[str]:
        return self._marked("+-", output)

    def left_out(self, output: str) -> set[str]:
        """The test functions that did not run, unless the tests skip some."""
        if (self._may_skip and "skipped" in output) or self._expects_failures(output):
            return set()
        return set(self._names.values()) - self.ran(output)

    def _expects_failures(self, output: str) -> bool:
        return self._may_fail and bool(re.search("xfailed|expected failure", output))

    def _marked(self, signs: str, output: str) -> set[str]:
        marks = " ".join(re.findall(rf"^{_WORD} (.*)", output, re.MULTILINE)).split()
        return {self._names[m[1:]] for m in marks if m[0] in signs and m[1:] in self._names}


def _tests_in(body: list[ast.stmt]) -> Iterator[_Function]:
    for node in body:
        if isinstance(node, ast.ClassDef) and (node.bases or "test" in node.name.lower()):
            yield from _tests_in(node.body)
        elif isinstance(node, _Function) and node.name.startswith("test"):
            yield node
