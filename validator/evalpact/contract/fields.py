"""From a dataset's own columns to task records, by `spec.fields`."""

import json
import re
from collections import Counter
from typing import Any

from evalpact.contract import templates
from evalpact.contract.digests import digest
from evalpact.contract.sheets import plain_name
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import Key, quoted, suggestion
from evalpact.resources import Json

VISIBLE = ("id", "prompt", "tags", "images", "files", "setup")
GOLD = ("answer", "solution", "sql", "rubric")
# Safe to take by name alone. A column named `solution` or `setup` may mean something else.
_BY_NAME = ("id", "prompt", "answer", "tags")
_SPLIT = {"tags": r"[,;|\n]", "images": r"[;|\n]", "files": r"[;|\n]", "rubric": r"\n"}
_ABSENT: Any = object()


class Fields:
    """With no `spec.fields`, as a sheet may have, each column is the field of its own name."""

    def __init__(self, table: Json | None) -> None:
        self._template: str | None = (table or {}).get("template")
        self._data: list[str] = (table or {}).get("data", [])
        self._marker: str | None = (table or {}).get("answer_after")
        named = {k: v for k, v in (table or {}).items() if k in VISIBLE + GOLD}
        self.wanted = [*self._data, *templates.variables(self._template or "")]
        self.wanted += [c for each in named.values() for c in _listed(each)]
        if not self._template and "prompt" not in named:
            self.wanted.insert(0, "prompt")
        by_name = VISIBLE + GOLD if table is None else _BY_NAME
        self._columns = {k: _listed(v) for k, v in ({n: n for n in by_name} | named).items()}
        self._has_ids = "id" in named
        self._spelling: dict[tuple[str, ...], dict[str, str]] = {}
        self._made: Counter[str] = Counter()

    def keep_to(self, header: list[str]) -> None:
        """Stop looking in each row of a sheet for the columns that it does not have."""
        row = dict.fromkeys(header, "")
        self._columns = {k: v for k, v in self._columns.items() if any(self.has(row, c) for c in v)}

    def has(self, row: Json, column: str) -> bool:
        return self._cell(row, column) is not _ABSENT

    def column(self, key: Key) -> Key:
        """The column behind a key of a task."""
        inner = key[1:] if key[:1] == ("gold",) else key
        if inner[:1] == ("data",):
            return inner[1:]
        columns = self._columns.get(str(inner[0])) if inner else None
        return tuple(columns[0].split(".")) if columns else ()

    def record(self, row: Json, *, text_cells: bool) -> Json:
        record: Json = {}
        for name, columns in self._columns.items():
            values = [value for c in columns if not _blank(value := self._cell(row, c))]
            if values and name in _SPLIT:
                record[name] = [item for value in values for item in _items(value, name)]
            elif values:
                value = values[0]
                trim = text_cells and name in ("id", "answer")
                record[name] = value.strip() if trim else _as_text(value) if name == "id" else value
        if self._template:
            record["prompt"] = self._prompt(self._template, row)
        for name in ("prompt", "id") if self._has_ids or self.has(row, "id") else ("prompt",):
            if name not in record:
                column = self._columns.get(name, [name])[0]
                message = f"the row has nothing in the column {quoted(column)}"
                raise Unreadable("missing-key", message, "fill it in, or remove the row")
        if isinstance(record["prompt"], list | dict):
            column = self._columns["prompt"][0]
            help = (
                f'reach its text with dots, as in prompt = "{column}.0.content"; '
                "if it holds many tasks, save the file with one row for each"
            )
            raise Unreadable("wrong-type", f"{quoted(column)} is not text, so is no prompt", help)
        if self._marker and "answer" in record:
            record["answer"] = answer_after(self._marker, record["answer"])
            if not record["answer"]:
                message = f"the row's answer has no {quoted(self._marker)} with text after it"
                raise Unreadable("bad-value", message, "add it, or change spec.fields.answer_after")
        gold = {name: record.pop(name) for name in GOLD if name in record}
        if data := {c: value for c in self._data if (value := self._cell(row, c)) is not _ABSENT}:
            gold["data"] = data
        if "id" not in record:
            record["id"] = self._new_id(record)
        return record | {"gold": gold}

    def _prompt(self, template: str, row: Json) -> str:
        cells = {name: self._cell(row, name) for name in templates.variables(template)}
        for name, value in cells.items():
            if value is _ABSENT or value is None:
                message = f"the row has no {quoted(name)} for spec.fields.template"
                raise Unreadable("missing-column", message, suggestion(name, row))
        texts = {
            n: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False, default=str)
            for n, v in cells.items()
        }
        return templates.render(template, texts)

    def _new_id(self, record: Json) -> str:
        """From the prompt, so that adding, removing or sorting rows renames no task."""
        made = digest(str(record.get("prompt")).encode(errors="replace").decode())[:12]
        self._made[made] += 1
        return made if self._made[made] == 1 else f"{made}-{self._made[made]}"

    def _cell(self, row: Json, column: str) -> Any:
        return row[column] if column in row else self._spelled(row, column)

    def _spelled(self, row: Json, column: str) -> Any:
        """A column that is spelled another way, or a dotted path into one."""
        names = tuple(row)
        if names not in self._spelling:
            self._spelling = {names: {plain_name(name): name for name in names}}
        spelling = self._spelling[names]
        if name := spelling.get(plain_name(column)):
            return row[name]
        first, *steps = column.split(".")
        value = row.get(spelling.get(plain_name(first), first), _ABSENT)
        for step in steps:
            if isinstance(value, list):
                value = {str(n): item for n, item in enumerate(value)}
            value = value.get(step, _ABSENT) if isinstance(value, dict) else _ABSENT
        return value


def answer_after(marker: str, cell: Any) -> str:
    """Empty if the cell is not text that holds the marker."""
    return cell.rpartition(marker)[2].strip() if isinstance(cell, str) and marker in cell else ""


def _listed(columns: str | list[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else columns


def _blank(value: Any) -> bool:
    return value is _ABSENT or value is None or (isinstance(value, str) and not value.strip())


def _as_text(value: Any) -> Any:
    return json.dumps(value) if type(value) in (int, bool) else value


def _items(value: Any, name: str) -> list[Any]:
    if not isinstance(value, str):
        return [_as_text(item) for item in (value if isinstance(value, list) else [value])]
    if value.strip().startswith(('["', "[]")):
        try:
            return _items(json.loads(value), name)
        except (ValueError, RecursionError):
            raise Unreadable("syntax", f"{name} starts as a JSON list, but is not one") from None
    return [item.strip() for item in re.split(_SPLIT[name], value) if item.strip()]
