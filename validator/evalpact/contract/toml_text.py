"""A value as it is written in a contract."""

import json
from typing import Any

from evalpact.errors import InputError


def toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def inline(value: Any) -> str:
    """Like `toml`, for a value that may hold tables."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{toml(key)} = {inline(inner)}" for key, inner in value.items())
        return f"{{ {pairs} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if value is None:
        raise InputError("a contract cannot hold null", "leave that field out")
    return toml(value)
