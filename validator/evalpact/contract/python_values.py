"""From Python values to a contract's JSON. A function becomes a reference to its source."""

import datetime
import hashlib
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evalpact.contract import limits
from evalpact.contract.capture.definitions import installed_name, is_users
from evalpact.contract.capture.module import captured, name_of
from evalpact.contract.inputs import IN_CODE
from evalpact.contract.problems import TASKS, label
from evalpact.diagnostics import Key, dotted
from evalpact.errors import InputError

_MAIN = "__main__:"


def as_json(value: Any, key: Key, code: dict[str, str]) -> Any:
    """The value of a key, as JSON. The source of each function in it is added to `code`."""
    is_data = key[:2] == TASKS
    if len(key) > limits.NESTING:
        raise InputError(f"{dotted(key[:3])} nests more than {limits.NESTING} deep")
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):  # A table's library marks an empty cell with nan.
        return None if is_data and math.isnan(value) else float(value)
    if isinstance(value, Mapping):
        table = {str(name): as_json(each, (*key, str(name)), code) for name, each in value.items()}
        return table if is_data else {k: v for k, v in table.items() if v is not None}
    if isinstance(value, list | tuple):
        items = references(value, code) if key == ("environment", "tools") else value
        return [as_json(item, (*key, n), code) for n, item in enumerate(items)]
    if callable(value) and not is_data:
        return _function(value, key, code)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat() if value == value else None  # An empty date equals nothing.
    if type(value).__module__ == "numpy":
        return as_json(value.tolist(), key, code)
    fix = "give text, a number, a list or a dict"
    if key == TASKS:
        fix = 'give a list of dicts, as from frame.to_dict("records") or list(dataset)'
    raise InputError(f"{dotted(key) or label(key)} is a {type(value).__name__}", fix)


def _function(function: Callable[..., Any], key: Key, code: dict[str, str]) -> Any:
    """A function that stands for a whole check or scaffold is short for the `python` kind."""
    (reference,) = references([function], code)
    if key == ("scaffold",):
        return {"kind": "python", "function": reference}
    if key[:-1] == ("grader", "checks"):
        name = name_of(function)
        table = {"kind": "python", "function": reference}
        return table if name == "function" else table | {"name": name}
    return reference


def is_in_main(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_MAIN)


def references(items: Sequence[Any], code: dict[str, str]) -> list[Any]:
    """The items, with `module:name` for each function. The user's own share one module."""
    found, own = list(items), {}
    for place, item in enumerate(items):
        if is_in_main(item):
            item = _from_main(item.removeprefix(_MAIN))
        if not callable(item):
            continue
        if not is_users(item) and (origin := installed_name(item)):
            found[place] = ":".join(origin)
        else:
            own[place] = item
    if own:
        source, names = captured(list(own.values()))
        module = hashlib.sha256(source.encode()).hexdigest()[:12]
        code[module] = source
        for place, name in zip(own, names, strict=True):
            found[place] = f"{IN_CODE}{module}:{name}"
    return found


def _from_main(name: str) -> Callable[..., Any]:
    function = getattr(sys.modules["__main__"], name, None)
    if not callable(function):
        fix = "define it before the contract is loaded, or name its file, as in checks.py:score"
        raise InputError(f"the running script or notebook has no function {name!r}", fix)
    found: Callable[..., Any] = function
    return found
