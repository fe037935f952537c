"""From a dataset's own columns to task records, by `spec.fields`."""

import json
import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any

from evalpact.contract import templates
from evalpact.contract.compact import Numbering
from evalpact.contract.digests import digest
from evalpact.contract.tasks import chat, expectations
from evalpact.contract.tasks.cells import ABSENT, Cells, is_blank, text_of
from evalpact.contract.tasks.choices import (
    Options,
    options_in,
    with_choices,
    with_letters,
    written_in,
)
from evalpact.contract.tasks.conversations import LISTS, is_conversation, spread
from evalpact.contract.tasks.golds import open_answer, right_options, spellings, stated_answer
from evalpact.contract.tasks.workbooks import NO_VALUE, Rounded
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import Key, quoted, suggestion
from evalpact.resources import Json

VISIBLE = ("id", "prompt", "tags", "cluster", "images", "files", "setup", "messages", *chat.KEYS)
GOLD = ("answer", "solution", "sql", "rubric", "calls")
# Safe to take by name alone. A column named `solution` or `setup` may mean something else.
_BY_NAME = ("id", "prompt", "answer", "tags")
_SPLIT = {"tags": r"[,;|\n]", "images": r"[;|\n]", "files": r"[;|\n]", "rubric": r"\n"}
_CLUSTER = 40


class Fields:
    """With no `spec.fields`, as a sheet may have, each column is the field of its own name."""

    def __init__(self, table: Json | None, skip: Collection[str] = ()) -> None:
        self._template: str | None = (table or {}).get("template")
        self._data: list[str] = (table or {}).get("data", [])
        self._table = table or {}
        self._choices = _listed(self._table.get("choices", []))
        named = {k: v for k, v in (table or {}).items() if k in VISIBLE + GOLD}
        self.wanted = [*self._data, *self._choices, *templates.variables(self._template or "")]
        self.wanted += [c for each in named.values() for c in _listed(each)]
        self._expected = expectations.columns_of(self._table)
        self.wanted += [*self._expected, *self._table.get("also_right", ())]
        if not self._template and named.keys().isdisjoint(("prompt", "messages")):
            self.wanted.insert(0, "prompt")
        skip = {*skip, "messages"}
        if "messages" in named:
            skip.add("prompt")
        by_name = [n for n in (VISIBLE + GOLD if table is None else _BY_NAME) if n not in skip]
        self._columns = {k: _listed(v) for k, v in ({n: n for n in by_name} | named).items()}
        self._has_ids = "id" in named
        self._cells = Cells()
        self._text_cells = False
        self._made, self._repeats = Numbering(), Counter[str]()

    def keep_to(self, header: list[str]) -> None:
        """Stop looking in each row of a sheet for the columns that it does not have."""
        row, self._text_cells = dict.fromkeys(header, ""), True
        self._columns = {
            name: columns
            for name, columns in self._columns.items()
            if any(self.has(row, c) or self.has(row, c.split(".")[0]) for c in columns)
        }

    def has(self, row: Json, column: str) -> bool:
        return self._cells.get(row, column) is not ABSENT

    def column(self, key: Key) -> Key:
        """The column behind a key of a task."""
        inner = key[1:] if key[:1] == ("gold",) else key
        if inner[:1] == ("data",):
            return inner[1:]
        columns = self._columns.get(str(inner[0])) if inner else None
        if inner and not columns and inner[0] in ("prompt", "answer", *LISTS):
            columns = self._columns.get("messages")
        return tuple(columns[0].split(".")) if columns else ()

    def record(self, row: Json) -> Json:
        record = self._named(row)
        if "answer" in record:
            record["answer"] = stated_answer(record["answer"], self._table)
        if self._table.get("choices_in_prompt") and not self._choices:
            record = with_letters(record)
        if any((options := self.options(row, text_of(record["prompt"]))).texts):
            record |= self._with_options(record, options)
        elif "answer" in record:
            record["answer"] = self._unrounded(open_answer(record["answer"], self._table), row)
        if others := self._also_right(row):
            first = record.get("answer", [])
            record["answer"] = [*(first if isinstance(first, list) else [first]), *others]
        gold = {name: record.pop(name) for name in (*GOLD, "no_change") if name in record}
        if data := {c: value for c in self._data if (value := self._cell(row, c)) is not ABSENT}:
            gold["data"] = data
        if self._expected:
            gold = expectations.with_expectations(gold, self._table, partial(self._cell, row))
        if "id" not in record:
            record["id"] = self._new_id(record)
        return record | {"gold": gold}

    def _unrounded(self, answer: Any, row: Json) -> Any:
        """A number that a worksheet shows rounded is also right as it is stored."""
        cells = (self._cell(row, column) for column in self._columns.get("answer", ()))
        stored = [cell.stored for cell in cells if isinstance(cell, Rounded) and cell == answer]
        return [str(answer), *stored] if stored else answer

    def _also_right(self, row: Json) -> list[str]:
        cells = (self._cell(row, column) for column in self._table.get("also_right", ()))
        return [item for cell in cells for item in expectations.items_in(cell)]

    def options(self, row: Json, prompt: str) -> Options:
        if "classes" in self._table:
            return Options(self._table["classes"])
        if self._choices:
            cells = [self._cell(row, column) for column in self._choices]
            return options_in(cells, flagged=self._table.get("answer_as") == "flags")
        return Options(written_in(prompt) if self._table.get("choices_in_prompt") else [])

    def _with_options(self, record: Json, options: Options) -> Json:
        prompt, answer = text_of(record["prompt"]), record.get("answer")
        if "classes" in self._table and isinstance(answer, bool):
            answer = int(answer)
        shuffled = self._table.get("shuffle") and self._choices
        letters = options.lettered(prompt if shuffled else None)
        choices = {letter: options.texts[place] for place, letter in letters.items()}
        if len(choices) < 2:
            message = f"the row has one option alone: {quoted(*choices.values())}"
            raise Unreadable("bad-value", message, "list two or more, or none")
        if answer in (None, []):
            return {"choices": choices}
        right = sorted(letters[place] for place in right_options(answer, options, self._table))
        several = isinstance(answer, list) and len(right) > 1
        if several and self._table.get("answer_list") == "whole":
            # The answer is no single option, so the task is an open one that lists them.
            return {"prompt": with_choices(prompt, choices), "answer": spellings(right)}
        return {"choices": choices, "answer": right}

    def _named(self, row: Json) -> Json:
        record: Json = {}
        for name, columns in self._columns.items():
            values = [value for c in columns if not is_blank(value := self._cell(row, c))]
            if values and name in _SPLIT:
                record[name] = [item for value in values for item in _items(value, name)]
            elif values and name == "cluster":
                record[name] = _cluster_name(values[0])
            elif values:
                value = values[0]
                trim = self._text_cells and name in ("id", "answer") and isinstance(value, str)
                record[name] = value.strip() if trim else _as_text(value) if name == "id" else value
        if self._template:
            record["prompt"] = self._prompt(self._template, row)
        if isinstance(record.get("prompt"), list) and is_conversation(record["prompt"]):
            record["messages"] = record.pop("prompt")
        if not record.keys().isdisjoint(("messages", *LISTS)):
            record = spread(record, offers_tools="tools" in self._columns)
        if "calls" in self._table and "calls" not in record and "answer" in record:
            record["no_change"] = True
        for name in ("prompt", "id") if self._has_ids or self.has(row, "id") else ("prompt",):
            if name not in record:
                column = ".".join(map(str, self.column((name,)))) or name
                message = f"the row has nothing in the column {quoted(column)}"
                raise Unreadable("missing-key", message, "fill it in, or remove the row")
        if isinstance(record["prompt"], list | dict):
            column = self._columns["prompt"][0]
            help = (
                f'reach its text with dots, as in prompt = "{column}.0.content"; '
                "if it holds many tasks, save the file with one row for each"
            )
            raise Unreadable("wrong-type", f"{quoted(column)} is not text, so is no prompt", help)
        return record

    def _prompt(self, template: str, row: Json) -> str:
        cells = {name: self._cell(row, name) for name in templates.variables(template)}
        empty = [n for n in self._table.get("optional", ()) if n in cells and is_blank(cells[n])]
        cells |= dict.fromkeys(empty, "")
        for name, value in cells.items():
            if value is ABSENT or value is None:
                message = f"the row has no {quoted(name)} for spec.fields.template"
                raise Unreadable("missing-column", message, suggestion(name, row))
        texts = {
            n: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False, default=str)
            for n, v in cells.items()
        }
        prompt = templates.render(template, texts)
        return prompt.strip("\n") if empty else prompt

    def _new_id(self, record: Json) -> str:
        """From the prompt, so that adding, removing or sorting rows renames no task."""
        prompt = str(record["prompt"])
        if "choices" in record:
            prompt = with_choices(prompt, record["choices"])
        if scene := [record[name] for name in chat.KEYS if record.get(name)]:
            prompt += json.dumps(scene, sort_keys=True, default=str)
        made = digest(prompt.encode(errors="replace").decode())[:12]
        known = len(self._made)
        if self._made.add(made) == known:
            return made
        self._repeats[made] += 1
        return f"{made}-{self._repeats[made] + 1}"

    def _cell(self, row: Json, column: str) -> Any:
        value = self._cells.get(row, column)
        if self._text_cells and isinstance(value, str) and value.startswith(NO_VALUE):
            help = "correct it in a spreadsheet program, and save the workbook from there"
            raise Unreadable("bad-value", value.removeprefix(NO_VALUE), help)
        return value


def _listed(columns: str | list[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else columns


def _as_text(value: Any) -> Any:
    return json.dumps(value) if type(value) in (int, bool) else value


def _cluster_name(value: Any) -> str:
    """The column may hold a whole passage, which no record or public export should repeat."""
    text = value.strip() if isinstance(value, str) else json.dumps(value, default=str)
    return text if len(text) <= _CLUSTER else digest(text.encode(errors="replace").decode())[:16]


def _items(value: Any, name: str) -> list[Any]:
    if not isinstance(value, str):
        return [_as_text(item) for item in (value if isinstance(value, list) else [value])]
    if value.strip().startswith(('["', "[]")):
        try:
            return _items(json.loads(value), name)
        except (ValueError, RecursionError):
            raise Unreadable("syntax", f"{name} starts as a JSON list, but is not one") from None
    return [item.strip() for item in re.split(_SPLIT[name], value) if item.strip()]
