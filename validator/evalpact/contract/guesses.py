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
from evalpact.contract.sheets import plain_name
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
_PASSAGE = ("passage", "context")
_MARKER = "####"  # GSM8K's, between the working and the answer
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?")
_SAMPLE = 1000


@frozen
class Guess:
    fields: dict[str, str] | None
    """None for a file that already holds tasks."""
    check: str
    choices: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()


def guess(path: Path) -> Guess:
    rows = _first_rows(path)
    own = task_shape().properties.keys()
    if all(isinstance(row.get("gold"), dict) and row.keys() <= own for row in rows):
        return Guess(None, _check([row["gold"].get("answer") for row in rows]))
    rest = {plain_name(name): name for row in rows for name in row}
    fields = _by_name(rows, rest)
    passage = next(
        (rest.pop(name) for name in _PASSAGE if name in rest and fields.get("prompt")), ""
    )
    if "prompt" not in fields and rest:
        fields["prompt"] = rest.pop(max(rest, key=lambda name: _length(rows, rest[name])))
    if "answer" not in fields and len(rest) == 1:
        fields["answer"] = rest.popitem()[1]
    answers = [row.get(fields.get("answer", "")) for row in rows]
    if all(cut := [answer_after(_MARKER, each) for each in answers]):
        fields["answer_after"], answers = _MARKER, [*cut]
    options = _options(rows, rest, answers) if "prompt" in fields else {}
    if passage or options:
        listed = "\n".join(f"{label}. {{{{{column}}}}}" for label, column in options.items())
        parts = [f"{{{{{column}}}}}" for column in (passage, fields.pop("prompt")) if column]
        fields["template"] = "\n\n".join(filter(None, [*parts, listed]))
    check = "choice" if options else _check(answers)
    return Guess(fields, check, tuple(options), tuple(rest.values()))


def _first_rows(path: Path) -> list[Json]:
    found = list(itertools.islice(_dataset(path), _SAMPLE))
    if rows := [row for row in found if isinstance(row, dict) and row]:
        return rows
    if found and isinstance(fault := found[0], Unreadable):
        raise Unreadable(fault.code, f"{fault.place or shown(path)}: {fault.message}", fault.fix)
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
    for field, names in _USUAL.items():
        name = next((each for each in names if each in rest), None)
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
    """For multiple choice with lettered answers: where the text of each letter is."""
    for names in _option_columns(rows, rest):
        options = dict(zip(ascii_uppercase, names, strict=False))
        if len(options) > 1 and all(str(each).strip().upper() in options for each in answers):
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
