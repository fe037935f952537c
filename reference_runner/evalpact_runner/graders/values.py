"""Equality of JSON values, and of tool calls."""

from typing import Any

from evalpact.contract.types import GoldCall
from evalpact.rig import Call

CallKey = tuple[str, Any]


def comparable(value: Any) -> Any:
    """A hashable copy of a JSON value, in which 1 equals 1.0 and neither equals true."""
    if isinstance(value, dict):
        return frozenset([(key, comparable(item)) for key, item in value.items()])
    if isinstance(value, list):
        return tuple([comparable(item) for item in value])
    return (bool, value) if isinstance(value, bool) else value


def call_key(call: Call | GoldCall) -> CallKey:
    """Equal for calls that are the same. An argument that is null counts as left out."""
    if call.arguments is None:
        return call.tool, None
    return call.tool, comparable({k: v for k, v in call.arguments.items() if v is not None})
