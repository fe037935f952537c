"""A real reply with other text in one of its parts.

A route may send a reply back from its `wire`, so the change is made there too, and signatures and
field names stay as they came.
"""

import json
from collections.abc import Callable
from typing import Any

from attrs import evolve

from evalpact.preflight.synthetic import note_arguments
from evalpact.rig import Message

_REASONING_KEYS = ("reasoning", "reasoning_content", "thinking", "summary", "text")


def with_arguments(said: Message, text: str) -> Message:
    arguments = note_arguments(text)

    def change(key: str, value: Any) -> Any:
        if key not in ("arguments", "input"):
            return value
        return arguments if isinstance(value, str) else json.loads(arguments)

    calls = tuple(evolve(call, arguments=arguments) for call in said.calls)
    return evolve(said, calls=calls, wire=_rewritten(said.wire, change))


def with_more_reasoning(said: Message, text: str) -> Message:
    def change(key: str, value: Any) -> Any:
        holds_it = key in _REASONING_KEYS and isinstance(value, str) and value in said.reasoning
        return f"{value} {text}" if holds_it and value else value

    return evolve(said, reasoning=f"{said.reasoning} {text}", wire=_rewritten(said.wire, change))


def _rewritten(node: Any, change: Callable[[str, Any], Any]) -> Any:
    if isinstance(node, dict):
        return {key: _rewritten(change(key, value), change) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_rewritten(item, change) for item in node]
    return node
