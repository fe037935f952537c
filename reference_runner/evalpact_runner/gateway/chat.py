"""OpenAI's Chat Completions API, from the server's side."""

from collections.abc import Iterator

from evalpact.resources import Json
from evalpact.rig import Image, Message, Prompt, Reply, ToolCall
from evalpact_runner.gateway import asked
from evalpact_runner.gateway.asked import Dialect, Lost, NotCarried, string
from evalpact_runner.routes.wire import free_text_arguments

_FIELDS = ("messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stop")


def read(body: Json, lost: Lost) -> Prompt:
    tools = [tool["function"] for tool in asked.functions_in(body.get("tools"), lost)]
    form = body.get("response_format") or {}
    form = form | (form.get("json_schema") or {})
    controls = asked.openai_controls(body, tools, form, lost)
    schema = form["schema"] if form.get("type") == "json_schema" else None
    messages = [_message(each, lost) for each in body["messages"]]
    offered = (*map(asked.tool_of, tools), *asked.other_tools(body.get("tools")))
    return asked.prompt_of(messages, offered, schema, controls)


def _message(given: Json, lost: Lost) -> Message:
    role, content = asked.role_of(given, lost), given.get("content")
    made = given.get("tool_calls")
    if isinstance(content, str) and not made and role != "tool":
        return asked.plain_message(role, content)
    calls = tuple([_call(call, lost) for call in made]) if made else ()
    call_id = string(given["tool_call_id"]) if role == "tool" else None
    if isinstance(content, str):
        return Message(role, content, (), calls, call_id)
    parts = (_part(part, lost) for part in content or ())
    return asked.message_of(role, parts, calls=calls, call_id=call_id)


def _part(part: Json, lost: Lost) -> str | Image | None:
    if part["type"] == "text":
        return string(part["text"])
    if part["type"] == "image_url":
        return asked.image_at(part["image_url"]["url"], lost)
    asked.unknown_part(part, lost)
    return None


def _call(call: Json, lost: Lost) -> ToolCall:
    if custom := call.get("custom"):
        lost.append(NotCarried("a call to a custom tool"))
        arguments = free_text_arguments(custom["input"])
        return ToolCall(string(call["id"]), string(custom["name"]), arguments)
    function = call["function"]
    return ToolCall(string(call["id"]), string(function["name"]), string(function["arguments"]))


def write(reply: Reply, body: Json, model: str, number: int) -> Json:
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


def stream(whole: Json, body: Json) -> Iterator[Json]:
    head = whole | {"object": "chat.completion.chunk", "usage": None}
    for index, choice in enumerate(whole["choices"]):
        delta = dict(choice.get("message") or {})
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(calls)]
        rest = {name: value for name, value in choice.items() if name != "message"}
        yield head | {"choices": [rest | {"index": index, "delta": delta, "finish_reason": None}]}
        last = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
        yield head | {"choices": [last]}
    options = body.get("stream_options")
    if isinstance(options, dict) and options.get("include_usage") and "usage" in whole:
        yield head | {"choices": [], "usage": whole["usage"]}


DIALECT = Dialect(
    "openai-chat",
    "chat/completions",
    read,
    _FIELDS,
    write,
    stream,
    asked.openai_error,
    names_events=False,
)
