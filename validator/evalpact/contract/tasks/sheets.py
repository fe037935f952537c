"""CSV and TSV files as people and spreadsheets save them. Every cell stays text."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from evalpact.contract import limits
from evalpact.contract.tasks.quotes import csv_rows, tab_rows
from evalpact.contract.text import Unreadable, read_lines, shown
from evalpact.diagnostics import Place, quoted, suggestion
from evalpact.resources import Json

_SEPARATORS = ",\t;|"
_TITLE_LINES = 30
_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|average|mean)( (score|marks|points|questions))?:?", re.I
)

Row = dict[str, str] | Unreadable


@lru_cache(maxsize=1024)
def plain_name(column: str) -> str:
    """`Task ID`, `task-id` and `task_id` are one name."""
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


def total_label(row: Row) -> str | None:
    """The first filled cell of a row, if it is a word such as "Total"."""
    cells = row.values() if isinstance(row, dict) else ()
    label = next(filter(None, map(str.strip, cells)), "")
    return label if _TOTAL.fullmatch(label) else None


class Sheet:
    """The header is the first line that names every `wanted` column. Lines above it are a title.

    `table` is `spec.fields`. `rows`, each as one piece of CSV, stand in for the file's own lines,
    and `numbers` has the number of each of them that has been read.
    """

    def __init__(
        self,
        path: Path,
        wanted: Collection[str],
        table: Json | None = None,
        rows: Iterator[str] | None = None,
        numbers: Sequence[int] | None = None,
    ) -> None:
        self._name, table = shown(path), table or {}
        self._numbers, self._footer = numbers, table.get("footer", 0)
        self._is_tsv = not rows and path.name.lower().removesuffix(".gz").endswith(".tsv")
        self._separators = "," if rows else _SEPARATORS
        self._quotes = None if rows else table.get("quotes")
        csv.field_size_limit(max(csv.field_size_limit(), limits.TASK_BYTES))
        lines = rows or read_lines(path)
        top = list(itertools.islice(lines, _TITLE_LINES))
        self.columns: list[str]
        cells: list[str] = table.get("columns", [])
        if cells:
            self.separator = self._separator_for(top, len(cells))
            titles = itertools.takewhile(lambda line: self._is_title(line, cells), top)
            self._above = len(list(titles))
            self.place, self.columns = Place(self._name), cells
            if lacking := _lacking(wanted, cells):
                message = f"spec.fields.columns has no {quoted(lacking[0])}"
                raise Unreadable("missing-column", message, suggestion(lacking[0], cells))
        else:
            self._above, self.separator, cells = self._header(top, wanted)
            source = top[self._above - 1].rstrip("\n")
            self.place = Place(self._name, self.header_line, 1, source)
            self.columns = _trimmed(_cells(source, self.separator, padded=True))
        self._lines = itertools.chain(top[self._above :], lines)
        self._width = len(cells)
        # Spaces around the header's names show that spaces around a cell are only layout.
        self._padded = any(cell != cell.strip() for cell in cells[1:]) and all(
            cell != cell.strip() for cell in cells[1:-1]
        )
        self.joined: list[int] = []
        """Where a quoted cell starts that holds what could be whole rows."""
        counts = Counter(plain_name(name) for name in self.columns if name)
        if twice := [name for name, count in counts.items() if count > 1]:
            message = f"two columns are named {quoted(twice[0])}"
            raise Unreadable("duplicate-key", message, "rename one of them", self.place)

    @property
    def header_line(self) -> int:
        """The last line above the rows, or 0."""
        return self._above and self._number(self._above)

    def _number(self, line: int) -> int:
        return line if self._numbers is None else self._numbers[line - 1]

    def _separator_for(self, top: list[str], width: int) -> str:
        def rows_that_fit(separator: str) -> int:
            return sum(len(_trimmed(row)) == width for row in csv.reader(top, delimiter=separator))

        return max(self._separators, key=lambda s: (rows_that_fit(s), self._is_tsv and s == "\t"))

    def _is_title(self, line: str, columns: list[str]) -> bool:
        """Above the rows of a sheet with no header. An open quote starts a row of several lines."""
        cells = _trimmed(_cells(line, self.separator, padded=True))
        if line.count('"') % 2:
            return False
        if set(columns) == {"question", "answer"}:
            return len(cells) < 2 and not "".join(cells).endswith("?")
        return len(columns) > 3 and len(cells) < 3

    def _header(self, top: list[str], wanted: Collection[str]) -> tuple[int, str, list[str]]:
        needed, nearest = {plain_name(name) for name in wanted}, (-1, 0, 0, [""])
        for number, line in enumerate(top, 1):
            # With no names to look for, the commas of a question could pass for separators.
            tabs_only = self._is_tsv and not needed and "\t" in line
            separators = "\t" if tabs_only else self._separators
            for separator in sorted(separators, key=line.count, reverse=True):
                cells = _trimmed(_cells(line, separator, padded=True))
                found = len(needed) - len(_lacking(needed, cells))
                if found == len(needed) and len(cells) >= (1 if needed else 2):
                    return number, separator, _cells(line, separator, padded=False)
                nearest = max(
                    nearest, (found, min(len(cells), 2), -number, cells), key=lambda n: n[:3]
                )
        _, width, line_number, cells = nearest
        if not width:
            raise Unreadable("no-tasks", f"{self._name} is empty", place=Place(self._name))
        if not needed:
            return -line_number, ",", cells
        lacking = _lacking(wanted, cells)[0]
        place = Place(self._name, self._number(-line_number), 1, top[-line_number - 1].rstrip("\n"))
        message = f"the header has no column {quoted(lacking)}"
        raise Unreadable("missing-column", message, suggestion(lacking, filter(None, cells)), place)

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        """Each row with its first line. A row that does not fit the header comes as its fault."""
        held: deque[tuple[int, Row]] = deque()
        for each in self._rows():
            held.append(each)
            if len(held) > self._footer:
                yield held.popleft()
        # Once a total is removed, or has rows below it, the count alone would drop a task.
        if held and not total_label(held[0][1]):
            message = "spec.fields.footer would leave out this row, which is not headed as a total"
            yield held[0][0], Unreadable("bad-value", message, "lower or remove spec.fields.footer")

    def _rows(self) -> Iterator[tuple[int, Row]]:
        if self.separator == "\t" and not self._quotes:
            rows = tab_rows(self._lines, self._width, padded=self._padded)
        else:
            quoting = self._quotes != "none"
            rows = csv_rows(self._lines, self.separator, padded=self._padded, quoting=quoting)
        read = self._above
        for count, cells in rows:
            line, read = self._number(read + 1), read + count
            if isinstance(cells, Unreadable):
                yield line, cells
            elif len(trimmed := _trimmed(cells)) > len(self.columns):
                yield line, self._too_wide(line, len(trimmed))
            elif trimmed and trimmed != self.columns and not self._is_rule(trimmed):
                if count > 1 and self._could_be_rows(cells):
                    self.joined.append(line)
                row = itertools.zip_longest(
                    self.columns, trimmed if self._padded else cells, fillvalue=""
                )
                yield line, {name: cell for name, cell in row if name}

    def _too_wide(self, line: int, width: int) -> Unreadable:
        if self._numbers is not None:
            message = f"the cell {_column_letters(width)}{line} is in a column with no heading"
            return Unreadable("syntax", message, "clear the cell, or give its column a heading")
        message = f"the row has {width} cells, and the header has {len(self.columns)}"
        help = f"put quotes around a cell that holds {quoted(self.separator)}"
        return Unreadable("syntax", message, help)

    def _could_be_rows(self, cells: list[str]) -> bool:
        lines = self.separator.join(cells).split("\n")
        return {line.count(self.separator) + 1 for line in lines} == {self._width} != {1}

    def _is_rule(self, cells: list[str]) -> bool:
        """The line under the header of a Markdown table."""
        return self.separator == "|" and all(re.fullmatch(r"(:?-+:?)?", cell) for cell in cells)


def _column_letters(number: int) -> str:
    before, last = divmod(number - 1, 26)
    return (_column_letters(before) if before else "") + chr(ord("A") + last)


def _lacking(wanted: Iterable[str], header: list[str]) -> list[str]:
    """A dotted name may reach into a column."""
    names = set(map(plain_name, header))
    return [n for n in wanted if names.isdisjoint((plain_name(n), plain_name(n.split(".")[0])))]


def _cells(line: str, separator: str, *, padded: bool) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=padded), [])


def _trimmed(cells: Iterable[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed
