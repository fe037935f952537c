"""What a rule sees: a contract that may still have mistakes in other keys."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from attrs import frozen

from evalpact.contract.problems import TASKS, Problems, is_sound
from evalpact.contract.schema.nodes import ENDPOINTS, annotated, member
from evalpact.contract.tasks.task_set import TaskSet
from evalpact.contract.types import Gold, Task
from evalpact.diagnostics import Key
from evalpact.resources import Json


class Draft:
    def __init__(
        self, document: Json, found: TaskSet, chosen: Sequence[int], problems: Problems
    ) -> None:
        self.document, self.report = document, problems.add
        self._found, self._chosen = found, chosen
        self._broken = frozenset(problems.broken)

    def get(self, key: str, otherwise: Any = None) -> Any:
        value = member(self.document, *key.split("."))
        return otherwise if value is None else value

    def is_sound(self, *keys: str | Key) -> bool:
        paths = (tuple(key.split(".")) if isinstance(key, str) else key for key in keys)
        return is_sound(self._broken, *paths)

    @cached_property
    def values(self) -> list[tuple[Key, Any, Json]]:
        """Each value that the schema describes, with its key and annotations."""
        return [each for each in annotated(self.document) if each[1] is not None and each[2]]

    def tasks(self, *having: str) -> Iterator[tuple[Key, Task, Gold]]:
        """The sound tasks that would run. Any that states none of `having` may be left out."""
        store, numbers = self._found.store, self._found.numbers
        if not having or not store.keys.isdisjoint(having):
            for position in self._chosen:
                yield (*TASKS, numbers[position]), *store.both(position)

    def task(self, place: int) -> tuple[Key, Task, Gold]:
        """By its place among `tasks()`."""
        position = self._chosen[place]
        return (*TASKS, self._found.numbers[position]), *self._found.store.both(position)

    @property
    def tasks_may_have_tools(self) -> bool:
        return not self.is_sound(TASKS) or "tools" in self._found.store.keys

    def all_tasks(self, having: str) -> Iterator[tuple[Key, Task]]:
        """With those that `spec.subset` leaves out."""
        store = self._found.store
        for position, number in enumerate(self._found.numbers if having in store.keys else ()):
            yield (*TASKS, number), store.task(position)

    def items(self, key: str) -> Iterator[tuple[Key, Any]]:
        """The sound items of a list."""
        listed = self.get(key)
        for number, item in enumerate(listed if isinstance(listed, list) else ()):
            place: Key = (*key.split("."), number)
            if self.is_sound(place):
                yield place, item

    def endpoints(self) -> Iterator[tuple[Key, Json, Json]]:
        """Each model with its route, and the key of the table that holds the two."""
        for key in ENDPOINTS:
            model, route = (member(self.document, *key, name) for name in ("model", "route"))
            read = [("model", "id"), ("model", "revision"), ("route", "api"), ("route", "price")]
            if model is not None and route and self.is_sound(*((*key, *inner) for inner in read)):
                yield key, model, route


@frozen
class Rule:
    reads: tuple[str, ...]
    check: Callable[[Draft], None]


def reads(*keys: str) -> Callable[[Callable[[Draft], None]], Rule]:
    """A rule is left out if a key that it reads has a mistake, so that one causes no others."""
    return lambda check: Rule(keys, check)
