"""The tools and replies of Chat Completions, which the embedded engine has too."""

from typing import Any

from evalpact.resources import Json
from evalpact.rig import Failure, Message, Reply, Request, Tool
from evalpact_runner.routes import wire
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
_FILTERS = (
    *("content_filter", "content_filtered", "sensitive", "guardrail_intervened", "error_toxic"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety"),
)
_ERRORS = (
    *("error", "abort", "canceled", "network_error", "insufficient_system_resource"),
    "malformed_response",
)
_BAD_CALLS = ("function_call_filter", "malformed_function_call", "unexpected_tool_call")
_FAILED = (
    dict.fromkeys(_FILTERS, "route.content-filter")
    | dict.fromkeys(_ERRORS, "route.error-in-reply")
    | dict.fromkeys(_BAD_CALLS, "tool.unreadable-call")
)
_NATIVE = frozenset({"native_finish_reason", "provider_specific_fields"})
# None of these is OpenAI's own. Each goes back under the name that it came with.
_SENT_BACK = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "thinking_blocks",
    "extra_content",
)

_ONLY_TEXT = frozenset({"role", "content"})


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
    reason = _finish_reason(choice)
    # Gemini leaves the message out when thinking took the whole cap.
    held = choice.get("message", {} if _STOPS.get(reason) == "length" else None)
    said = wire.expect(held, dict, "message")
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
        wire.usage_of(
            document.get("usage") or choice.get("usage"), defects, "prompt", "completion"
        ),
        model=wire.label(document.get("model")),
        id=wire.label(document.get("id")),
        provider=wire.label(document.get("provider")),
        defects=tuple(defects),
        raw=document,
        logprobs=_first_token(choice, request) if request.logprobs else {},
    )


def _finish_reason(choice: Json) -> str:
    """Raises the fault that it names, if any. Gemini adds a detail after a colon."""
    if choice.get("error"):
        raise from_body(choice)
    if (plain := choice.get("finish_reason")) in ("stop", "tool_calls") and _NATIVE.isdisjoint(
        choice
    ):
        return str(plain)
    # OpenRouter and LiteLLM keep the provider's own reason, which they may have turned to `stop`.
    holders = (choice, choice.get("provider_specific_fields"))
    natives = (wire.get_path(each, "native_finish_reason") for each in holders)
    for given in filter(None, map(wire.label, (*natives, choice.get("finish_reason")))):
        if code := _FAILED.get(given.partition(":")[0].lower()):
            raise Failure(code, f"the reply ended with finish_reason {given}")
    return (wire.label(choice.get("finish_reason")) or "").partition(":")[0].lower()


def _is_forced(request: Request) -> bool:
    required = wire.controls_of(request).calls == "required"
    return required or bool(request.force_tool) or "tool_choice" in request.model.extra


def _assistant(said: Json, defects: list[str]) -> Message:
    content = said.get("content")
    if isinstance(content, str) and _ONLY_TEXT.issuperset(said):
        return Message("assistant", content)
    kept = {name: said[name] for name in _SENT_BACK if said.get(name) is not None}
    if isinstance(content, list):
        # Mistral's reasoning models answer in parts, and want them back.
        kept["content"] = parts = wire.objects(content, "content")
        content = "".join(wire.text(part.get("text"), "content[].text") for part in parts)
    found = wire.objects(said.get("tool_calls"), "tool_calls")
    if not found and isinstance(said.get("function_call"), dict):  # The API's older form.
        found = [{"id": "function_call", "function": said["function_call"]}]
    calls = wire.tool_calls(map(_call_fields, found), defects)
    extras = [call.get("extra_content") for call in found]
    signed = [{} if each is None else {"extra_content": each} for each in extras]
    return Message(
        "assistant",
        wire.text(content, "content") or wire.text(said.get("refusal"), "refusal"),
        calls=calls,
        reasoning=wire.label(kept.get("reasoning_content") or kept.get("reasoning")) or "",
        wire={"message": kept, "calls": signed} if kept or any(signed) else None,
    )


def _call_fields(call: Json) -> tuple[Any, Any, Any]:
    if call.get("type") == "custom" and isinstance(custom := call.get("custom"), dict):
        return call.get("id"), custom.get("name"), wire.free_text_arguments(custom.get("input"))
    function = call.get("function")
    if not isinstance(function, dict):
        return call.get("id"), None, None
    return call.get("id"), function.get("name"), function.get("arguments")


def _first_token(choice: Json, request: Request) -> dict[str, float]:
    """Log-probabilities are an extra, so odd ones are left out and fail no reply."""
    match choice.get("logprobs"):
        case {"content": [{"top_logprobs": list(likeliest)}, *_]}:
            # Two tokens can have one text. The list is sorted, so the likelier is kept.
            return {
                each["token"]: each["logprob"]
                for each in reversed(likeliest[: request.logprobs])
                if isinstance(each, dict)
                and isinstance(each.get("token"), str)
                and isinstance(each.get("logprob"), int | float)
            }
    return {}
