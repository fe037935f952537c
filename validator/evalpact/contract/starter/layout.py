"""Where a file's rows are: its worksheet, its header, or the list that wraps them."""

import datetime
import itertools
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalpact.contract import limits
from evalpact.contract.starter.columns import ANSWERS, PROMPTS
from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks.choices import letter
from evalpact.contract.tasks.datasets import Dataset, form_of
from evalpact.contract.tasks.sheets import Sheet, plain_name, total_label
from evalpact.contract.tasks.workbooks import Workbook
from evalpact.contract.text import Unreadable, read_text, shown
from evalpact.diagnostics import quoted
from evalpact.resources import Json

_USUAL = (*PROMPTS, *ANSWERS)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_SERIAL = re.compile(r"[1-6]\d{4}")  # From 1927 to 2091. A smaller count could be a year.
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[/.]\d\d?[/.]\d{4}|\d\d? [A-Z][a-z]+ \d{4}")
_ASKS_A_DATE = re.compile(
    r"^\s*when (is|was|were|are|did|does|do|will)\b|\b(what|which)('s| is| was)?( the)? date\b"
    r"|^\s*(on (what|which) day|date of)\b",
    re.I,
)
_MOST_OPTIONS = 10
_SAMPLE = 30


def read_rows(path: Path, given: Json) -> Survey:
    fields, notes = dict(given), list[str]()
    is_sheet = form_of(path) in (".csv", ".tsv", ".xlsx")
    wanted = _header_names(path, fields, notes) if is_sheet else []
    if form_of(path) == ".json":
        _unwrap(path, fields)
    dataset = Dataset(path, wanted, fields)
    found = list(dataset)
    if is_sheet and (totals := list(itertools.takewhile(bool, map(total_label, found[:0:-1])))):
        fields["footer"], found = len(totals), found[: -len(totals)]
        notes.append(f"guessed that the end of the sheet is a total, and no task: {quoted(totals)}")
    if not (rows := [row for row in found if isinstance(row, dict) and row]):
        if found and isinstance(fault := found[0], Unreadable):
            place = fault.place or dataset.place(0, ())
            raise Unreadable(fault.code, f"{place}: {fault.message}", fault.fix)
        raise Unreadable("no-tasks", f"{shown(path)} holds no rows with named columns")
    if is_sheet:
        _refuse_serial_dates(path, rows)
    if strays := [row for row in found if not isinstance(row, dict | Unreadable)]:
        fields["objects_only"] = True
        notes.append(f"items left out as no tasks: {len(strays):,}, such as {quoted(strays[0])}")
    if dataset.sheet and dataset.sheet.joined:
        notes.append(
            f"line {dataset.sheet.joined[0]} opens a quoted cell whose lines could each be a row; "
            'if they are, set spec.fields.quotes = "none"'
        )
    return Survey(rows, dataset.sheet, fields, notes, {plain_name(n): n for r in rows for n in r})


def _refuse_serial_dates(path: Path, rows: list[Json]) -> None:
    """A date that lost its format is a count of days, which no right reply would give."""
    for name in rows[0]:
        cells = [row[name].strip() for row in rows]
        if not any(map(_SERIAL.fullmatch, cells)):
            continue
        others = [cell for cell in cells if cell and not _SERIAL.fullmatch(cell)]
        is_answer = plain_name(name) in ANSWERS or name == list(rows[0])[-1]
        of_dates = "date" in plain_name(name).split("_") or most(map(_DATE.fullmatch, others))
        for row, cell in zip(rows, cells, strict=True):
            if not (is_answer and _SERIAL.fullmatch(cell)):
                continue
            if of_dates or any(map(_ASKS_A_DATE.search, row.values())):
                day = datetime.date(1899, 12, 30) + datetime.timedelta(int(cell))
                message = (
                    f"{shown(path)}: {cell} in the column {quoted(name)} looks like a date that "
                    f"was saved as a spreadsheet's count of days, which would be {day}"
                )
                fix = f"format such cells as dates; if it is a number, write it as {int(cell):,}"
                raise Unreadable("bad-value", message, fix)


def _unwrap(path: Path, fields: Json) -> None:
    """A file of one object holds its rows in its longest list of objects."""
    steps: list[str] = []
    row = None
    # What is not one JSON value is read, or refused with its place, as rows.
    with suppress(ValueError, RecursionError):
        row = json.loads(read_text(path, limits.TASK_FILE_BYTES))
    while isinstance(row, dict) and not {"gold", *PROMPTS} & set(map(plain_name, row)):
        lists = [k for k, v in row.items() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if not lists:
            break
        steps.append(max((len(row[name]), name) for name in lists)[1])
        row = row[steps[-1]][0]
    if steps:
        fields["rows"] = ".".join(steps)


def _header_names(path: Path, fields: Json, notes: list[str]) -> list[str]:
    """Names that tell a sheet's header from a title above it."""
    book = Workbook(path) if form_of(path) == ".xlsx" else None
    if book:
        fields["sheet"] = fields.get("sheet") or _worksheet(path, book)
        if others := [name for name in book.names if name != fields["sheet"]]:
            notes.append(f"worksheets not used: {', '.join(map(quoted, others))}")
    columns = _headless(path, book, fields)
    if not columns and (wanted := _usual_names(path, book, fields)):
        return wanted
    if columns := columns or _pair(_sheet(path, book, [], fields)):
        fields["columns"] = columns
        first = _sheet(path, book, [], fields).header_line + 1
        notes.append(f"guessed that there is no header, and that the tasks start on line {first}")
        return []
    sheet = _sheet(path, book, [], fields)
    # A task that is taken for the header would be left out of the score.
    if any(name.endswith("?") or _NUMBER.fullmatch(name) for name in sheet.columns):
        message = f"{sheet.place}: this line reads as a task, and no header was found above it"
        raise Unreadable("missing-column", message, "add a line above it that names the columns")
    notes.append(f"guessed that line {sheet.header_line} is the header, and no task")
    return []


def _pair(sheet: Sheet) -> list[str]:
    """Names for two columns whose first line reads as a question with its answer."""
    if len(sheet.columns) != 2:
        return []
    first, second = sheet.columns
    if second.endswith("?") and not _is_question(first):
        return ["answer", "question"]
    is_task = _is_question(first) or any(map(_NUMBER.fullmatch, sheet.columns))
    return ["question", "answer"] if is_task else []


def _is_question(cell: str) -> bool:
    return cell.endswith(("?", "\N{FULLWIDTH QUESTION MARK}", ".", "=")) or len(cell.split()) > 4


def _sheet(path: Path, book: Workbook | None, wanted: list[str], fields: Json) -> Sheet:
    return book.sheet(wanted, fields) if book else Sheet(path, wanted, fields)


def _usual_names(path: Path, book: Workbook | None, fields: Json) -> list[str]:
    """Those of the line that has the most. A title or a task may have one by chance."""
    best: list[str] = []
    best_rank = (0, False, 0)
    for name in _USUAL:
        try:
            sheet = _sheet(path, book, [name], fields)
        except Unreadable as fault:
            if fault.code not in ("missing-column", "no-tasks"):
                raise
            continue
        names = [each for each in sheet.columns if plain_name(each) in _USUAL]
        if (rank := (len(names), len(sheet.columns) > 1, -sheet.header_line)) > best_rank:
            best, best_rank = names, rank
    return best


def _worksheet(path: Path, book: Workbook) -> str:
    found = {name: len(_usual_names(path, book, {"sheet": name})) for name in book.names}
    names = [name for name, count in found.items() if count > 1]
    names = names or [name for name, count in found.items() if count]
    names = names or [name for name in book.names if _has_rows(book, name)] or book.names[:1]
    if len(names) != 1:
        message = f"{shown(path)} could have tasks in the worksheets {quoted(names)}"
        raise Unreadable("missing-key", message, "name one with --sheet")
    return names[0]


def _has_rows(book: Workbook, name: str) -> bool:
    with suppress(Unreadable):
        return any(book.sheet([], {"sheet": name}))
    return False


def _headless(path: Path, book: Workbook | None, fields: Json) -> list[str]:
    """MMLU's layout. The first row too ends in the letter of an option."""
    for count in range(2, _MOST_OPTIONS + 1):
        letters = [letter(place) for place in range(count)]
        columns = ["question", *letters, "answer"]
        sheet = _sheet(path, book, [], fields | {"columns": columns})
        rows: list[Any] = [row for _, row in itertools.islice(sheet, _SAMPLE)]
        fits = [isinstance(row, dict) and row["answer"].strip().upper() in letters for row in rows]
        if most(fits) and fits[0]:
            return columns
    return []
