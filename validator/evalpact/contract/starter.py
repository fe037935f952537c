"""The text of a new contract, with a first guess at a dataset's columns."""

import itertools
import json
import re
from pathlib import Path

from attrs import frozen

from evalpact.contract.datasets import Dataset
from evalpact.contract.shapes import task_shape
from evalpact.contract.sheets import plain_name
from evalpact.contract.templates import render
from evalpact.contract.text import Unreadable, shown
from evalpact.resources import Json

STARTER = Path(__file__).parent / "starter_files"

_USUAL = {
    "id": ("id", "task_id", "question_id", "uid", "qid"),
    "prompt": ("prompt", "question", "input", "problem", "query", "instruction", "text"),
    "answer": ("answer", "target", "expected", "expected_output", "ideal", "label", "output"),
    "tags": ("tags", "category", "subject", "topic"),
}
_SAMPLE = 50


@frozen
class Guess:
    fields: dict[str, str] | None
    """None for a file that already holds tasks."""
    unused: tuple[str, ...] = ()


def guess_fields(path: Path) -> Guess:
    rows = list(itertools.islice(_dataset(path), _SAMPLE))
    if not (rows := [row for row in rows if isinstance(row, dict) and row]):
        raise Unreadable("no-tasks", f"{shown(path)} holds no rows with named columns")
    columns = {plain_name(name): name for row in rows for name in row}
    own = task_shape().properties.keys()
    if all(isinstance(row.get("gold"), dict) and row.keys() <= own for row in rows):
        return Guess(None)
    fields = {
        field: columns[name]
        for field, names in _USUAL.items()
        if (name := next((each for each in names if each in columns), None))
    }
    rest = [name for name in columns.values() if name not in fields.values()]
    if "prompt" not in fields and rest:
        fields["prompt"] = max(rest, key=lambda name: _length(rows, name))
        rest.remove(fields["prompt"])
    if "answer" not in fields and len(rest) == 1:
        fields["answer"] = rest.pop()
    return Guess(fields, tuple(rest))


def _dataset(path: Path) -> Dataset:
    """A usual name tells a sheet's header from a title above it."""
    for name in _USUAL["prompt"]:
        try:
            return Dataset(path, [name])
        except Unreadable as fault:
            if fault.code != "missing-column":
                raise
    return Dataset(path)


def _length(rows: list[Json], column: str) -> int:
    return sum(len(row[column]) for row in rows if isinstance(row.get(column), str))


def contract_text(name: str, tasks: str, guess: Guess) -> str:
    lines = []
    if guess.fields is not None:
        lines = ["", "# Which of the file's columns make up a task.", "[spec.fields]"]
        lines += [f"{field} = {_text(column)}" for field, column in guess.fields.items()]
        lines += [
            '# template = "{{passage}}\\n\\n{{question}}"  # in place of prompt, to join columns'
        ]
    if guess.unused:
        lines.append(f"# Not used: {', '.join(map(_text, guess.unused))}")
    values = {
        "name": _text(re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".-")[:100] or "evaluation"),
        "tasks": _text(tasks),
        "fields": "".join(f"\n{line}" for line in lines),
    }
    return render((STARTER / "contract.template").read_text(encoding="utf-8"), values)


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
