"""A table as CSV that a spreadsheet can open safely."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from evalpact_runner.interchange.rows import Row
from evalpact_runner.report.printable import printable

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA = re.compile(r'(^|;)(?=[ "]*[-=+@\uff0b\uff0d\uff1d\uff20])')
_CELL = 30_000
"""A cell of Excel holds 32,767 characters."""


def csv_lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    yield _line(columns)
    for row in rows:
        yield _line(row[column] for column in columns)


def _line(cells: Iterable[object]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow(map(_cell, cells))
    return buffer.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = _FORMULA.sub(r"\1'", printable(" ".join(value[:_CELL].split())))
    return text if max(len(value), len(text)) <= _CELL else text[:_CELL] + "..."
