"""Writing a live value as an expression that makes an equal one."""

import copyreg
import logging
import math
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from types import GenericAlias, MethodType, UnionType
from typing import Any

from evalpact.contract.capture.definitions import Uncapturable, is_users

BUILD_INSIDE = "make it inside the function, or keep only plain values, such as lists and dicts"

REBUILD = """def _rebuilt(made, state=None, items=(), pairs=()):
    if state is not None and hasattr(made, "__setstate__"):
        made.__setstate__(state)
    elif state is not None:
        for part in state if isinstance(state, tuple) else (state,):
            for name, value in (part or {}).items():
                object.__setattr__(made, name, value)
    for item in items:
        made.append(item)
    for key, value in pairs:
        made[key] = value
    return made"""
"""Goes into a module that has an object to make again, by the protocol that `copy` follows."""

Writer = Callable[[Any], str]


def literal(value: Any) -> str | None:
    if type(value) is float and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or value is ... or type(value) in (bool, int, float, str, bytes, range):
        return repr(value)
    return None


def expression(value: Any, write: Writer) -> str:
    """`write` gives the expression for each value inside this one."""
    kind = type(value)
    if kind is list:
        return f"[{', '.join(map(write, value))}]"
    if kind is tuple:
        return f"({''.join(f'{write(item)}, ' for item in value)})"
    if kind in (set, frozenset):  # Sorted, since their order differs between processes.
        items = sorted(value, key=repr)
        return f"{write(kind)}([{', '.join(map(write, items))}])"
    if kind is dict:
        return "{" + ", ".join(f"{write(k)}: {write(v)}" for k, v in value.items()) + "}"
    if kind is re.Pattern:
        return f"{write(re)}.compile({value.pattern!r}, {int(value.flags)})"
    if kind is partial:
        named = [f"**{write(dict(value.keywords))}"] if value.keywords else []
        return (
            f"{write(partial)}({', '.join([write(value.func), *map(write, value.args), *named])})"
        )
    if kind is MethodType:
        return f"{write(value.__self__)}.{value.__name__}"
    if kind is UnionType:
        return " | ".join("None" if each is type(None) else write(each) for each in value.__args__)
    if kind is GenericAlias:
        return f"{write(value.__origin__)}[{write(value.__args__)}]"
    if isinstance(value, logging.Logger):
        return f"{write(logging.getLogger)}({value.name!r})"
    if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
        return write(value.item())
    return _reduced(value, write)


def _reduced(value: Any, write: Writer) -> str:
    kind = type(value)
    home = kind.__module__.partition(".")[0]
    refusal = Uncapturable(f"is a {kind.__name__}, which cannot be written as source", BUILD_INSIDE)
    if isinstance(value, PurePath):
        raise Uncapturable(
            "is a path, and what is read from it would be in no digest",
            "read the file into a constant, outside the function",
        )
    if not (is_users(kind) or home in sys.stdlib_module_names or home == "evalpact"):
        raise refusal
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        raise refusal from None
    if isinstance(reduced, str):
        raise refusal
    make, arguments, *more = reduced
    state, items, pairs = (*more, None, None, None)[:3]
    if make is vars(copyreg)["__newobj__"]:
        made = f"{write(arguments[0])}.__new__({', '.join(map(write, arguments))})"
    else:
        made = f"{write(make)}({', '.join(map(write, arguments))})"
    if state is None and items is None and pairs is None:
        return made
    rest = (state, list(items or ()), list(pairs or ()))
    return f"_rebuilt({made}, {', '.join(map(write, rest))})"
