"""From a row's cell to `gold.answer`, by the `answer_` keys of `spec.fields`."""

import json
import re
from typing import Any

from evalpact.answers.markup import last_boxed
from evalpact.answers.numbers import parse_number
from evalpact.contract.tasks.cells import decoded, is_blank, text_of
from evalpact.contract.tasks.choices import READINGS, Options, right_places
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted
from evalpact.resources import Json

_YES, _NO = ["yes", "true"], ["no", "false"]
TRUTHS = dict.fromkeys((*_YES, "y", "t", "1"), _YES) | dict.fromkeys((*_NO, "n", "f", "0"), _NO)

_CODE = re.compile(r"[0\uff10]\d")
REMARKED = re.compile(r"([^()]*[^()\s]) +\(([^()]*[^\W\d_]{2}[^()]*)\)")
"""An answer and the remark after it, as in `9 (pears)`."""


def answer_after(marker: str, cell: Any) -> str:
    """Empty if the cell is not text that holds the marker."""
    return cell.rpartition(marker)[2].strip() if isinstance(cell, str) and marker in cell else ""


def stated_answer(cell: Any, table: Json) -> Any:
    """The part of a cell that is the answer, as a list if it holds several."""
    if (marker := table.get("answer_after")) and not (cell := answer_after(marker, cell)):
        message = f"the row's answer has no {quoted(marker)} with text after it"
        raise Unreadable("bad-value", message, "add it, or change spec.fields.answer_after")
    if table.get("answer_boxed") and not (cell := last_boxed(text_of(cell))):
        message = "the row's answer has no \\boxed{} with text in it"
        raise Unreadable("bad-value", message, "add it, or remove spec.fields.answer_boxed")
    if "answer_list" in table and isinstance(listed := decoded(cell), list):
        return [item for item in listed if not is_blank(item)]
    if (mark := table.get("answer_separator")) and isinstance(cell, str) and mark in cell:
        return [item.strip() for item in cell.split(mark) if item.strip()]
    return cell


def open_answer(answer: Any, table: Json) -> Any:
    """The gold of a task with no choices."""
    if table.get("answer_as") == "boolean":
        if (truth := TRUTHS.get(text_of(answer).lower().rstrip("."))) is None:
            message = f"the answer {quoted(answer)} is not yes, no, true or false"
            raise Unreadable("bad-value", message, "correct it, or remove spec.fields.answer_as")
        return truth
    if table.get("answer_list") == "whole" and isinstance(answer, list) and answer:
        return spellings(answer)
    if table.get("answer_remarks") and (parts := REMARKED.fullmatch(text_of(answer))):
        return parts[1] if is_number(parts[1]) else [parts[0], parts[1]]
    return answer


def spellings(items: list[Any]) -> list[str]:
    """The usual ways to write one list, in its order."""
    texts = [text_of(item) for item in items]
    joined = [", ".join(texts), ",".join(texts)]
    found = [*joined, *(f"[{each}]" for each in joined), json.dumps(items, ensure_ascii=False)]
    if len(texts) > 1:
        found += [f"{', '.join(texts[:-1])}{word}{texts[-1]}" for word in (" and ", ", and ")]
    return list(dict.fromkeys([*found, repr(items)]))


def right_options(answer: Any, options: Options, table: Json) -> list[int]:
    reading = table.get("answer_as") if table.get("answer_as") in READINGS else None
    if places := right_places(options, answer, reading):
        return places
    message = f"the answer {quoted(answer)} does not name one of the row's options"
    if reading:
        raise Unreadable("bad-value", f"{message} by {reading}", "correct it, or change answer_as")
    help = f"correct it, or set spec.fields.answer_as to one of {', '.join(READINGS)}"
    raise Unreadable("bad-value", f"{message} beyond doubt", help)


def is_number(answer: Any, marks: str = ".,") -> bool:
    """With one of these decimal marks. A code such as 007 is text."""
    if isinstance(answer, list):
        return bool(answer) and all(is_number(each, marks) for each in answer)
    if not isinstance(answer, str):
        return type(answer) in (int, float)
    text = answer.strip()
    return not _CODE.match(text) and any(parse_number(text, m) is not None for m in marks)


def tagged(record: Any) -> Any:
    """With its `answer_tag`. A record that is not sound is left for the schema to report."""
    if not isinstance(record, dict) or not isinstance(record.get("gold"), dict):
        return record
    tags = record.get("tags", [])
    return record | {"tags": [*tags, answer_tag(record)]} if isinstance(tags, list) else record


def answer_tag(record: Json) -> str:
    if record["gold"].get("calls") and record["gold"].get("answer") is None:
        return "answer:calls"
    if "choices" in record:
        return "answer:choice"
    return "answer:number" if is_number(record["gold"].get("answer")) else "answer:text"
