"""Collecting the mistakes of one load, so that all are reported together and each only once."""

import re
from collections import Counter
from collections.abc import Callable, Collection

from attrs import evolve, frozen

from evalpact.diagnostics import ContractError, Diagnostic, Key, Place, dotted, explanations

Locator = Callable[[Key, bool], Place]
"""From a key, and whether its name is meant and not its value, to a place."""

TASKS: Key = ("spec", "tasks")
SECRET = re.compile(
    r"\b(?:(?:sk|xai)-(?=[\w-]*\d)[\w-]{16,}|(?:hf|gsk|ghp)_[A-Za-z0-9]{20,}|AIza[\w-]{30,}"
    r"|AKIA[A-Z0-9]{16}|Bearer (?=[\w.~+/-]*\d)[\w.~+/-]{16,})"
)

# The same mistake in every row of a dataset is one mistake.
_REPEATS = 3
# Past these, the file is not what it was taken for, and reading on would only take time.
_MOST_KINDS = 100
_MOST_ERRORS = 1000
_USER_INFO = re.compile(r"(?<=://)[^/\s\"']+(?=@)")


@frozen
class _Problem:
    code: str
    key: Key
    message: str
    help: str
    place: Place | None


def in_task(key: Key) -> bool:
    return key[:2] == TASKS and len(key) > 2


def is_sound(broken: Collection[Key], *keys: Key) -> bool:
    """Whether no mistake was found at, in or around any of these keys."""
    return not any(key[: len(bad)] == bad[: len(key)] for bad in broken for key in keys)


def label(key: Key) -> str:
    """What a message calls a key. Its place already says which task is meant."""
    if in_task(key):
        return dotted(key[3:]) or "the task"
    return dotted(key) or "the contract"


class Problems:
    def __init__(self, locate: Locator) -> None:
        self.locate = self.locate_task = locate
        self.errors = 0
        self.broken: set[Key] = set()
        """Keys whose values cannot be relied on."""
        self.secrets: set[str] = set()
        """Text that no message may show."""
        self._found: dict[tuple[str, Key], list[_Problem]] = {}
        self._counts: Counter[tuple[str, Key]] = Counter()

    def add(
        self, code: str, key: Key, message: str, help: str = "", place: Place | None = None
    ) -> None:
        if key in self.broken and place is None:
            return
        is_error = explanations()[code].severity == "error"
        named = tuple(step for step in key if isinstance(step, str))
        kind = code, named if in_task(key) else key
        if not is_error and kind not in self._found and len(self._found) >= _MOST_KINDS:
            return
        self._counts[kind] += 1
        if len(same := self._found.setdefault(kind, [])) < _REPEATS:
            same.append(_Problem(code, key, message, help, place))
        if is_error:
            self.errors += 1
            self.broken.add(TASKS if in_task(key) else key)
            if len(self._found) > _MOST_KINDS:
                self.stop_on_errors()

    @property
    def has_enough(self) -> bool:
        return self.errors >= _MOST_ERRORS

    def diagnostics(self, waived: Collection[str] = ()) -> list[Diagnostic]:
        found = []
        for kind, same in self._found.items():
            if more := self._counts[kind] - len(same):
                count = f"at least {more:,}" if self.has_enough else f"{more:,}"
                last = evolve(same[-1], message=f"{same[-1].message} (and {count} more like it)")
                same = [*same[:-1], last]
            found += [self._diagnostic(problem) for problem in same]
        files = list(dict.fromkeys(each.place.file for each in found))
        found.sort(key=lambda each: (files.index(each.place.file), each.place.line or 0))
        return [each for each in found if each.severity == "error" or each.code not in waived]

    def stop_on_errors(self, waived: Collection[str] = ()) -> None:
        if self.errors:
            raise ContractError(self.diagnostics(waived))

    def _diagnostic(self, problem: _Problem) -> Diagnostic:
        about = explanations()[problem.code]
        locate = self.locate_task if in_task(problem.key) else self.locate
        place = problem.place or locate(problem.key, problem.code == "unknown-key")
        return Diagnostic(
            about.severity,
            problem.code,
            dotted(problem.key),
            self._masked(problem.message),
            self._masked(problem.help or about.fix),
            evolve(place, source=self._masked(place.source)),
        )

    def _masked(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "*" * len(secret))
        for pattern in (SECRET, _USER_INFO):
            text = pattern.sub(lambda match: "*" * len(match[0]), text)
        return text
