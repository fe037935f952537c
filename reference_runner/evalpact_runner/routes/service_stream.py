"""A service's streamed reply, as server-sent events or lines of JSON, and the answer in it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import orjson
from attrs import frozen

from evalpact.rig import Failure
from evalpact_runner.routes._service_json import WHOLE, at

Joining = Literal["join", "last"]
STREAM_TYPES = ("text/event-stream", "application/x-ndjson", "application/jsonl")
_LINE_END = re.compile(r"\r\n|\r|\n")
_FIELD = re.compile(r"\s*(?:data|event|id|retry)?:")


@frozen
class StreamEvent:
    name: str
    """The event's name, or else the `type` or `event` in its JSON. Empty if it has none."""
    text: str
    value: Any
    """Its JSON, or None if it is other text."""


def events_in(stream: str) -> list[StreamEvent]:
    """Each event that has data. Raises Failure if one reports an error."""
    lines = _LINE_END.split(stream)
    if _FIELD.match(stream):
        events = list(_server_sent(lines))
    else:
        events = [_event("", line) for line in lines if line.strip()]
        if broken := [each.text for each in events if each.value is None]:
            raise Failure("route.malformed-reply", f"a line of the stream is not JSON: {broken[0]}")
    for each in events:
        error = at(each.value, "error")
        if each.name == "error" or (error and isinstance(error, str | dict)):
            raise Failure("route.error-in-reply", f"the stream reports an error: {each.text}")
    return events


def _server_sent(lines: list[str]) -> Iterator[StreamEvent]:
    name, data = "", list[str]()
    for line in (*lines, ""):
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if data and data != ["[DONE]"]:
                yield _event(name, "\n".join(data))
            name, data = "", []


def _event(name: str, text: str) -> StreamEvent:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return StreamEvent(name, text, None)
    own = at(value, "type") or at(value, "event")
    return StreamEvent(name or (own if isinstance(own, str) else ""), text, value)


def streamed_answer(
    events: Sequence[StreamEvent], path: str, joining: Joining, name: str | None
) -> str:
    """What the events of that name hold at `path`: all of it in order, or the last alone."""
    chosen = [each for each in events if name in (None, each.name)]
    if path == WHOLE:
        are_quoted = all(isinstance(each.value, str) for each in chosen)
        pieces = [each.value if are_quoted else each.text for each in chosen]
    else:
        pieces = [piece for each in chosen if (piece := at(each.value, path)) is not None]
    if not pieces:
        shown = " ".join(each.text for each in events[:5]) or "it is empty"
        named = f" named {name!r}" if name else ""
        detail = f"no event{named} has anything at scaffold.answer = {path!r}: {shown}"
        raise Failure("route.malformed-reply", detail)
    texts = [each if isinstance(each, str) else orjson.dumps(each).decode() for each in pieces]
    return "".join(texts) if joining == "join" else next(filter(None, reversed(texts)), "")
