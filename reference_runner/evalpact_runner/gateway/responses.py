"""OpenAI's Responses API, from the server's side."""

from collections.abc import Iterator

from attrs import evolve

from evalpact.resources import Json
from evalpact.rig import Image, Message, Prompt, Reply, ToolCall
from evalpact_runner.gateway import asked
from evalpact_runner.gateway.asked import Dialect, Held, Lost, NotCarried, string
from evalpact_runner.routes.openai_responses import call_in

_FIELDS = (
    *("input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text"),
    *("previous_response_id", "include"),
)
_TEXTS = ("input_text", "output_text")
_EMPTY: dict[object, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


def read(body: Json, lost: Lost) -> Prompt:
    form = (body.get("text") or {}).get("format") or {}
    messages = [Message("system", string(body["instructions"]))] if body.get("instructions") else []
    given = list(body.get("tools") or ())
    for item in body["input"]:
        if item.get("type") in ("additional_tools", "tool_search_output"):
            given += item.get("tools") or ()
        _add(messages, item, lost)
    tools = asked.functions_in(given, lost)
    controls = asked.openai_controls(body, tools, form, lost)
    schema = form["schema"] if form.get("type") == "json_schema" else None
    offered = (*map(asked.tool_of, tools), *asked.other_tools(given))
    return asked.prompt_of(messages, offered, schema, controls)


def expand(body: Json, held: Held) -> Json:
    given, last = body.get("input") or [], body.get("previous_response_id")
    items = list(asked.recalled(last, held)["input"]) if last else []
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
        is_named = item.get("type") == "item_reference"
        items.append(asked.recalled(item["id"], held) if is_named else item)
    return body | {"input": items}


def hold(body: Json, reply: Json) -> Held:
    items = {item["id"]: item for item in reply["output"] if "id" in item}
    return items | {reply["id"]: {"input": body["input"] + reply["output"]}}


def _add(messages: list[Message], item: Json, lost: Lost) -> None:
    kind = item.get("type") or "message"
    if kind == "message":
        role, content = asked.role_of(item, lost), item["content"]
        if isinstance(content, str):
            messages.append(Message(role, content))
        else:
            messages.append(asked.message_of(role, (_part(part, lost) for part in content)))
    elif kind in ("function_call_output", "custom_tool_call_output"):
        parts = (_part(part, lost) for part in asked.parts_of(item["output"], "input_text"))
        messages.append(asked.message_of("tool", parts, call_id=string(item["call_id"])))
    elif call := call_in(item):
        # A reply's text and its calls are one message in the other APIs.
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        calls = (*messages[-1].calls, ToolCall(*map(string, call)))
        messages[-1] = evolve(messages[-1], calls=calls)
    if kind not in ("message", "function_call", "function_call_output"):
        lost.append(NotCarried(f"an input item of the type {kind!r}"))


def _part(part: Json, lost: Lost) -> str | Image | None:
    if part["type"] in _TEXTS:
        return string(part["text"])
    if part["type"] == "input_image":
        return asked.image_at(part.get("image_url") or "", lost)
    asked.unknown_part(part, lost)
    return None


def write(reply: Reply, body: Json, model: str, number: int) -> Json:
    said, usage = reply.message, reply.usage
    output: list[Json] = []
    if said.text or not said.calls:
        part = {"type": "output_text", "text": said.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        output.append(message | {"content": [part]})
    for place, call in enumerate(said.calls):
        item = {"type": "function_call", "id": f"fc_{number}_{place}", "call_id": call.id}
        output.append(item | {"name": call.name, "arguments": call.arguments})
    whole: Json = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
        "text": body.get("text") or {"format": {"type": "text"}},
    }
    if usage.input_tokens is not None and usage.output_tokens is not None:
        whole["usage"] = {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.cached_tokens or 0,
                "cache_write_tokens": usage.cache_write_tokens or 0,
            },
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
            "total_tokens": usage.input_tokens + usage.output_tokens,
        }
    return whole


def stream(whole: Json, body: Json) -> Iterator[Json]:
    for number, (kind, fields) in enumerate(_events(whole)):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _events(whole: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = {"response": whole | {"status": "in_progress", "output": [], "usage": None}}
    yield from (("created", begun), ("in_progress", begun))
    for place, item in enumerate(whole["output"]):
        empty = _EMPTY.get(item.get("type"), {})
        opened = item | empty | {"status": "in_progress"} if empty else item
        yield "output_item.added", {"output_index": place, "item": opened}
        at = {"item_id": item.get("id"), "output_index": place}
        if "content" in empty:
            for index, part in enumerate(item.get("content") or ()):
                yield from _part_events(part, at | {"content_index": index})
        elif "arguments" in empty:
            yield "function_call_arguments.delta", at | {"delta": item.get("arguments")}
            done = {"name": item.get("name"), "arguments": item.get("arguments")}
            yield "function_call_arguments.done", at | done
        yield "output_item.done", {"output_index": place, "item": item}
    yield "incomplete" if whole.get("status") == "incomplete" else "completed", {"response": whole}


def _part_events(part: Json, at: Json) -> Iterator[tuple[str, Json]]:
    yield "content_part.added", at | {"part": part | {"text": ""} if "text" in part else part}
    if "text" in part:
        yield "output_text.delta", at | {"delta": part["text"], "logprobs": []}
        yield "output_text.done", at | {"text": part["text"], "logprobs": []}
    yield "content_part.done", at | {"part": part}


DIALECT = Dialect(
    "openai-responses", "responses", read, _FIELDS, write, stream, asked.openai_error, expand, hold
)
