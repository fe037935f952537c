"""Splitting lines into rows of cells, where a quote may open a cell or be only a character."""

import csv
import re
from collections import deque
from collections.abc import Iterator

from evalpact.contract.text import Unreadable

Row = tuple[int, list[str] | Unreadable]
"""How many lines a row takes, and its cells."""

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


def csv_rows(lines: Iterator[str], separator: str, *, padded: bool, quoting: bool) -> Iterator[Row]:
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=padded,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
    )
    done = 0
    try:
        for cells in reader:
            yield reader.line_num - done, cells
            done = reader.line_num
    except csv.Error as error:
        code = "too-large" if "field limit" in str(error) else "syntax"
        help = 'close each quote, and write a quote inside a cell twice: ""'
        yield 1, Unreadable(code, f"the row is not CSV: {error}", help)


def tab_rows(lines: Iterator[str], width: int, *, padded: bool) -> Iterator[Row]:
    """Spreadsheets quote cells in a TSV, and most programs do not. Each row shows which it is."""
    ahead: deque[str] = deque()
    while (line := ahead.popleft() if ahead else next(lines, None)) is not None:
        if '"' not in line:
            yield 1, _plain_cells(line)
            continue
        taken = [line]
        source = _following(taken, ahead, lines, width)
        _, cells = next(csv_rows(source, "\t", padded=padded, quoting=True))
        stray = isinstance(cells, Unreadable) or _has_stray(cells, taken, width)
        if stray is None:
            message = "a quote opens here, and the lines up to its end could each be a row"
            help = 'set spec.fields.quotes to "csv" if they are one cell, or else to "none"'
            yield len(taken), Unreadable("syntax", message, help)
        elif stray:
            ahead.extendleft(reversed(taken[1:]))
            yield 1, _plain_cells(line)
        else:
            yield len(taken), cells


def _following(
    taken: list[str], ahead: deque[str], lines: Iterator[str], width: int
) -> Iterator[str]:
    """Stops past the quotes that one row can have, so that reading ahead stays linear."""
    yield taken[0]
    spare = 2 * width
    while spare and (line := ahead.popleft() if ahead else next(lines, None)) is not None:
        taken.append(line)
        spare -= '"' in line.replace('""', "")
        yield line


def _has_stray(cells: list[str], taken: list[str], width: int) -> bool | None:
    """Whether reading the quotes as CSV does would join rows or cells. None is doubt."""
    if len(taken) > 1 and any(cell.strip() for cell in cells[width:]):
        return True
    if not any("\t" in cell for cell in cells):
        return False
    first, last = (line.count("\t") + 1 for line in (taken[0], taken[-1]))
    if len(taken) == 1:
        return first == width
    # A line that alone starts with a tab is more likely to be indented code than a row.
    if taken[-1].startswith("\t") and not taken[0].startswith("\t"):
        return None if first == last == width else False
    if not 2 <= min(first, last) <= max(first, last) <= width:
        return False
    return True if first == last else None


def _plain_cells(line: str) -> list[str]:
    cells = line.rstrip("\n").split("\t")
    if '"' not in line:
        return cells
    return [m[1].replace('""', '"') if (m := _QUOTED.fullmatch(cell)) else cell for cell in cells]
