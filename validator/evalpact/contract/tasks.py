"""Turning task records into tasks and gold."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from evalpact.contract.digests import DigestSet
from evalpact.contract.inputs import Inputs, relinked
from evalpact.contract.problems import TASKS, Problems
from evalpact.contract.resolve import Resolver
from evalpact.contract.shapes import task_shape
from evalpact.contract.types import Gold, GoldCall, Requires, Task, UserBrief
from evalpact.diagnostics import quoted
from evalpact.resources import Json

_NO_GOLD = Gold()
_FREE = ("answer", "setup")


class TaskSet:
    """The sound records of a contract. Only a record that names a file is kept as it was read."""

    def __init__(self, problems: Problems, inputs: Inputs, resolver: Resolver) -> None:
        self.tasks: list[Task] = []
        self.gold: dict[str, Gold] = {}
        self.linked: dict[int, Json] = {}
        self._problems, self._inputs, self._resolver = problems, inputs, resolver
        self._visible, self._hidden = DigestSet(), DigestSet()

    def read(self, records: Iterable[tuple[int, Any]]) -> None:
        problems, shape = self._problems, task_shape()
        for number, raw in records:
            errors, links = problems.errors, self._inputs.links
            record = self._resolver.resolve(raw, shape, (*TASKS, number))
            if problems.errors > errors:
                continue
            if record["id"] in self.gold:
                message = f"an earlier task also has the id {quoted(record['id'])}"
                problems.add("duplicate-task", (*TASKS, number, "id"), message)
                continue
            if self._inputs.links > links:
                self.linked[len(self.tasks)] = record
                record = relinked(record, lambda link: link.content)
            self._add(record)

    def _add(self, record: Json) -> None:
        visible = _stated(record)
        gold = _stated(visible.pop("gold", {}))
        self._visible.add(visible)
        self._hidden.add({"id": record["id"], "gold": gold})
        self.tasks.append(_task(visible))
        self.gold[record["id"]] = _gold(gold)

    def settle(self, root: Path) -> None:
        """Give each task its paths, now that the root is known."""
        for position, linked in self.linked.items():
            record = _stated(relinked(linked, lambda link: link.under(root)))
            self.gold[record["id"]] = _gold(_stated(record.pop("gold", {})))
            self.tasks[position] = _task(record)

    def digests(self, chosen: Sequence[int]) -> tuple[str, str]:
        return self._visible.of(chosen), self._hidden.of(chosen)


def _stated(table: Json) -> Json:
    """Without the keys that say nothing: an empty list of tags is the same as none."""
    return {k: v for k, v in table.items() if v or (v is not None and k in _FREE)}


# By hand, since this runs for every task and the records are already checked.
def _task(record: Json) -> Task:
    if len(record) == 2:
        return Task(**record)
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
    )


def _gold(table: Json) -> Gold:
    if "calls" in table:
        table = table | {"calls": tuple(GoldCall(**call) for call in table["calls"])}
    if "rubric" in table:
        table = table | {"rubric": tuple(table["rubric"])}
    return Gold(**table) if table else _NO_GOLD
