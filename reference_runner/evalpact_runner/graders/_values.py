"""Equality of JSON values."""

from typing import Any


def form(value: Any) -> Any:
    """A hashable form of a JSON value, in which 1 equals 1.0 and neither equals true."""
    if isinstance(value, dict):
        return frozenset([(key, form(item)) for key, item in value.items()])
    if isinstance(value, list):
        return tuple([form(item) for item in value])
    return (bool, value) if isinstance(value, bool) else value
