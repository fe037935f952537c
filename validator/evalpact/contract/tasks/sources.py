"""Reading `spec.tasks`, from the contract or a file, through `spec.fields`."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalpact.contract.inputs import Link
from evalpact.contract.problems import TASKS, Problems
from evalpact.contract.schema.nodes import task_schema
from evalpact.contract.tasks.datasets import Dataset
from evalpact.contract.tasks.fields import GOLD, VISIBLE, Fields
from evalpact.contract.tasks.golds import tagged
from evalpact.contract.tasks.sheets import Sheet, plain_name
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import Key, Place, quoted, suggestion
from evalpact.resources import Json

# These map no column, so alone they leave the rows to be read as with no spec.fields.
_LAYOUT = {
    *("quotes", "sheet", "cells", "columns", "footer"),
    *("rows", "objects_only", "answer_tags", "skip"),
}


def records(
    given: Link | list[Any], table: Json | None, problems: Problems
) -> Iterator[tuple[int, Any]]:
    """Each task as it was written, with its number among the rows. Faults are reported."""
    if isinstance(given, list):
        if table is not None:
            message = "spec.fields maps the columns of a file, and these tasks are inline"
            problems.add("conflicting-keys", ("spec", "fields"), message, "remove spec.fields")
        yield from enumerate(given)
        return
    try:
        yield from _from_file(given, table, problems)
    except Unreadable as fault:
        if fault.code == "missing-column":
            fault.fix += " (name the dataset's columns in spec.fields)"
        problems.add(fault.code, TASKS, fault.message, fault.fix, fault.place)


def from_rows(rows: list[Any], table: Json | None, problems: Problems) -> Iterator[tuple[int, Any]]:
    """The same for a list from Python. Its items are tasks, or rows as a dataset has them."""
    problems.locate_task = lambda key, _: Place(f"spec.tasks[{key[2]}]")
    keys = {name for row in rows if isinstance(row, dict) for name in row}
    are_tasks = "gold" in keys or ("id" in keys and keys <= task_schema().properties.keys())
    mapping = {} if table is None or table.keys() <= _LAYOUT else table
    if are_tasks and not mapping:
        yield from enumerate(rows)
        return
    try:
        _need_columns(rows, mapping, problems)
    except Unreadable as fault:
        fix = f"{fault.fix} (name the rows' keys in spec.fields)".strip()
        problems.add(fault.code, TASKS, fault.message, fix, fault.place)
        return
    fields = Fields(mapping or None, (table or {}).get("skip", ()))
    for number, row in enumerate(rows):
        try:
            record = fields.record(row) if isinstance(row, dict) else row
        except Unreadable as fault:
            problems.add(fault.code, (*TASKS, number), fault.message, fault.fix, fault.place)
        else:
            yield number, tagged(record) if table and table.get("answer_tags") else record


def _from_file(link: Link, table: Json | None, problems: Problems) -> Iterator[tuple[int, Any]]:
    layout = table
    if table and table.keys() <= _LAYOUT:
        table = None
    fields = Fields(table, (layout or {}).get("skip", ()))
    dataset = Dataset(link.path, fields.wanted, layout)
    mapped = table is not None or dataset.sheet is not None

    def locate(key: Key, _: bool) -> Place:
        return dataset.place(int(key[2]), fields.column(key[3:]) if mapped else key[3:])

    problems.locate_task = locate
    if dataset.sheet:
        fields.keep_to(dataset.sheet.columns)
    if dataset.sheet and table is None:
        _note_unused(dataset.sheet, (layout or {}).get("skip", ()), problems)
    if table is not None and not dataset.sheet:
        _need_columns(Dataset(link.path, (), layout), table, problems)
    for number, row in enumerate(dataset):
        if problems.has_enough:
            return
        if number == 0 and not mapped and _is_foreign(row):
            message = f"the rows are not tasks: their keys are {quoted(list(row))}"
            fix = "`evalpact init --tasks FILE` guesses which is which"
            raise Unreadable("missing-column", message, fix, dataset.place(0, ()))
        try:
            if isinstance(row, Unreadable):
                raise row
            if mapped and isinstance(row, dict):
                row = fields.record(row)
        except Unreadable as fault:
            problems.add(fault.code, (*TASKS, number), fault.message, fault.fix, fault.place)
        else:
            yield number, tagged(row) if layout and layout.get("answer_tags") else row


def _is_foreign(row: Any) -> bool:
    """Whether a row is from a dataset with columns of its own, which is one mistake in all."""
    shape = task_schema()
    if not isinstance(row, dict) or "gold" in row:
        return False
    return bool(row.keys() - shape.properties.keys() and shape.required - row.keys())


def _note_unused(sheet: Sheet, skipped: Iterable[str], problems: Problems) -> None:
    known = [name for name in VISIBLE + GOLD if name != "messages"]
    named = {*known, *map(plain_name, skipped)}
    if unused := [name for name in sheet.columns if name and plain_name(name) not in named]:
        message = f"no task field has the name of the column {', '.join(map(quoted, unused[:9]))}"
        near = suggestion(unused[0], known)
        problems.add(
            "unused-column", TASKS, message, near if near.endswith("?") else "", sheet.place
        )


def _need_columns(rows: Iterable[Any], table: Json, problems: Problems) -> None:
    """JSON has no header, so a misspelt column is one that no row has."""
    fields = Fields(table)
    unseen, seen = dict.fromkeys(fields.wanted), dict[str, None]()
    for row in rows:
        if isinstance(row, dict):
            seen |= dict.fromkeys(row)
            unseen = {column: None for column in unseen if not fields.has(row, column)}
        if not unseen:
            return
    if seen:
        column = next(iter(unseen))
        key = next(
            (
                k
                for k, v in table.items()
                if column in (v if k == "template" or isinstance(v, list) else [v])
            ),
            "prompt",
        )
        place = problems.locate(("spec", "fields", key), False)
        message = f"the tasks have no column {quoted(column)}"
        raise Unreadable("missing-column", message, suggestion(column, seen), place)
