"""Anthropic's Messages API, from the server's side."""

import base64
from collections.abc import Iterator

import orjson

from evalpact.resources import Json
from evalpact.rig import Controls, Image, Message, Prompt, Reply, ToolCall
from evalpact_runner.gateway import asked
from evalpact_runner.gateway.asked import Dialect, Held, Lost, NotCarried, string
from evalpact_runner.routes.wire import as_object

_FIELDS = (
    *("messages", "system", "tools", "tool_choice", "stop_sequences", "thread"),
    *("output_config", "output_format"),
)
_CHOICES = {"auto": "auto", "tool": "auto", "any": "required", "none": "none"}


def read(body: Json, lost: Lost) -> Prompt:
    form = (body.get("output_config") or {}).get("format") or body.get("output_format")
    tools = asked.functions_in(body.get("tools"), lost, "custom")
    choice = body.get("tool_choice") or {"type": "auto"}
    if choice["type"] not in _CHOICES:
        lost.append(NotCarried(f"the tool_choice {choice['type']!r}"))
    controls = Controls(
        calls=_CHOICES.get(choice["type"], "auto"),
        tool=string(choice["name"]) if choice["type"] == "tool" else None,
        one_call=bool(choice.get("disable_parallel_tool_use")),
        strict_tools=tuple(tool["name"] for tool in tools if tool.get("strict")),
        stop=tuple(map(string, body.get("stop_sequences") or ())),
    )
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    messages = [each for turn in (*system, *body["messages"]) for each in _messages(turn, lost)]
    offered = [asked.tool_of(tool, "input_schema") for tool in tools]
    offered += asked.other_tools(body.get("tools"), "custom")
    if messages and messages[-1].role == "assistant":
        lost.append(NotCarried("the start of a reply for the model to continue", asked.OWN_API))
    return asked.prompt_of(messages, offered, form["schema"] if form else None, controls)


def expand(body: Json, held: Held) -> Json:
    if (body.get("thread") or {}).get("type") != "continue":
        return body
    thread = asked.recalled(body["thread"]["previous_message_id"], held)
    return thread | body | {"messages": thread["messages"] + body["messages"]}


def hold(body: Json, reply: Json) -> Held:
    if not body.get("thread"):
        return {}
    turns = [*body["messages"], {"role": "assistant", "content": reply["content"]}]
    kept = {name: body[name] for name in ("system", "tools") if name in body}
    return {reply["id"]: kept | {"messages": turns}}


def _messages(turn: Json, lost: Lost) -> Iterator[Message]:
    """A turn's tool results are each a message in the other APIs."""
    if isinstance(blocks := turn["content"], str):
        yield Message(asked.role_of(turn, lost), blocks)
        return
    results = [block for block in blocks if block["type"] == "tool_result"]
    for block in results:
        parts = (_part(part, lost) for part in asked.parts_of(block.get("content")))
        call_id, failed = string(block["tool_use_id"]), bool(block.get("is_error"))
        yield asked.message_of("tool", parts, call_id=call_id, is_error=failed)
    if len(results) < len(blocks) or not results:
        calls = tuple(
            ToolCall(string(use["id"]), string(use["name"]), orjson.dumps(use["input"]).decode())
            for use in blocks
            if use["type"] == "tool_use"
        )
        rest = [block for block in blocks if block["type"] not in ("tool_use", "tool_result")]
        parts = (_part(part, lost) for part in rest)
        yield asked.message_of(asked.role_of(turn, lost), parts, calls=calls)


def _part(block: Json, lost: Lost) -> str | Image | None:
    match block:
        case {"type": "text"}:
            return string(block["text"])
        case {"type": "image", "source": {"type": "base64"} as source}:
            return Image(string(source["media_type"]), base64.b64decode(source["data"]))
        case {"type": "image"}:
            return asked.image_at(block["source"].get("url", ""), lost)
    asked.unknown_part(block, lost)
    return None


def write(reply: Reply, body: Json, model: str, number: int) -> Json:
    said, usage = reply.message, reply.usage
    content: list[Json] = []
    if said.text or not said.calls:
        content.append({"type": "text", "text": said.text})
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": as_object(call.arguments)}
        for call in said.calls
    ]
    cached, stored = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if said.calls else "end_turn",
        "stop_sequence": None,
        # This API has no way to say that a count is unknown. The bundle does.
        "usage": {
            "input_tokens": max(0, (usage.input_tokens or 0) - cached - stored),
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": stored,
            "output_tokens": usage.output_tokens or 0,
        },
    }


def stream(whole: Json, body: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
    for index, block in enumerate(whole["content"]):
        opened, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": opened}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ended = {name: whole.get(name) for name in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": ended, "usage": whole.get("usage") or {}}
    yield {"type": "message_stop"}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """A block as a stream opens it, and what the stream then adds."""
    if "input" in block:
        written = block.get("partial_json") or orjson.dumps(block["input"]).decode()
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": written}]
    names = [name for name in ("text", "thinking", "signature") if name in block]
    if block.get("type") not in ("text", "thinking"):
        return block, []
    deltas = [{"type": f"{name}_delta", name: block[name]} for name in names]
    return block | dict.fromkeys(names, ""), deltas


def error(code: str, message: str) -> Json:
    kinds = {"invalid_api_key": "authentication_error", "not_found": "not_found_error"}
    kind = kinds.get(code, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


DIALECT = Dialect(
    "anthropic-messages",
    "messages",
    read,
    _FIELDS,
    write,
    stream,
    error,
    expand,
    hold,
    overflow="prompt is too long",
)
