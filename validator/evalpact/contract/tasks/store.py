"""Where loaded tasks are kept: in memory while they are few, and else in a temporary file.

Either way they are a copy, so a task file that is edited later changes no run.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from evalpact.contract import limits
from evalpact.contract.compact import Numbering, Spool, View
from evalpact.contract.tasks import chat
from evalpact.contract.tasks.accepted import gold_call
from evalpact.contract.tasks.choices import with_choices
from evalpact.contract.types import Gold, Requires, Task, UserBrief
from evalpact.resources import Json

MEMORY_BYTES = 48 * limits.MIB
_NO_GOLD = Gold()
_DIGESTS = 64
_OBJECTS = 1000
"""About the bytes that a task and its gold take in memory, beside their text."""


class TaskStore:
    def __init__(self) -> None:
        self.ids = Numbering()
        self.keys: set[str] = set()
        """Those that some task or its gold states."""
        self._held: dict[int, tuple[Task, Gold, bytes]] = {}
        self._spool: Spool | None = None
        self._room = MEMORY_BYTES

    def put(self, position: int, task: Json, gold: Json, digests: bytes) -> None:
        """`digests` are that of what is visible, and then that of the gold."""
        self.keys.update(task, gold)
        if "choices" in task:
            task = task | {"prompt": with_choices(task["prompt"], task["choices"])}
        packed = digests + orjson.dumps((task, gold))
        self._room -= _OBJECTS + 2 * len(packed)
        if self._room >= 0:
            self._held[position] = _task(task), _gold(gold), packed
            return
        if self._spool is None:
            self._spool = Spool()
            for earlier, (_, _, data) in self._held.items():
                self._spool.put(earlier, data)
            self._held.clear()
        self._spool.put(position, packed)

    def task(self, position: int) -> Task:
        return self._held[position][0] if self._held else _task(self._records(position)[0])

    def gold(self, position: int) -> Gold:
        return self._held[position][1] if self._held else _gold(self._records(position)[1])

    def both(self, position: int) -> tuple[Task, Gold]:
        if self._held:
            return self._held[position][:2]
        task, gold = self._records(position)
        return _task(task), _gold(gold)

    def visible_digest(self, position: int) -> bytes:
        return self._packed(position)[: _DIGESTS // 2]

    def hidden_digest(self, position: int) -> bytes:
        return self._packed(position)[_DIGESTS // 2 : _DIGESTS]

    def _records(self, position: int) -> Any:
        return orjson.loads(self._packed(position)[_DIGESTS:])

    def _packed(self, position: int) -> bytes:
        return self._spool[position] if self._spool else self._held[position][2]

    def for_contract(self, chosen: Sequence[int]) -> dict[str, Any]:
        """The fields of a `Contract` that has the tasks at these positions."""
        views: dict[str, Sequence[Any]] = {
            "tasks": View(self.task, chosen),
            "task_digests": View(self.visible_digest, chosen),
            "gold_digests": View(self.hidden_digest, chosen),
        }
        if self._spool:
            return {**views, "gold": _Golds(self, chosen)}
        gold = {task.id: gold for task, gold in map(self.both, chosen)}
        return {name: tuple(view) for name, view in views.items()} | {"gold": gold}


class _Golds(Mapping[str, Gold]):
    def __init__(self, store: TaskStore, chosen: Sequence[int]) -> None:
        self._store, self._chosen = store, chosen

    def __getitem__(self, name: str) -> Gold:
        position, chosen = self._store.ids[name], self._chosen
        is_all = len(chosen) == len(self._store.ids)
        if not is_all and position not in chosen[(at := bisect_left(chosen, position)) : at + 1]:
            raise KeyError(name)
        return self._store.gold(position)

    def __iter__(self) -> Iterator[str]:
        if len(self._chosen) == len(self._store.ids):
            return iter(self._store.ids)
        return (self._store.task(position).id for position in self._chosen)

    def __len__(self) -> int:
        return len(self._chosen)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


# By hand, since this runs for every task and the records are already checked.
def _task(record: Json) -> Task:
    if len(record) == 2:
        return Task(record["id"], record["prompt"])
    user, requires = record.get("user"), record.get("requires")
    return Task(
        record["id"],
        record["prompt"],
        tuple(record.get("tags", ())),
        tuple(record.get("images", ())),
        tuple(record.get("files", ())),
        record.get("setup"),
        Requires(**requires) if requires else None,
        tuple(record.get("open_questions", ())),
        UserBrief(user.get("context"), tuple(user.get("script", ()))) if user else None,
        record.get("choices"),
        *chat.typed(record),
        unsupported=record.get("unsupported"),
        timeout_s=record.get("timeout_s"),
        cluster=record.get("cluster"),
    )


def _gold(table: Json) -> Gold:
    if "calls" in table:
        table = table | {"calls": tuple(map(gold_call, table["calls"]))}
    for name in ("rubric", "assertions"):
        if name in table:
            table = table | {name: tuple(table[name])}
    return Gold(**table) if table else _NO_GOLD
