"""OpenAI's Responses API, used without state on the server."""

from collections.abc import Iterator
from typing import Any

from evalpact.contract.types import Contract, Endpoint
from evalpact.resources import Json
from evalpact.rig import Failure, Message, Reply, Request
from evalpact_runner.routes import wire
from evalpact_runner.routes._errors import from_body
from evalpact_runner.routes._http import HttpRoute
from evalpact_runner.routes._schemas import openai_format

_STOPS: dict[str, wire.Stop] = {
    "completed": "stop",
    "max_output_tokens": "length",
    "max_messages": "length",
    "reasoning_deadline_exceeded": "length",
}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def build(endpoint: Endpoint, contract: Contract) -> HttpRoute:
    api = wire.Api(path="responses", body=body, reply=reply, joiner=_StreamJoiner)
    return HttpRoute(api, endpoint, contract)


def body(request: Request, endpoint: Endpoint) -> Json:
    model, prompt = request.model, request.prompt
    messages, instructions = prompt.messages, None
    if messages and messages[0].role == "system" and not messages[0].images:
        # llama.cpp hands this field to a template as a string, and any message as a list of parts.
        messages, instructions = messages[1:], messages[0].text
    written: Json = {
        "model": model.id,
        "input": [item for message in messages for item in _items(message)],
        **wire.given(max_output_tokens=model.max_output_tokens or None),
        "store": False,
    } | wire.given(instructions=instructions, temperature=model.temperature, top_p=model.top_p)
    if model.reasoning_effort:
        written["reasoning"] = {"effort": model.reasoning_effort}
    if prompt.tools:
        written["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,
            }
            for tool in prompt.tools
        ]
    if request.force_tool:
        written["tool_choice"] = {"type": "function", "name": request.force_tool}
    if prompt.schema is not None:
        written["text"] = {"format": {"type": "json_schema"} | openai_format(prompt.schema)}
    if controls := prompt.controls:
        wire.steer_openai(written, controls, written.get("tools", []))
        if controls.json_object:
            written["text"] = {"format": {"type": "json_object"}}
        elif "text" in written:
            written["text"]["format"] |= controls.schema_label
    if request.stream:
        written["stream"] = True
    return wire.with_extra(written, model.extra)


def _items(message: Message) -> Iterator[Json]:
    if message.wire:
        for item in message.wire:
            given = item.get("arguments") if item.get("type") == "function_call" else None
            yield (
                item | {"arguments": wire.as_object_text(given)} if isinstance(given, str) else item
            )
        return
    if message.role == "tool":
        output = _content(message)
        yield {"type": "function_call_output", "call_id": message.call_id, "output": output}
        return
    if message.reasoning:
        thought = [{"type": "reasoning_text", "text": message.reasoning}]
        yield {"type": "reasoning", "id": "rs_given", "summary": [], "content": thought}
    if message.text or message.images or not message.calls:
        yield {"type": "message", "role": message.role, "content": _content(message)}
    for call in message.calls:
        yield {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": wire.as_object_text(call.arguments),
        }


def _content(message: Message) -> str | list[Json]:
    if not message.images:
        return message.text
    return [
        {"type": "input_text", "text": part}
        if isinstance(part, str)
        else {"type": "input_image", "image_url": wire.data_url(part), "detail": "auto"}
        for part in message.parts()
    ]


def reply(document: Json, request: Request) -> Reply:
    status = document.get("status")
    reason = wire.get_path(document, "incomplete_details", "reason") or status
    if document.get("error"):
        raise from_body(document)
    if status in ("failed", "cancelled", "queued", "in_progress"):
        raise Failure("route.error-in-reply", f"the response came back with status {status}")
    if reason == "content_filter":
        raise Failure("route.content-filter", "a content filter stopped the response")
    items = wire.objects(wire.expect(document.get("output"), list, "output"), "output")
    parts = _parts(items, "message", "content")
    thoughts = _parts(items, "reasoning", "content") or _parts(items, "reasoning", "summary")
    refusal = _joined(parts, "refusal")
    defects: list[str] = []
    calls = wire.tool_calls(filter(None, map(call_in, items)), defects)
    usage = wire.usage_of(document.get("usage"), defects, "input", "output")
    at_cap = 0 < request.model.max_output_tokens == usage.output_tokens
    if at_cap and status == "completed" and "incomplete_details" not in document:
        # llama.cpp calls every response completed.
        defects.append("stop: the response is called completed, but it ends at the cap")
        reason = "max_output_tokens"
    text = _answer(items) or refusal
    return Reply(
        Message("assistant", text, calls=calls, reasoning=_joined(thoughts, "text"), wire=items),
        "refusal" if refusal else wire.stop_of(reason, _STOPS, calls),
        usage,
        model=wire.label(document.get("model")),
        id=wire.label(document.get("id")),
        provider=wire.label(document.get("provider")),
        defects=tuple(defects),
        raw=document,
    )


def call_in(item: Json) -> tuple[Any, Any, Any] | None:
    """The id, name and arguments of an item that asks the client to run a tool."""
    match item.get("type"):
        case "function_call":
            return item.get("call_id"), item.get("name"), item.get("arguments")
        case "custom_tool_call":
            arguments = wire.free_text_arguments(item.get("input"))
            return item.get("call_id"), item.get("name"), arguments
    return None


def _answer(items: list[Json]) -> str:
    """Commentary is what the model said on the way, and counts only if it said nothing else."""
    said = [
        (item.get("phase"), text)
        for item in items
        if (text := _joined(_parts([item], "message", "content"), "text"))
    ]
    final = [text for phase, text in said if phase != "commentary"]
    return "\n\n".join(final or (text for _, text in said))


def _parts(items: list[Json], kind: str, key: str) -> list[Json]:
    chosen = (item for item in items if item.get("type") == kind)
    return [part for item in chosen for part in wire.objects(item.get(key), f"{kind}.{key}")]


def _joined(parts: list[Json], key: str) -> str:
    return "".join(wire.text(part.get(key), key) for part in parts)


class _StreamJoiner:
    """Each item comes whole when it is done, and again in the last event, so no delta is read."""

    def __init__(self) -> None:
        self._done: list[Json] = []
        self._response: Json | None = None

    def add(self, event: Json) -> bool:
        if event.get("type") == "response.output_item.done":
            self._done.append(wire.expect(event.get("item"), dict, "item"))
        elif event.get("type") in _LAST_EVENTS:
            status = event["type"].removeprefix("response.")
            self._response = {"status": status} | wire.expect(
                event.get("response"), dict, "response"
            )
        return self._response is not None

    def whole(self, done: bool) -> Json | None:
        if self._response is None:
            return None
        return self._response | {"output": self._response.get("output") or self._done}
