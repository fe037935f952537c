"""The words and figures of a table, which every format shares, and its form in a terminal."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

from attrs import frozen

from evalpact.phrases import listed, plural
from evalpact.resources import Json
from evalpact_runner.report import text
from evalpact_runner.report.printable import printable

MARKS = {
    "subset": ("s", "a subset of the tasks"),
    "other-tasks": ("t", "other tasks than the rest of the column, so not ranked"),
    "other-grader": ("g", "another grader than the rest of the column, so not ranked"),
    "left-out": ("u", "the score leaves out trials that were unscored or unsupported"),
    "route-failed": ("r", "the route failed some trials, which count against the score"),
}
"""Those beside a score, each with its letter and its meaning. Any other stands for the score."""
_WIDTH = 100


@frozen
class Shown:
    """One cell."""

    figure: str
    interval: str = ""
    letters: str = ""
    is_best: bool = False


@frozen
class Sheet:
    systems: list[str]
    columns: list[tuple[str, list[Shown]]]
    notes: list[str]
    has_best: bool

    def legend(self, best: str) -> str:
        """`best` says how the format shows the best."""
        words = "Scores are per cent, with 95% intervals."
        if self.has_best:
            words += f" {best} marks the best, and all that a paired test cannot tell from it."
        return words


def percent(share: float) -> str:
    """Only a whole score is shown as 100.0, and only none as 0.0."""
    return f"{min(max(100 * share, 0.1), 99.9) if 0 < share < 1 else 100 * share:.1f}"


def one_line(name: str) -> str:
    return printable(" ".join(name.split()))


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:#.3g}"


def cost_label(currency: str | None) -> str:
    return f"{one_line(currency) if currency else 'Price units'} per 1,000 trials"


def shown(cell: Json) -> Shown:
    if cell["score"] is None:
        return Shown(cell["marks"][0].replace("-", " "))
    low, high = map(percent, cell["interval"])
    letters = "".join(MARKS[mark][0] for mark in cell["marks"])
    return Shown(percent(cell["score"]), f"[{low}, {high}]", letters, cell["best"])


def sheet_of(table: Json, *, cost: bool, tokens: bool, currency: str | None) -> Sheet:
    systems = table["systems"]
    columns = [(one_line(c["name"]), list(map(shown, c["cells"]))) for c in table["columns"]]
    notes = [*_legend(table["columns"]), *_cell_notes(table["columns"]), *table["notes"]]
    if cost:
        costs = (system["cost_per_trial"] for system in systems)
        cells = [Shown("unknown" if each is None else money(1000 * each)) for each in costs]
        columns.append((cost_label(currency), cells))
    if tokens:
        counts = (system["tokens_per_trial"] for system in systems)
        cells = [Shown("unknown" if each is None else f"{each:,.0f}") for each in counts]
        columns.append(("Tokens per trial", cells))
    if cost or tokens:
        shared = plural(len(table["shared_benchmarks"]), "benchmark")
        notes.append(f"Spending is the model's own, on the {shared} on which all are ranked.")
    if cost and not currency:
        notes.append("A price unit is the currency of route.price.")
    has_best = any(cell.is_best for _, cells in columns for cell in cells)
    names = [one_line(system["name"]) for system in systems]
    return Sheet(names, columns, list(map(one_line, notes)), has_best)


def _legend(columns: Sequence[Json]) -> Iterator[str]:
    used = {mark for column in columns for cell in column["cells"] for mark in cell["marks"]}
    yield from (f"{letter}: {words}." for mark, (letter, words) in MARKS.items() if mark in used)
    for column in columns:
        if column["parts"]:
            parts = [f"{part} ({weight:g})" for part, weight in column["parts"].items()]
            yield f"{column['name']} is the weighted mean of {listed(parts)}."


def _cell_notes(columns: Sequence[Json]) -> Iterator[str]:
    for column in columns:
        systems = defaultdict(list)
        for cell in column["cells"]:
            if cell["note"]:
                systems[cell["note"]].append(cell["system"])
        for note, names in systems.items():
            yield f"{column['name']}, for {listed(names, 4)}: {note}."


def blocks(sheet: Sheet, widths: Sequence[int], room: int) -> Iterator[slice]:
    """The columns in runs that fit beside the systems' names. Widths are in characters."""
    room -= max(map(len, ["System", *sheet.systems]))
    start = 0
    for n in range(1, len(widths) + 1):
        if n == len(widths) or sum(width + 2 for width in widths[start : n + 1]) > room:
            yield slice(start, n)
            start = n


def table_text(sheet: Sheet) -> str:
    columns = [[name, *map(_plain, cells)] for name, cells in sheet.columns]
    lines = []
    for block in blocks(sheet, [max(map(len, column)) for column in columns], _WIDTH):
        rows = zip(["System", *sheet.systems], *columns[block], strict=True)
        lines += [*text.table(list(rows), indent=""), ""]
    for note in (sheet.legend("A star"), *sheet.notes):
        lines += textwrap.wrap(note, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(lines)


def _plain(cell: Shown) -> str:
    if not cell.interval:
        return cell.figure
    return f"{cell.figure:>5}{'*' if cell.is_best else ' '} {cell.interval} {cell.letters}".rstrip()
