"""Chat Completions from the server's side: an agent's request in, and a reply out."""

import base64
import json
import re
from typing import Any

from evalpact.resources import Json
from evalpact.rig import Image, Message, Prompt, Reply, Tool, ToolCall

CARRIED = frozenset({"messages", "tools", "stream", "stream_options"})
"""The fields of a request that the agent decides, besides a reply's schema."""

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,(.*)", re.DOTALL)


class Conversation:
    """Remembers each reply, so that one sent back gets its signatures and reasoning again."""

    def __init__(self) -> None:
        self._replies: dict[object, dict[int, Message]] = {}

    def read(self, body: Json) -> Prompt:
        """Raises ValueError, which says what is wrong with the request."""
        try:
            messages = [self._restored(_message(m), n) for n, m in enumerate(body["messages"])]
            tools = tuple(_tool(tool["function"]) for tool in body.get("tools") or ())
            schema = schema_of(body)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the request is not one of Chat Completions: {error!r}") from None
        if not messages:
            raise ValueError("the request has no messages")
        return Prompt(tuple(messages), tools, schema)

    def remember(self, prompt: Prompt, reply: Message) -> None:
        self._replies.setdefault(_gist(reply), {})[len(prompt.messages)] = reply

    def _restored(self, message: Message, place: int) -> Message:
        if message.role != "assistant" or not (alike := self._replies.get(_gist(message))):
            return message
        return alike.get(place) or next(reversed(alike.values()))


def schema_of(body: Json) -> Json | None:
    form = body.get("response_format") or {}
    return dict(form["json_schema"]["schema"]) if form.get("type") == "json_schema" else None


def _gist(message: Message) -> object:
    calls = tuple((call.id, call.name, _canonical(call.arguments)) for call in message.calls)
    return message.text.strip(), calls


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    return value


def _tool(function: Json) -> Tool:
    parameters = dict(function.get("parameters") or {"type": "object", "properties": {}})
    return Tool(_text(function["name"]), _text(function.get("description") or ""), parameters)


def _message(given: Json) -> Message:
    role: Any = "system" if given["role"] == "developer" else given["role"]
    if role not in ("system", "user", "assistant", "tool"):
        raise ValueError(f"the role {role!r} is not supported")
    content = given.get("content") or ""
    parts: Any = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if other := {part["type"] for part in parts} - {"text", "image_url"}:
        raise ValueError(f"content of the type {other.pop()!r} is not supported")
    calls = [(call["id"], call["function"]) for call in given.get("tool_calls") or ()]
    return Message(
        role,
        "\n".join(part["text"] for part in parts if part["type"] == "text"),
        tuple(_image(part["image_url"]["url"]) for part in parts if part["type"] == "image_url"),
        tuple(ToolCall(_text(id), _text(f["name"]), _text(f["arguments"])) for id, f in calls),
        _text(given["tool_call_id"]) if role == "tool" else None,
    )


def _image(url: str) -> Image:
    if not (match := _DATA_URL.fullmatch(url)):
        raise ValueError("an image must be a data URL, since the agent has no network")
    return Image(match[1], base64.b64decode(match[2]))


def completion(reply: Reply, model: str, number: int) -> Json:
    said, usage = reply.message, reply.usage
    message: Json = {"role": "assistant", "content": said.text or (None if said.calls else "")}
    if said.calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in said.calls
        ]
    finish = "tool_calls" if said.calls else "stop"
    whole: Json = {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
    }
    if usage.input_tokens is not None and usage.output_tokens is not None:
        whole["usage"] = {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
        }
    return whole


def as_stream(whole: Json, *, with_usage: bool) -> str:
    """The reply as events. It is sent only once whole, since the monitor must see it first."""
    choice = whole["choices"][0]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(delta["tool_calls"])]
    head = whole | {"object": "chat.completion.chunk", "usage": None}
    chunks = [
        head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    if with_usage and "usage" in whole:
        chunks.append(head | {"choices": [], "usage": whole["usage"]})
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
