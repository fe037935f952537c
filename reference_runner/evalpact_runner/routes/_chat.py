"""The tools and replies of Chat Completions, which the embedded engine has too."""

from typing import Any

from evalpact.resources import Json
from evalpact.rig import Failure, Message, Reply, Request, Tool, Usage
from evalpact_runner.routes import _wire as wire
from evalpact_runner.routes._errors import from_body

_STOPS: dict[str, wire.Stop] = {
    "stop": "stop",
    "end_turn": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "stop_sequence": "stop",
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "model_context_window_exceeded": "length",
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
}
_FAILED = {
    "content_filter": "route.content-filter",
    "sensitive": "route.content-filter",
    "error": "route.error-in-reply",
    "abort": "route.error-in-reply",
    "canceled": "route.error-in-reply",
    "network_error": "route.error-in-reply",
    "insufficient_system_resource": "route.error-in-reply",
}
# None of these is OpenAI's own. Each goes back under the name that it came with.
_SENT_BACK = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "thinking_blocks",
    "extra_content",
)


def tool(offered: Tool) -> Json:
    function = {
        "name": offered.name,
        "description": offered.description,
        "parameters": offered.parameters,
    }
    return {"type": "function", "function": function}


def reply(document: Json, request: Request) -> Reply:
    choices = wire.expect(document.get("choices"), list, "choices")
    choice = wire.expect(choices[0] if choices else None, dict, "choices[0]")
    reason = wire.label(choice.get("finish_reason"))
    if choice.get("error"):
        raise from_body(choice)
    if reason in _FAILED:
        raise Failure(_FAILED[reason], f"the reply ended with finish_reason {reason}")
    said = wire.expect(choice.get("message"), dict, "message")
    defects: list[str] = []
    message = _assistant(said, defects)
    stop = wire.stop_of(reason, _STOPS, message.calls)
    if stop == "tool_calls" and not message.calls:
        defects.append("call: finish_reason announces a call, and the reply holds none")
    elif reason == "stop" and message.calls and not _is_forced(request):
        defects.append("stop: a reply with calls is labelled stop")
    return Reply(
        message,
        "refusal" if said.get("refusal") else stop,
        _usage(document.get("usage") or choice.get("usage"), defects),
        model=wire.label(document.get("model")),
        id=wire.label(document.get("id")),
        provider=wire.label(document.get("provider")),
        defects=tuple(defects),
        raw=document,
    )


def _is_forced(request: Request) -> bool:
    return bool(request.force_tool) or "tool_choice" in request.model.extra


def _assistant(said: Json, defects: list[str]) -> Message:
    content = said.get("content")
    kept = {name: said[name] for name in _SENT_BACK if said.get(name) is not None}
    if isinstance(content, list):
        # Mistral's reasoning models answer in parts, and want them back.
        kept["content"] = parts = wire.objects(content, "content")
        content = "".join(wire.text(part.get("text"), "content[].text") for part in parts)
    found = wire.objects(said.get("tool_calls"), "tool_calls")
    calls = wire.tool_calls(map(_call_fields, found), defects)
    signed = [wire.given(extra_content=call.get("extra_content")) for call in found]
    return Message(
        "assistant",
        wire.text(content, "content") or wire.text(said.get("refusal"), "refusal"),
        calls=calls,
        reasoning=wire.label(kept.get("reasoning_content") or kept.get("reasoning")) or "",
        wire={"message": kept, "calls": signed} if kept or any(signed) else None,
    )


def _call_fields(call: Json) -> tuple[Any, Any, Any]:
    function = call.get("function")
    return call.get("id"), wire.dig(function, "name"), wire.dig(function, "arguments")


def _usage(usage: Any, defects: list[str]) -> Usage:
    read = wire.count(usage, defects, "prompt_tokens")
    written = wire.count(usage, defects, "completion_tokens")
    thought = wire.count(usage, defects, "completion_tokens_details", "reasoning_tokens")
    total = wire.count(usage, defects, "total_tokens")
    if total and read is not None and written is not None and total != read + written:
        if thought and total == read + written + thought:
            defects.append("usage: completion_tokens leaves reasoning out, so it was added")
            written += thought
        else:
            defects.append("usage: total_tokens is not the sum of input and output")
    cached = wire.count(usage, defects, "prompt_tokens_details", "cached_tokens")
    stored = wire.count(usage, defects, "prompt_tokens_details", "cache_write_tokens")
    return Usage(read, written, cached, stored, thought)
