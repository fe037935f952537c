"""Replies that exist already, read from a column of the tasks' own file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson
from attrs import asdict

from evalpact.contract.digests import digest_of_set, record_digest
from evalpact.contract.inputs import Link
from evalpact.contract.problems import TASKS, Problems
from evalpact.contract.schema.nodes import task_schema
from evalpact.contract.tasks import logs
from evalpact.contract.tasks.cells import ABSENT, BEFORE_REPLY, Cells, decoded, text_of
from evalpact.contract.tasks.datasets import Dataset
from evalpact.contract.tasks.fields import Fields
from evalpact.contract.tasks.logs import LoggedReply
from evalpact.contract.tasks.sheets import plain_name
from evalpact.contract.tasks.sources import records
from evalpact.contract.tasks.task_set import TaskSet
from evalpact.contract.tasks.workbooks import NO_VALUE
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted, suggestion
from evalpact.resources import Json

COLUMN = ("scaffold", "column")


def reply_of(cell: Any) -> LoggedReply:
    """Read a cell as a logged conversation if it is one, and otherwise as the reply's text."""
    if isinstance(cell, str) and cell.startswith(NO_VALUE):
        help = "correct it in a spreadsheet program, and save the workbook from there"
        raise Unreadable("bad-value", cell.removeprefix(NO_VALUE), help)
    messages = logs.messages_in(decoded(cell))
    reply = LoggedReply(text_of(cell)) if messages is None else logs.reply_in(messages)
    try:
        orjson.dumps(asdict(reply))
    except TypeError as error:
        raise Unreadable("not-json", f"the reply cannot be stored as JSON: {error}") from None
    return reply


def digest_of_replies(replies: Mapping[str, LoggedReply]) -> str:
    """One digest over each task's id and its reply, whatever the order of the rows."""
    return digest_of_set(
        record_digest({"id": name, "reply": orjson.dumps(asdict(reply)).decode()})
        for name, reply in replies.items()
    )


class ReplyColumn:
    """Keeps the replies out of the tasks and their gold, and reads them by themselves."""

    def __init__(self, column: str, given: Link, table: Json | None, problems: Problems) -> None:
        self._column, self._given, self._problems = column, given, problems
        self._table = dict(table or {})
        self._table["skip"] = [*self._table.get("skip", ()), plain_name(column)]
        for name in ("prompt", "messages"):
            if self._is_named(self._table.get(name)):
                self._table["messages"] = self._table.pop(name) + BEFORE_REPLY
        self._wanted = Fields(self._table).wanted

    def _is_named(self, column: Any) -> bool:
        return isinstance(column, str) and plain_name(column) == plain_name(self._column)

    def records(self) -> Iterator[tuple[int, Any]]:
        """Each task as it was written, without its reply."""
        if any(map(self._is_named, self._wanted)):
            message = f"{quoted(self._column)} holds the replies, and is also part of the tasks"
            help = "name another column here, or in spec.fields"
            self._problems.add("conflicting-keys", COLUMN, message, help)
        # A row that is written as a whole task has its reply under one more key.
        extra = {self._column.partition(".")[0]} - task_schema().properties.keys()
        for number, record in records(self._given, self._table, self._problems):
            if isinstance(record, dict):
                record = {key: value for key, value in record.items() if key not in extra}
            yield number, record

    def read(self, found: TaskSet, chosen: Sequence[int]) -> dict[str, LoggedReply]:
        """The reply to each task that would run, by the task's id."""
        ids = {found.numbers[position]: found.store.task(position).id for position in chosen}
        try:
            return dict(self._replies(Dataset(self._given.path, self._wanted, self._table), ids))
        except Unreadable as fault:
            self._problems.add(fault.code, COLUMN, fault.message, fault.fix, fault.place)
            return {}

    def _replies(
        self, rows: Iterable[Any], ids: Mapping[int, str]
    ) -> Iterator[tuple[str, LoggedReply]]:
        cells, seen, is_there = Cells(), dict[str, None](), False
        for number, row in enumerate(rows):
            if number not in ids or self._problems.has_enough:
                continue
            cell = cells.get(row, self._column)
            is_there = is_there or cell is not ABSENT
            if not is_there:
                seen |= dict.fromkeys(row)
            try:
                yield ids[number], reply_of(cell)
            except Unreadable as fault:
                self._problems.add(fault.code, (*TASKS, number), fault.message, fault.fix)
        if seen and not is_there:
            message = f"the tasks have no column {quoted(self._column)}"
            raise Unreadable("missing-column", message, suggestion(self._column, seen))
