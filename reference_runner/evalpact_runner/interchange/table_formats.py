"""A table as Markdown, LaTeX and CSV. Names stay text in each."""

import re
import unicodedata
from collections.abc import Iterator

from evalpact.resources import Json
from evalpact_runner.interchange.csv_export import csv_lines
from evalpact_runner.interchange.markdown import _code
from evalpact_runner.report.table_text import Sheet, Shown, blocks

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@]|^[-+]|(?<=\w):(?=\S)|(?<=www)\.")
_TEX = {char: f"\\{char}" for char in "&%#_{}"} | {
    "\\": r"$\backslash$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "-": "-{}",
    "'": "'{}",
    "`": "{}`{}",
    "…": r"\ldots{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
    **{char: rf"\texttt{{\char{ord(char)}}}" for char in '$~^"'},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_LINE = 78
"""Characters of small type across an article's page."""
_CSV = (
    *("system", "benchmark", "is_aggregate", "score_percent", "low_percent", "high_percent"),
    *("tasks", "ranked", "best", "p_against_best", "cost_per_trial", "tokens_per_trial"),
    *("marks", "note"),
)


def table_markdown(sheet: Sheet) -> Iterator[str]:
    yield f"| System | {' | '.join(_name(name) for name, _ in sheet.columns)} |\n"
    yield "|:--|" + "--:|" * len(sheet.columns) + "\n"
    for row, system in enumerate(sheet.systems):
        cells = [_markdown_cell(cells[row]) for _, cells in sheet.columns]
        yield f"| {_name(system)} | {' | '.join(cells)} |\n"
    yield f"\n{sheet.legend('Bold')}\n\n"
    for note in sheet.notes:
        yield f"- {_MARKUP.sub(lambda match: f'&#{ord(match[0])};', note)}\n"


def _name(name: str) -> str:
    return _code(name, len(name))


def _markdown_cell(cell: Shown) -> str:
    figure = f"**{cell.figure}**" if cell.is_best else cell.figure
    letters = cell.letters and f"<sup>{cell.letters}</sup>"
    return f"{figure}{letters} {cell.interval}".rstrip()


def table_latex(sheet: Sheet) -> Iterator[str]:
    """For `\\input`. It needs no package, and a wide table is cut into several."""
    widths = [max(len(name), 15) for name, _ in sheet.columns]
    yield "{\\small\n"
    for block in blocks(sheet, widths, _LINE):
        columns = sheet.columns[block]
        yield f"\\noindent\\begin{{tabular}}{{l{'r' * len(columns)}}}\n\\hline\n"
        yield f"System & {' & '.join(_tex(name) for name, _ in columns)} \\\\\n\\hline\n"
        for row, system in enumerate(sheet.systems):
            cells = [_latex_cell(cells[row]) for _, cells in columns]
            # Without braces, the line break before it would take a leading [ or * as its own.
            yield f"{{{_tex(system)}}} & {' & '.join(cells)} \\\\\n"
        yield "\\hline\n\\end{tabular}\\par\\medskip\n"
    yield "\\footnotesize\\raggedright\n"
    yield from (f"{_tex(note)}\\par\n" for note in (sheet.legend("Bold"), *sheet.notes))
    yield "}\n"


def _latex_cell(cell: Shown) -> str:
    figure = f"\\textbf{{{cell.figure}}}" if cell.is_best else cell.figure
    letters = cell.letters and f"\\textsuperscript{{{cell.letters}}}"
    return figure + letters + (cell.interval and f" {{\\scriptsize {cell.interval}}}")


def _tex(text: str) -> str:
    return re.sub(r"-\{\}(?!-)", "-", "".join(map(_tex_char, text)))


def _tex_char(char: str) -> str:
    """One that plain LaTeX has no type for is spelled out, as in [U+6A21]."""
    if char in _TEX or char.isascii():
        return _TEX.get(char, char)
    apart = unicodedata.normalize("NFD", char)
    letter, accent = apart[0], apart[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"[U+{ord(char):04X}]"


def table_csv(table: Json) -> Iterator[str]:
    """A row for each cell."""
    rows = (_csv_row(column, cell) for column in table["columns"] for cell in column["cells"])
    return csv_lines(_CSV, rows)


def _csv_row(column: Json, cell: Json) -> Json:
    shares = (cell["score"], *(cell["interval"] or (None, None)))
    score, low, high = (None if each is None else round(100 * each, 6) for each in shares)
    return cell | {
        "benchmark": column["name"],
        "is_aggregate": column["parts"] is not None,
        "score_percent": score,
        "low_percent": low,
        "high_percent": high,
        "p_against_best": (cell["against_best"] or {}).get("p_value"),
        "marks": " ".join(cell["marks"]),
    }
