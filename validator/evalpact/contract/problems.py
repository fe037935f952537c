"""Collecting the mistakes of one load, so that all are reported together."""

from collections import Counter
from collections.abc import Callable

from attrs import frozen

from evalpact.diagnostics import ContractError, Diagnostic, Key, Place, dotted

TASKS: Key = ("spec", "tasks")

# The same mistake in every row of a dataset is one mistake.
_REPEATS = 5


@frozen
class _Problem:
    code: str
    key: Key
    message: str
    help: str
    place: Place | None


def in_task(key: Key) -> bool:
    return key[:2] == TASKS and len(key) > 2


def label(key: Key) -> str:
    """What a message calls a key. Its place already says which task is meant."""
    if in_task(key):
        return dotted(key[3:]) or "the task"
    return dotted(key) or "the contract"


class Problems:
    def __init__(self, locate: Callable[[Key], Place]) -> None:
        self.locate = locate
        self.locate_task: Callable[[Key], Place] | None = None
        self.errors = 0
        self._found: list[_Problem] = []
        self._repeats: Counter[tuple[str, Key]] = Counter()

    def add(
        self, code: str, key: Key, message: str, help: str = "", place: Place | None = None
    ) -> None:
        self.errors += 1
        self._repeats[_kind(code, key)] += 1
        if self._repeats[_kind(code, key)] <= _REPEATS:
            self._found.append(_Problem(code, key, message, help, place))

    def diagnostics(self) -> list[Diagnostic]:
        return [
            Diagnostic(
                "error", p.code, dotted(p.key), p.message, p.help, p.place or self.locate(p.key)
            )
            for p in self._found
        ]

    def stop_on_errors(self) -> None:
        if self.errors:
            raise ContractError(self.diagnostics())


def _kind(code: str, key: Key) -> tuple[str, Key]:
    return code, tuple(step for step in key if isinstance(step, str)) if in_task(key) else key
