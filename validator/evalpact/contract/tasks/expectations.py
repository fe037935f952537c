"""From the cells that say what a reply should do to `gold.rubric`, `calls` and `assertions`."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from evalpact.contract import templates
from evalpact.contract.tasks import promptfoo
from evalpact.contract.tasks.cells import decoded, is_blank, text_of
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted
from evalpact.resources import Json

TEMPLATES = ("criteria", "item_criteria")
COLUMNS = ("expected_tools", "forbidden_tools", "assertions")

# Unlike a variable, a heading may hold any sign, as in "Don't say (ever)".
_COLUMN = re.compile(r"\{\{\s*([^{}]*[^{}\s])\s*\}\}")
_NOT_FILLED = re.compile(r"(?i)[-\u2013\u2014]*|n/a|\[\]")
_NONE = re.compile(r"(?i)\(?(?:none|nothing|no (?:tools?|calls?|tool calls?))\)?\.?")
_BULLET = re.compile(r"(?:[-*\u2022]|\d{1,2}[.)])\s+")
_ARGUMENTS = re.compile(r"\w\(\s*[^\s)]")
_BETWEEN_TOOLS = re.compile(r"[,+&\u2192]|-?>|\b(?:and|then)(?= )")
_TOOL = re.compile(r"[\w.:-]+")


def columns_of(table: Json) -> list[str]:
    """Every column that these keys of `spec.fields` read."""
    written = [template for key in TEMPLATES for template in table.get(key, ())]
    named = [column for key in COLUMNS for column in table.get(key, ())]
    return [*(name for template in written for name in _COLUMN.findall(template)), *named]


def asks_nothing(cell: Any) -> bool:
    """Whether a cell is blank, or holds what people type for a blank."""
    return is_blank(cell) or bool(_NOT_FILLED.fullmatch(text_of(cell)))


def items_in(cell: Any) -> list[str]:
    """The items of a list, or of text with line ends, semicolons or bars between them."""
    listed = decoded(cell)
    if not isinstance(listed, list):
        listed = re.split(r"[;|\n]", text_of(cell))
    texts = (text_of(item) for item in listed if not asks_nothing(item))
    return [text[found.end() :] if (found := _BULLET.match(text)) else text for text in texts]


def has_arguments(cell: Any) -> bool:
    """Whether a cell writes out a call, as in `cancel(id=3)`."""
    return bool(_ARGUMENTS.search(text_of(cell)))


def tools_in(cell: Any) -> list[list[str]]:
    """For each tool that a cell names, the names of which any will do."""
    if has_arguments(cell):
        message = f"{quoted(text_of(cell))} has arguments, and this column is graded by names alone"
        raise Unreadable("bad-value", message, "make it a criterion, so that the judge reads them")
    listed = decoded(cell)
    if isinstance(listed, list):
        cell = [each.get("name", each) if isinstance(each, dict) else each for each in listed]
    found = []
    for item in items_in(cell):
        for part in filter(str.strip, _BETWEEN_TOOLS.split(item.replace("()", ""))):
            names = [name.strip(" `'\".") for name in re.split(r" or |/", part)]
            if not all(map(_TOOL.fullmatch, names)):
                fix = "write each name as the agent has it, with commas between them"
                raise Unreadable("bad-value", f"{quoted(part.strip())} is not a tool's name", fix)
            if names not in found:
                found.append(names)
    return found


def with_expectations(gold: Json, table: Json, cell: Callable[[str], Any]) -> Json:
    """The gold with what a row expects. `cell` gives the row's value in a column."""
    criteria = list(_criteria(table, cell))
    calls, assertions = _tools(table, cell)
    for column in table.get("assertions", ()):
        if not is_blank(cell(column)):
            found = promptfoo.translated(text_of(cell(column)), cell)
            if isinstance(found, str):
                criteria.append(found)
            else:
                assertions.append(found)
    gold = dict(gold)
    for number, criterion in enumerate(criteria):
        # A criterion is a template, and braces that came from a cell must stay text.
        if templates.variables(criterion):
            gold["data"] = gold.get("data", {}) | {f"criterion_{number}": criterion}
            criteria[number] = f"{{{{data.criterion_{number}}}}}"
    for key, added in (("rubric", criteria), ("calls", calls), ("assertions", assertions)):
        if added:
            gold[key] = [*gold.get(key, ()), *added]
    return gold


def _criteria(table: Json, cell: Callable[[str], Any]) -> Iterator[str]:
    for template in table.get("criteria", ()):
        cells = {name: cell(name) for name in _COLUMN.findall(template)}
        if not any(map(asks_nothing, cells.values())):
            yield _filled(template, cells)
    for template in table.get("item_criteria", ()):
        names = _COLUMN.findall(template)
        if len(set(names)) != 1:
            message = f"the item criterion {quoted(template)} must name one column"
            raise Unreadable("bad-value", message, "write the column as {{COLUMN}}")
        for item in items_in(cell(names[0])):
            if not _NONE.fullmatch(item):
                yield _filled(template, {names[0]: item})


def _filled(template: str, cells: Json) -> str:
    return _COLUMN.sub(lambda column: text_of(cells[column[1]]), template)


def _tools(table: Json, cell: Callable[[str], Any]) -> tuple[list[Json], list[Json]]:
    calls: list[Json] = []
    assertions: list[Json] = []
    for value in map(cell, table.get("expected_tools", ())):
        if _NONE.fullmatch(text_of(value)):
            assertions.append({"type": "calls", "not": True})
            continue
        for names in tools_in(value):
            if len(names) == 1:
                calls.append({"tool": names[0]})
            else:
                assertions.append({"type": "calls", "any_of": names})
    for value in map(cell, table.get("forbidden_tools", ())):
        if not _NONE.fullmatch(text_of(value)):
            assertions += [{"type": "calls", "any_of": n, "not": True} for n in tools_in(value)]
    return calls, assertions
