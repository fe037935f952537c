"""An agent's request with made-up words in place of its own, so that it holds no task."""

from typing import Any

from attrs import evolve

from evalpact.preflight.synthetic import GREETING, filler
from evalpact.rig import Message, Prompt

_CONVERSATION = ("messages", "input", "system", "instructions", "prediction")
_TEXTS = (*_CONVERSATION, "content", "text", "output")
_SHORTEST_QUOTE = 8
"""A shorter prompt may be part of a name by chance."""


def reworded(prompt: Prompt, task_text: str) -> Prompt:
    """The same roles, parts, tools, controls and other fields. Images have a probe of their own."""
    # OpenAI refuses the format json_object unless a message has the word.
    words = f"(Label: {filler(5)}. JSON is welcome.)\n{GREETING}"
    messages = tuple(_message(each, words) for each in prompt.messages)
    forwarded = prompt.forwarded
    if forwarded:
        sent = forwarded.sent()
        swapped = {
            name: _part(name, value, words)
            if name in _CONVERSATION
            else _unquoted(value, task_text)
            for name, value in sent.items()
        }
        forwarded = forwarded.changed(**{k: v for k, v in swapped.items() if v != sent[k]})
    return evolve(prompt, messages=messages, forwarded=forwarded)


def _message(message: Message, words: str) -> Message:
    calls = tuple(evolve(call, arguments="{}") for call in message.calls)
    text = words if message.text or message.images else ""
    return Message(message.role, text, calls=calls, call_id=message.call_id)


def _part(name: str, value: Any, words: str) -> Any:
    if isinstance(value, str):
        if name == "arguments":
            return "{}"
        return words if value and name in _TEXTS else value
    if isinstance(value, list) and name != "tools":
        return [_part(name, each, words) for each in value]
    if not isinstance(value, dict):
        return value
    kind = value.get("type")
    if kind in ("image", "image_url", "input_image"):
        return {"type": "input_text" if kind == "input_image" else "text", "text": words}
    if kind == "tool_use":
        return value | {"input": {}}
    return {key: _part(key, inner, words) for key, inner in value.items()}


def _unquoted(value: Any, task_text: str) -> Any:
    """Take the task out of a field that is no message, such as `metadata`."""
    if isinstance(value, str) and len(task_text) >= _SHORTEST_QUOTE:
        return value.replace(task_text, GREETING)
    if isinstance(value, list):
        return [_unquoted(each, task_text) for each in value]
    if isinstance(value, dict):
        return {key: _unquoted(inner, task_text) for key, inner in value.items()}
    return value
