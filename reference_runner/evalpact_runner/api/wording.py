"""Messages name commands and their options. This puts them in the words of Python."""

import functools
import inspect
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_FUNCTIONS = {
    **{name: f"{name}_contract" for name in ("run", "preflight", "audit")},
    **{name: name for name in ("compare", "export", "regrade", "replay", "rerun", "resume")},
    **{name: name for name in ("describe", "show", "sweep", "validate", "verify")},
    "report": "open_bundle",
}
_KEYWORDS = {
    **{name: f"{name}=True" for name in ("audit", "force", "fresh", "judge", "trust")},
    "second-pass": "second-pass=True",
    **{name: f"{name}=" for name in ("against", "cluster", "concurrency", "digest", "limit")},
    **{name: f"{name}=" for name in ("margin", "out", "seed", "set", "vary", "workers")},
    "task": "tasks=",
}
_WORD = r"""(?:'[^'\n]*'|"[^"\n\\]*"|[^\s'"\\])+"""
_NAME = f"evalpact ({'|'.join(_FUNCTIONS)})\\b"
# A command that is there to be copied starts a line or follows a colon, and ends its line.
_CALL = re.compile(rf"(?m)(?:^|(?<=: )){_NAME}((?: {_WORD}){{1,2}})$")
_MENTION = re.compile(_NAME)
_OPTION = re.compile(rf"(?<!\S)--({'|'.join(_KEYWORDS)})(?![\w-])( [A-Z]+\b(?!=))?")
_POINTER = re.compile(r"\s*(?:-->|= help:) ")


def typed(*words: object, overrides: Sequence[str] = ()) -> str:
    """A command of ours, as it can be pasted into a shell."""
    sets = [word for each in overrides for word in ("--set", each)]
    return shlex.join(["evalpact", *map(str, words), *sets])


def as_calls(text: str) -> str:
    """Name the function where the text names its command."""

    def call(match: re.Match[str]) -> str:
        words = shlex.split(match[2])
        given = (word if word in ("BUNDLE", "CONTRACT") else repr(word) for word in words)
        return f"{_FUNCTIONS[match[1]]}({', '.join(given)})"

    return _MENTION.sub(lambda match: f"{_FUNCTIONS[match[1]]}()", _CALL.sub(call, text))


def in_python(text: str) -> str:
    """Reword a message. Its later lines quote the user's files, but for a diagnostic's pointers."""

    def keyword(match: re.Match[str]) -> str:
        return _KEYWORDS[match[1]].replace("-", "_") + (match[2] or "").strip()

    return "\n".join(
        _OPTION.sub(keyword, as_calls(line)) if number == 0 or _POINTER.match(line) else line
        for number, line in enumerate(text.split("\n"))
    )


@contextmanager
def python_errors() -> Iterator[None]:
    """Reword each InputError that leaves the block."""
    # Imported late, so that --help loads nothing of the validator.
    from evalpact.errors import InputError

    try:
        yield
    except InputError as error:
        error.reword(in_python)
        raise


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a blocking function as one that users call, so that its errors are in their words."""
    assert not inspect.iscoroutinefunction(function)

    @functools.wraps(function)
    def reworded(*arguments: P.args, **keywords: P.kwargs) -> T:
        with python_errors():
            return function(*arguments, **keywords)

    return reworded
