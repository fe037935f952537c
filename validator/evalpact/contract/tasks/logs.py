"""A logged conversation in the shape of any of the three APIs, and the reply that ends it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from attrs import evolve, frozen

from evalpact.contract.limits import too_deep
from evalpact.contract.tasks import chat
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted
from evalpact.resources import Json

NO_RESULT = "(the log holds no result)"
_ITEMS = ("function_call", "function_call_output", "reasoning")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_OPENS_A_LOG = re.compile(r"""\s*\[\s*\{\s*["']role["']\s*:\s*["'](system|user|assistant)["']""")


@frozen
class LoggedCall:
    step: int
    tool: str
    arguments: Json | None
    """None if they are not a JSON object."""
    result: str = NO_RESULT
    is_error: bool = False


@frozen
class LoggedReply:
    text: str = ""
    calls: tuple[LoggedCall, ...] = ()
    system: str = ""
    """The log's system messages. They are the logged system's own, and no part of the task."""

    @property
    def is_blank(self) -> bool:
        return not (self.text or self.calls)


def messages_in(value: Any) -> list[Json] | None:
    """The messages of a log, in OpenAI's chat format. None if the value is no log."""
    match value:
        case str() if _OPENS_A_LOG.match(value):
            fix = "write it as JSON; a spreadsheet cuts a long cell short, and JSONL does not"
            raise Unreadable("syntax", "the cell starts as a conversation, but is not one", fix)
        case (
            {"messages": list(items)} | {"object": "response", "output": list(items)} | list(items)
        ):
            pass
        case {"choices": [{"message": dict(item)}, *_]} | dict(item):
            items = [item]
        case _:
            return None
    if not any(map(_is_item, items)):
        return None
    try:
        return _merged([message for item in items for message in _as_chat(item)])
    except chat.BadChat as fault:
        raise Unreadable("bad-value", fault.message, fault.fix) from None


def before_reply(messages: list[Json]) -> list[Json]:
    """The task in a log: all up to the user's last message, without the system's own messages."""
    return [each for each in messages[: _reply_start(messages)] if each["role"] != "system"]


def reply_in(messages: list[Json]) -> LoggedReply:
    """What follows the user's last message: the calls with their results, and the closing text."""
    calls: list[LoggedCall] = []
    waiting: list[tuple[Any, int]] = []
    texts, step = list[str](), 0
    try:
        for message in messages[_reply_start(messages) :]:
            text = chat.content_of(message, ())
            if message["role"] == "tool":
                place = _answered(waiting, message.get("tool_call_id"))
                failed = bool(message.get("is_error"))
                calls[place], texts = evolve(calls[place], result=text, is_error=failed), []
            elif message["role"] == "assistant":
                step += 1
                texts.append(text or message.get("refusal") or "")
                for name, function in chat.calls_of(message, ()):
                    waiting.append((name, len(calls)))
                    calls.append(LoggedCall(step, function["name"], _arguments(function)))
        system = [chat.content_of(each, ()) for each in messages if each["role"] == "system"]
    except chat.BadChat as fault:
        raise Unreadable("bad-value", fault.message, fault.fix) from None
    return LoggedReply("\n\n".join(filter(None, texts)).strip(), tuple(calls), "\n\n".join(system))


def _reply_start(messages: list[Json]) -> int:
    return max((n for n, each in enumerate(messages, 1) if each["role"] == "user"), default=0)


def _answered(waiting: list[tuple[Any, int]], wanted: Any) -> int:
    for index, (name, place) in enumerate(waiting):
        if None in (wanted, name) or wanted == name:
            del waiting[index]
            return place
    fix = "give it the id of a call that comes before it"
    raise Unreadable("bad-value", f"the tool's result {quoted(wanted)} answers no call", fix)


def _arguments(function: Json) -> Json | None:
    with suppress(ValueError, RecursionError):
        arguments = json.loads(function["arguments"])
        if isinstance(arguments, dict) and not too_deep(arguments):
            return arguments
    return None


def _is_item(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    says = not item.keys().isdisjoint(("content", "tool_calls", "function_call"))
    return item.get("type") in _ITEMS or (says and item.get("role") in tuple(chat.ROLES))


def _as_chat(item: Any) -> Iterator[Json]:
    """One item of a log as chat messages. Reasoning is left out, as it is of a live reply."""
    match item:
        case {"type": "reasoning"}:
            pass
        case {"type": "function_call"}:
            yield {"role": "assistant", "tool_calls": [_call(item, "call_id", "arguments")]}
        case {"type": "function_call_output"}:
            yield _result(item, "call_id", "output")
        case {"content": list(parts)} if item.get("role") in ("user", "assistant"):
            yield from _from_parts(item, parts)
        case _:
            role = chat.role_of(item, ())
            yield item | {"role": role}


def _from_parts(item: Json, parts: list[Any]) -> Iterator[Json]:
    calls, rest = [], []
    for part in parts:
        match part:
            case {"type": "tool_use"}:
                calls.append(_call(part, "id", "input"))
            case {"type": "tool_result"}:
                yield _result(part, "tool_use_id", "content")
            case {"type": "refusal", "refusal": text}:
                rest.append({"type": "text", "text": text})
            case {"type": kind} if kind in _THOUGHTS:
                pass
            case _:
                rest.append(part)
    if calls:
        yield item | {"content": rest, "tool_calls": calls}
    elif rest or item["role"] == "assistant":
        yield item | {"content": rest}


def _call(item: Json, id_key: str, arguments_key: str) -> Json:
    function = {"name": item.get("name"), "arguments": item.get(arguments_key)}
    return {"id": item.get(id_key), "function": function}


def _result(item: Json, id_key: str, content_key: str) -> Json:
    message = {"role": "tool", "tool_call_id": item.get(id_key), "content": item.get(content_key)}
    return message | {"is_error": bool(item.get("is_error"))}


def _merged(messages: list[Json]) -> list[Json]:
    """Join the calls that the Responses API lists one by one to the message before them."""
    merged: list[Json] = []
    for message in messages:
        last = merged[-1] if merged else {}
        earlier = last.get("tool_calls") or []
        only_calls = message.keys() == {"role", "tool_calls"}
        lists = isinstance(earlier, list) and isinstance(message.get("tool_calls"), list)
        if only_calls and lists and last.get("role") == "assistant":
            merged[-1] = last | {"tool_calls": earlier + message["tool_calls"]}
        else:
            merged.append(message)
    return merged
