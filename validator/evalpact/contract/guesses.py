"""A first guess at which of a dataset's columns is which, and at the check that suits it."""

import itertools
import re
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from attrs import frozen

from evalpact.contract.datasets import Dataset
from evalpact.contract.fields import answer_after
from evalpact.contract.shapes import task_shape
from evalpact.contract.sheets import Sheet, plain_name
from evalpact.contract.text import Unreadable, shown
from evalpact.resources import Json

_USUAL = {
    "id": ("id", "task_id", "question_id", "uid", "qid", "no.", "#"),
    "prompt": ("prompt", "question", "input", "problem", "query", "instruction", "text"),
    "answer": (
        *("answer", "correct_answer", "expected_answer", "target", "expected", "expected_output"),
        *("ground_truth", "gold", "reference", "ideal", "correct", "label", "output"),
    ),
    "tags": ("tags", "category", "subject", "topic"),
}
_PASSAGE = ("passage", "context", "instruction")
_MARKER = "####"  # GSM8K's, between the working and the answer
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_SAMPLE = 1000


@frozen
class Guess:
    fields: dict[str, str] | None
    """None for a file that already holds tasks."""
    check: str
    choices: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    header_line: int | None = None
    """Of a sheet whose headings leave room for doubt."""


def guess(path: Path) -> Guess:
    dataset = _dataset(path)
    rows = _first_rows(dataset)
    own = task_shape().properties.keys()
    if all(isinstance(row.get("gold"), dict) and row.keys() <= own for row in rows):
        return Guess(None, _check([row["gold"].get("answer") for row in rows]))
    rest = {plain_name(name): name for row in rows for name in row}
    fields = _by_name(rows, rest)
    is_clear = {"prompt", "answer"} <= fields.keys()
    line = _doubtful_header(dataset.sheet) if dataset.sheet and not is_clear else None
    passage = next(
        (rest.pop(name) for name in _PASSAGE if name in rest and fields.get("prompt")), ""
    )
    if "prompt" not in fields and rest:
        fields["prompt"] = rest.pop(max(rest, key=lambda name: _length(rows, rest[name])))
    if "answer" not in fields and len(rest) == 1:
        fields["answer"] = rest.popitem()[1]
    answers = _answers(rows, fields)
    options = _options(rows, rest, answers) if "prompt" in fields else {}
    if passage or options:
        listed = "\n".join(f"{label}. {{{{{column}}}}}" for label, column in options.items())
        parts = [f"{{{{{column}}}}}" for column in (passage, fields.pop("prompt")) if column]
        fields["template"] = "\n\n".join(filter(None, [*parts, listed]))
    check = "choice" if options else _check(answers)
    return Guess(fields, check, tuple(options), tuple(rest.values()), line)


def _doubtful_header(sheet: Sheet) -> int:
    """A task that is taken for the header would be left out of the score."""
    if any(name.endswith("?") or _NUMBER.fullmatch(name) for name in sheet.columns) and not any(
        plain_name(name) in _USUAL["prompt"] for name in sheet.columns
    ):
        message = f"{sheet.place}: this line reads as a task, and no header was found above it"
        raise Unreadable("missing-column", message, "head the two columns question and answer")
    return sheet.header_line


def _answers(rows: list[Json], fields: dict[str, str]) -> list[Any]:
    """Where each answer is only a part of its cell, `fields` is made to say so."""
    cells: list[Any] = [row.get(fields.get("answer", "")) for row in rows]
    if all(cut := [answer_after(_MARKER, cell) for cell in cells]):
        fields["answer_after"] = _MARKER
        return [each.replace(",", "") for each in cut]
    if all(isinstance(cell, dict) and "text" in cell for cell in cells):
        fields["answer"] += ".text"
    return cells


def _first_rows(dataset: Dataset) -> list[Json]:
    path, found = dataset.path, list(itertools.islice(dataset, _SAMPLE))
    if rows := [row for row in found if isinstance(row, dict) and row]:
        return rows
    if found and isinstance(fault := found[0], Unreadable):
        place = fault.place or dataset.place(0, ())
        raise Unreadable(fault.code, f"{place}: {fault.message}", fault.fix)
    raise Unreadable("no-tasks", f"{shown(path)} holds no rows with named columns")


def _dataset(path: Path) -> Dataset:
    """A usual name tells a sheet's header from a title above it."""
    for name in (*_USUAL["prompt"], *_USUAL["answer"]):
        try:
            return Dataset(path, [name])
        except Unreadable as fault:
            if fault.code != "missing-column":
                raise
    return Dataset(path)


def _by_name(rows: list[Json], rest: dict[str, str]) -> dict[str, str]:
    """Each column that is taken is removed from `rest`."""
    fields = {}
    if {"q", "a"} <= rest.keys() and "b" not in rest:
        fields = {"prompt": rest.pop("q"), "answer": rest.pop("a")}
    for field, names in _USUAL.items():
        name = next((each for each in names if each in rest and field not in fields), None)
        # Rows that are numbered from 1 again in each section have no ids.
        if name and (field != "id" or name == "id" or _are_distinct(rows, rest[name])):
            fields[field] = rest.pop(name)
    if "answer" not in fields and len(named := [n for n in rest if "answer" in n]) == 1:
        fields["answer"] = rest.pop(named[0])
    return fields


def _are_distinct(rows: list[Json], column: str) -> bool:
    return len({str(row.get(column, "")) for row in rows} - {""}) == len(rows)


def _length(rows: list[Json], column: str) -> int:
    return sum(len(row[column]) for row in rows if isinstance(row.get(column), str))


def _options(rows: list[Json], rest: dict[str, str], answers: list[Any]) -> dict[str, str]:
    """For multiple choice: where the text of each label is."""
    given = {str(each).strip().upper() for each in answers}
    for names in _option_columns(rows, rest):
        # Numbered options count from 0 or from 1, and only an answer at either end shows which.
        first = 0 if "0" in given else 1 if str(len(names)) in given else None
        labels = ascii_uppercase if first is None else map(str, itertools.count(first))
        options = dict(zip(labels, names, strict=False))
        if len(options) > 1 and given <= options.keys():
            for column in names:
                rest.pop(plain_name(column.partition(".")[0]), None)
            return options
    return {}


def _option_columns(rows: list[Json], rest: dict[str, str]) -> list[list[str]]:
    found = []
    for prefix in ("", "option_", "choice_"):
        names = (f"{prefix}{letter}" for letter in ascii_uppercase.lower())
        found.append([rest[name] for name in itertools.takewhile(rest.__contains__, names)])
    for column in (rest[name] for name in ("choices", "options") if name in rest):
        sizes = {len(row[column]) if isinstance(row.get(column), list) else 0 for row in rows}
        if len(sizes) == 1:
            found.append([f"{column}.{number}" for number in range(sizes.pop())])
    return found


def _check(answers: list[Any]) -> str:
    return "number" if all(_NUMBER.fullmatch(str(each).strip()) for each in answers) else "exact"
