"""CSV and TSV files as people and spreadsheets save them. Every cell stays text."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from evalpact.contract import limits
from evalpact.contract.text import Unreadable, read_lines, shown
from evalpact.diagnostics import Place, quoted, suggestion

_SEPARATORS = ",\t;|"
_TITLE_LINES = 30


@lru_cache(maxsize=1024)
def plain_name(column: str) -> str:
    """`Task ID`, `task-id` and `task_id` are one name."""
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


class Sheet:
    """The header is the first line that names every `wanted` column. Lines above it are a title."""

    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        self._name = shown(path)
        csv.field_size_limit(max(csv.field_size_limit(), limits.TASK_BYTES))
        lines = read_lines(path)
        top = list(itertools.islice(lines, _TITLE_LINES))
        self.header_line, self.separator, cells = self._header(top, wanted)
        self._lines = itertools.chain(top[self.header_line :], lines)
        self.place = Place(self._name, self.header_line, 1, top[self.header_line - 1].rstrip("\n"))
        # Spaces around the header's names show that spaces around a cell are only layout.
        self._padded = any(cell != cell.strip() for cell in cells[1:]) and all(
            cell != cell.strip() for cell in cells[1:-1]
        )
        self.columns = _trimmed(_cells(self.place.source, self.separator, padded=True))
        counts = Counter(plain_name(name) for name in self.columns if name)
        if twice := [name for name, count in counts.items() if count > 1]:
            message = f"two columns are named {quoted(twice[0])}"
            raise Unreadable("duplicate-key", message, "rename one of them", self.place)

    def _header(self, top: list[str], wanted: Collection[str]) -> tuple[int, str, list[str]]:
        needed, nearest = {plain_name(name) for name in wanted}, (-1, 0, 0, [""])
        for number, line in enumerate(top, 1):
            for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
                cells = _trimmed(_cells(line, separator, padded=True))
                found = needed & set(map(plain_name, cells))
                if found == needed and len(cells) >= (1 if needed else 2):
                    return number, separator, _cells(line, separator, padded=False)
                nearest = max(
                    nearest, (len(found), min(len(cells), 2), -number, cells), key=lambda n: n[:3]
                )
        _, width, line_number, cells = nearest
        if not width:
            raise Unreadable("no-tasks", f"{self._name} is empty", place=Place(self._name))
        if not needed:
            return -line_number, ",", cells
        lacking = next(n for n in wanted if plain_name(n) not in map(plain_name, cells))
        place = Place(self._name, -line_number, 1, top[-line_number - 1].rstrip("\n"))
        message = f"the header has no column {quoted(lacking)}"
        raise Unreadable("missing-column", message, suggestion(lacking, filter(None, cells)), place)

    def __iter__(self) -> Iterator[tuple[int, dict[str, str] | Unreadable]]:
        """Each row with its first line. A row that does not fit the header comes as its fault."""
        reader = csv.reader(
            self._lines, delimiter=self.separator, skipinitialspace=self._padded, strict=True
        )
        line = self.header_line + 1
        try:
            for cells in reader:
                trimmed = _trimmed(cells)
                if len(trimmed) > len(self.columns):
                    message = (
                        f"the row has {len(trimmed)} cells, and the header has {len(self.columns)}"
                    )
                    help = f"put quotes around a cell that holds {quoted(self.separator)}"
                    yield line, Unreadable("syntax", message, help)
                elif trimmed and trimmed != self.columns and not self._is_rule(trimmed):
                    row = itertools.zip_longest(
                        self.columns, trimmed if self._padded else cells, fillvalue=""
                    )
                    yield line, {name: cell for name, cell in row if name}
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            large = "field limit" in str(error)
            message = f"the row is not CSV: {error}"
            help = 'close each quote, and write a quote inside a cell twice: ""'
            yield line, Unreadable("too-large" if large else "syntax", message, help)

    def _is_rule(self, cells: list[str]) -> bool:
        """The line under the header of a Markdown table."""
        return self.separator == "|" and all(re.fullmatch(r"(:?-+:?)?", cell) for cell in cells)


def _cells(line: str, separator: str, *, padded: bool) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=padded), [])


def _trimmed(cells: Iterable[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed
