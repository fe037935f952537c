"""Excel workbooks. A worksheet is read as the CSV that it would be saved as."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalpact.contract import limits
from evalpact.contract.tasks.cell_formats import Moment, shown_moment, shown_number, significant
from evalpact.contract.tasks.sheets import Row, Sheet
from evalpact.contract.text import Unreadable, extra, read_by_library, shown
from evalpact.diagnostics import Place, quoted, suggestion
from evalpact.resources import Json

NO_VALUE = "\0"
"""Starts a cell that has no value to read, before the reason. No workbook can hold it."""


class Rounded(str):
    """The text of a cell whose format hides some of its number's digits."""

    stored: str


class _Worksheet(Sheet):
    rounded: dict[int, dict[int, Rounded]]
    """By row and column. They are put back here, since CSV carries only their text."""

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        for line, row in super().__iter__():
            for column, cell in self.rounded.pop(line, {}).items():
                name = self.columns[column - 1] if column <= len(self.columns) else ""
                if name and isinstance(row, dict):
                    row[name] = cell
            yield line, row


class Workbook:
    def __init__(self, path: Path) -> None:
        openpyxl = extra("openpyxl", "xlsx", path)
        self._path = path
        with self._reading():
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > limits.WORKBOOK_BYTES:
                    raise self._too_large(f"{limits.WORKBOOK_BYTES // limits.MIB} MiB, unpacked")
            # One view has the formulas, and the other their stored results.
            self._written, self._stored = (
                openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=d)
                for d in (False, True)
            )
        self.names: list[str] = [
            each.title for each in self._stored.worksheets if each.sheet_state == "visible"
        ]

    def sheet(self, wanted: Collection[str], table: Json) -> Sheet:
        """The worksheet that `table` names, or the only one that has the `wanted` columns."""
        titles = [each.title for each in self._stored.worksheets]
        if "sheet" in table and table["sheet"] not in titles:
            message = f"{shown(self._path)} has no worksheet {quoted(table['sheet'])}"
            raise Unreadable("missing-file", message, suggestion(table["sheet"], titles))
        found, faults = {}, []
        for name in [table["sheet"]] if "sheet" in table else self.names:
            numbers: list[int] = []
            rounded: dict[int, dict[int, Rounded]] = {}
            lines = self._lines(name, numbers, rounded, as_shown=table.get("cells") != "stored")
            try:
                found[name] = _Worksheet(self._path, wanted, table, lines, numbers)
                found[name].rounded = rounded
            except Unreadable as fault:
                faults.append(fault)
        if len(found) > 1:
            message = f"{shown(self._path)} has tasks in the worksheets {quoted(list(found))}"
            raise Unreadable("missing-key", message, "name one in spec.fields.sheet")
        if not found:
            empty = Unreadable("no-tasks", f"{shown(self._path)} is empty")
            raise next((fault for fault in faults if fault.code != "no-tasks"), empty)
        return found.popitem()[1]

    def _lines(
        self, name: str, numbers: list[int], rounded: dict[int, dict[int, Rounded]], as_shown: bool
    ) -> Iterator[str]:
        """Each row that has a filled cell, as a piece of CSV. Its number is added to `numbers`."""
        views = _filled_rows(self._written[name]), _filled_rows(self._stored[name])
        rows = zip(*views, strict=True)
        cells = size = 0
        for _ in range(limits.WORKSHEET_ROWS + 1):
            with self._reading():
                if (row := next(rows, None)) is None:
                    return
                pairs = zip(*row, strict=True)
                texts = {
                    stored.column: _text(written, stored, as_shown) for written, stored in pairs
                }
            width = max((column for column, text in texts.items() if text), default=0)
            cells += max(width, len(texts))
            if cells > limits.WORKSHEET_CELLS:
                raise self._too_large(f"{limits.WORKSHEET_CELLS:,} cells")
            if not width:
                continue
            line = io.StringIO()
            csv.writer(line, lineterminator="\n").writerow(map(texts.get, range(1, width + 1)))
            size += line.tell()
            if size > limits.TASK_FILE_BYTES:
                raise self._too_large(f"{limits.TASK_FILE_BYTES // limits.MIB} MiB of text")
            numbers.append(row[0][0].row)
            rounded[numbers[-1]] = {n: t for n, t in texts.items() if isinstance(t, Rounded)}
            yield line.getvalue()
        raise self._too_large(f"{limits.WORKSHEET_ROWS:,} rows")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with read_by_library(self._path, "Excel"), warnings.catch_warnings(action="ignore"):
            yield

    def _too_large(self, limit: str) -> Unreadable:
        name = shown(self._path)
        return Unreadable("too-large", f"{name} is past the limit of {limit}", place=Place(name))


def _filled_rows(view: Any) -> Iterator[list[Any]]:
    """The cells that the file lists, by row.

    openpyxl's public `iter_rows` also makes up every empty row and cell before them, so one stray
    cell would cost as much as a full worksheet. This is what it does, without that.
    """
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._reader import WorkSheetParser

    book = view.parent
    with view._get_source() as source:
        parser = WorkSheetParser(
            source,
            view._shared_strings,
            data_only=book.data_only,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for _, cells in parser.parse():
            yield [ReadOnlyCell(view, **cell) for cell in cells]


def _text(written: Any, stored: Any, as_shown: bool) -> str:
    value = stored.value
    if value is None:
        # A formula whose result is empty text is stored with the type "str".
        if written.data_type == "f" and stored.data_type != "str":
            return f"{NO_VALUE}the formula in {written.coordinate} has no stored result"
        return ""
    if stored.data_type == "e":
        return f"{NO_VALUE}the cell {stored.coordinate} holds the error {value}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return (_shown_number if as_shown else _stored_number)(value, stored.number_format or "")
    if as_shown and isinstance(value, Moment):
        return shown_moment(value, stored.number_format or "")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return re.sub(r"(?:_x000D_|\r)\n?", "\n", str(value))


def _shown_number(value: float, style: str) -> str:
    text, stored = shown_number(value, style), _stored_number(value, style)
    if re.sub(r"\D", "", stored).strip("0") in re.sub(r"\D", "", text):
        return text
    cell = Rounded(text)
    cell.stored = stored
    return cell


def _stored_number(value: float, style: str) -> str:
    """With all its digits. Of its format, only a per cent sign and leading zeros count."""
    number = significant(value)
    if re.search(r"[0#] ?%", style):
        return f"{number.scaleb(2):f}%"
    return f"{number:f}".zfill(len(style) if set(style) == {"0"} else 0)
