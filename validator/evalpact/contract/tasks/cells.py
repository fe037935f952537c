"""The value of a cell: found by its column's name, and read as text or as a list."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from evalpact.contract import limits
from evalpact.contract.limits import too_deep
from evalpact.contract.tasks import logs
from evalpact.contract.tasks.sheets import plain_name
from evalpact.contract.text import Unreadable
from evalpact.resources import Json

ABSENT: Any = object()
BEFORE_REPLY = ".before-reply"
"""Ends the name of a column of logs, to get the task in each and not the reply."""

_TOKEN = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
    r"|(?P<word>(?:-?\d+(?:\.\d*)?(?:e[-+]?\d+)?|True|False|None)(?=[\s,:\]}]))"
    r"|(?P<open>[\[{])|(?P<close>[\]}])"
    r"|(?P<layout>[\s,:]+|array\(|dtype=[^)]{1,20}\)|\))|(?P<other>.)",
    re.DOTALL,
)


class Cells:
    """Finds a column however it is spelled, or by a dotted path into one."""

    def __init__(self) -> None:
        self._spelling: dict[tuple[str, ...], dict[str, str]] = {}

    def get(self, row: Json, column: str) -> Any:
        if column in row:
            return row[column]
        if column.endswith(BEFORE_REPLY):
            return _before_reply(self.get(row, column.removesuffix(BEFORE_REPLY)))
        names = tuple(row)
        if names not in self._spelling:
            self._spelling = {names: {plain_name(name): name for name in names}}
        spelling = self._spelling[names]
        if name := spelling.get(plain_name(column)):
            return row[name]
        first, *steps = column.split(".")
        return _reached(row.get(spelling.get(plain_name(first), first), ABSENT), steps)


def _before_reply(cell: Any) -> Any:
    if is_blank(cell):
        return cell
    if (messages := logs.messages_in(decoded(cell))) is None:
        message = "the reply is no conversation, so it does not hold the task"
        raise Unreadable("bad-value", message, "name the questions' column in spec.fields.prompt")
    return logs.before_reply(messages)


def _reached(value: Any, steps: list[str]) -> Any:
    for done, step in enumerate(steps, 1):
        value = decoded(value)
        if isinstance(value, list):
            if step == "*":
                found = (_reached(item, steps[done:]) for item in value)
                return [None if each is ABSENT else each for each in found]
            value = {str(n): item for n, item in enumerate(value)}
        value = value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def is_blank(value: Any) -> bool:
    return value is ABSENT or value is None or (isinstance(value, str) and not value.strip())


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if is_blank(value) else json.dumps(value, ensure_ascii=False)


def decoded(value: Any) -> Any:
    """Text that is a list or a map, as JSON, Python or NumPy writes it, becomes one."""
    text = value.strip() if isinstance(value, str) else ""
    if text[:1] + text[-1:] in ("[]", "{}"):
        for read in (json.loads, _printed):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return value if too_deep(found := read(text)) else found
    return value


def _printed(text: str) -> Any:
    """Not `ast.literal_eval` of the whole, which joins NumPy's `['a' 'b']` into one item."""
    levels: list[list[Any]] = [[]]
    for token in _TOKEN.finditer(text):
        if token["other"] or len(levels) > limits.NESTING or (token["close"] and len(levels) < 2):
            raise ValueError(text)
        if token["open"]:
            levels.append([])
        elif token["close"]:
            items = levels.pop()
            is_map = token[0] == "}"
            levels[-1].append(dict(zip(items[::2], items[1::2], strict=True)) if is_map else items)
        elif not token["layout"]:
            with warnings.catch_warnings(action="ignore"):
                levels[-1].append(ast.literal_eval(token[0].replace("\n", "\\n")))
    [[value]] = levels
    return value
