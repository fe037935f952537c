"""Anthropic's Messages API."""

import contextlib
from itertools import groupby
from typing import Any

import orjson

from evalpact.contract.types import Contract, Endpoint
from evalpact.resources import Json
from evalpact.rig import Controls, Failure, Image, Message, Reply, Request, Usage
from evalpact_runner.routes import wire
from evalpact_runner.routes._http import HttpRoute
from evalpact_runner.routes._schemas import anthropic_format

_STOPS: dict[str, wire.Stop] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "refusal",
}
_PAUSES = ("pause_turn", "compaction", "server_timeout")
"""An agent that uses these features sends the reply back, for the model to go on."""
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def build(endpoint: Endpoint, contract: Contract) -> HttpRoute:
    api = wire.Api(
        root="v1",
        path="messages",
        body=body,
        reply=reply,
        joiner=_StreamJoiner,
        headers={"anthropic-version": endpoint.route.options["api_version"]},
        # The API's versions, and the servers that copy it, differ on which of these they read.
        key_headers={"x-api-key": "", "Authorization": "Bearer "},
    )
    return HttpRoute(api, endpoint, contract)


def body(request: Request, endpoint: Endpoint) -> Json:
    model, prompt = request.model, request.prompt
    turns = [
        {"role": role, "content": _content([block for each in run for block in _blocks(each)])}
        for role, run in groupby(filter(_says_something, prompt.messages), _role)
    ]
    written: Json = {"model": model.id, "max_tokens": model.max_output_tokens}
    if turns and turns[0]["role"] == "system":
        written["system"] = turns.pop(0)["content"]
    written |= wire.given(messages=turns, temperature=model.temperature, top_p=model.top_p)
    if prompt.tools:
        written["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in prompt.tools
        ]
    if request.force_tool:
        written["tool_choice"] = {"type": "tool", "name": request.force_tool}
    output = wire.given(effort=model.reasoning_effort)
    if prompt.schema is not None:
        output["format"] = anthropic_format(prompt.schema)
    if output:
        written["output_config"] = output
    if prompt.controls:
        _steer(written, prompt.controls)
    if request.stream:
        written["stream"] = True
    # Writing to the cache costs more than plain input, so it waits for the second step.
    goes_on = any(message.wire or message.role == "tool" for message in prompt.messages)
    if goes_on and endpoint.route.options.get("prompt_cache", True):
        written["cache_control"] = {"type": "ephemeral"}
    return wire.with_extra(written, model.extra)


def _steer(written: Json, controls: Controls) -> None:
    for tool in written.get("tools", ()):
        if tool["name"] in controls.strict_tools:
            tool |= {
                "strict": True,
                "input_schema": anthropic_format(tool["input_schema"])["schema"],
            }
    if "tools" in written and (controls.calls != "auto" or controls.one_call):
        kind = "any" if controls.calls == "required" else controls.calls
        choice = written.setdefault("tool_choice", {"type": kind})
        if controls.one_call and kind != "none":
            choice["disable_parallel_tool_use"] = True
    if controls.stop:
        written["stop_sequences"] = list(controls.stop)


def _role(message: Message) -> str:
    return "user" if message.role == "tool" else message.role


def _says_something(message: Message) -> bool:
    """The API refuses a blank turn, even its own.

    A user's stays, since the model would otherwise be made to continue its own last turn.
    """
    held = message.text.strip() or message.calls or message.reasoning or message.wire
    return message.role in ("user", "tool") or bool(held or message.images)


def _is_blank(block: Json) -> bool:
    return block.get("type") == "text" and not wire.text(block.get("text"), "text").strip()


def _content(blocks: list[Json]) -> str | list[Json]:
    """Plain text goes as a string: some chat templates would print a list of blocks as code."""
    is_plain = len(blocks) == 1 and blocks[0].keys() == {"type", "text"}
    return str(blocks[0]["text"]) if is_plain else blocks


def _block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": wire.encoded(part)}
    return {"type": "image", "source": source}


def _blocks(message: Message) -> list[Json]:
    if message.wire:
        return list(message.wire)
    blocks = [_block(part) for part in message.parts()]
    if message.role == "tool":
        # The API refuses an error with no content.
        text = message.text or ("error" if message.is_error else "")
        content = blocks if message.images else text
        result = {"type": "tool_result", "tool_use_id": message.call_id, "content": content}
        return [result | wire.given(is_error=message.is_error or None)]
    if message.reasoning:
        blocks.insert(0, {"type": "thinking", "thinking": message.reasoning, "signature": ""})
    return blocks + [
        {
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": wire.as_object(call.arguments),
        }
        for call in message.calls
    ]


def reply(document: Json, request: Request) -> Reply:
    reason = document.get("stop_reason")
    if reason == "schema_enforcement_failed":
        raise Failure("route.error-in-reply", "the route could not hold the reply to its schema")
    blocks = wire.objects(wire.expect(document.get("content"), list, "content"), "content")
    defects: list[str] = []
    uses = [block for block in blocks if block.get("type") == "tool_use"]
    calls = wire.tool_calls(
        ((use.get("id"), use.get("name"), _arguments(use, defects)) for use in uses), defects
    )
    message = Message(
        "assistant",
        _joined(blocks, "text"),
        calls=calls,
        reasoning=_joined(blocks, "thinking"),
        wire=[_as_sent_back(block) for block in blocks if not _is_blank(block)],
    )
    if request.prompt.forwarded and reason in _PAUSES:
        reason = "end_turn"
    stop = wire.stop_of(reason, _STOPS, calls)
    if stop == "tool_calls" and not calls:
        defects.append("call: stop_reason announces a call, and the reply holds none")
    return Reply(
        message,
        stop,
        _usage(document.get("usage"), defects),
        model=wire.label(document.get("model")),
        id=wire.label(document.get("id")),
        provider=wire.label(document.get("provider")),
        defects=tuple(defects),
        raw=document,
    )


def _joined(blocks: list[Json], kind: str) -> str:
    """Blocks side by side are one text, split at its citations. Those apart are not."""
    runs = (run for found, run in groupby(blocks, lambda each: each.get("type")) if found == kind)
    texts = ("".join(wire.text(each.get(kind), kind) for each in run) for run in runs)
    return "\n\n".join(filter(None, texts))


def _arguments(use: Json, defects: list[str]) -> str:
    if "partial_json" in use:
        return wire.text(use["partial_json"], "partial_json")
    if not isinstance(value := use.get("input"), dict):
        defects.append(f"call: the input of {use.get('name')} is not an object")
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _as_sent_back(block: Json) -> Json:
    if block.get("type") != "tool_use" or isinstance(block.get("input"), dict):
        return block
    kept = {key: value for key, value in block.items() if key != "partial_json"}
    return kept | {"input": wire.as_object(_arguments(block, []))}


def _usage(usage: Any, defects: list[str]) -> Usage:
    fresh = wire.count(usage, defects, "input_tokens")
    cached = wire.count(usage, defects, "cache_read_input_tokens")
    stored = wire.count(usage, defects, "cache_creation_input_tokens")
    return Usage(
        None if fresh is None else fresh + (cached or 0) + (stored or 0),
        wire.count(usage, defects, "output_tokens"),
        cached,
        stored,
        wire.count(usage, defects, "output_tokens_details", "thinking_tokens"),
    )


class _StreamJoiner:
    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> bool:
        match event.get("type"):
            case "message_start":
                self._message = wire.expect(event.get("message"), dict, "message")
            case "content_block_start":
                index = wire.expect(event.get("index"), int, "index")
                self._blocks[index] = wire.expect(event.get("content_block"), dict, "content_block")
            case "content_block_delta":
                self._add_delta(wire.expect(event.get("index"), int, "index"), event.get("delta"))
            case "message_delta":
                self._message |= wire.expect(event.get("delta"), dict, "delta")
                # Counts are totals so far, and replace the earlier ones.
                before = wire.expect(self._message.get("usage") or {}, dict, "usage")
                counts = wire.given(**wire.expect(event.get("usage") or {}, dict, "usage"))
                self._message["usage"] = before | {"output_tokens": None} | counts
        return event.get("type") == "message_stop"

    def whole(self, done: bool) -> Json | None:
        if not self._message or not (done or self._message.get("stop_reason")):
            return None
        blocks = [wire.flatten(self._blocks[index]) for index in sorted(self._blocks)]
        for block in blocks:
            if (arguments := block.pop("partial_json", None)) is not None:
                block |= _joined_input(wire.text(arguments, "partial_json"))
        return self._message | {"content": blocks}

    def _add_delta(self, index: int, delta: Any) -> None:
        if index not in self._blocks:
            raise wire.malformed(f"the stream adds to block {index}, which it never opened")
        block, kind = self._blocks[index], wire.label(wire.get_path(delta, "type"))
        if key := _PIECES.get(kind or ""):
            wire.grow(block, key, wire.text(delta.get(key), key))
        elif kind == "signature_delta":
            block["signature"] = delta.get("signature")
        elif kind == "citations_delta":
            block["citations"] = wire.objects(block.get("citations"), "citations")
            block["citations"].append(delta.get("citation"))
        elif kind == "compaction_delta":
            block |= {name: value for name, value in delta.items() if name != "type"}


def _joined_input(arguments: str) -> Json:
    """A streamed call's input. Text that is no JSON object is the model's own, and stays text."""
    with contextlib.suppress(ValueError):
        if isinstance(value := wire.parse(arguments.encode() or b"{}"), dict):
            return {"input": value}
    return {"input": None, "partial_json": arguments}
