"""What the APIs have in common: the shape of one, and the reading and writing of its JSON."""

import base64
import io
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, Protocol, TypeVar

import orjson
from attrs import frozen

from evalpact.contract.limits import too_deep
from evalpact.contract.types import Endpoint
from evalpact.resources import Json
from evalpact.rig import Controls, Failure, Image, Reply, Request, ToolCall, Usage

T = TypeVar("T")
Stop = Literal["stop", "length", "tool_calls", "refusal", "unknown"]

DEEPEST = 100
_AUTO = Controls()
UNSTREAMED = "stream: the reply came unstreamed"


class StreamJoiner(Protocol):
    """Joins the events of one stream into the shape of an unstreamed reply. It holds only JSON."""

    def add(self, event: Json) -> bool:
        """Take an event in. Return whether it was the last."""

    def whole(self, done: bool) -> Json | None:
        """The reply, or None if it was cut. `done`: the stream marked its own end."""


@frozen(kw_only=True)
class Api:
    path: str
    body: Callable[[Request, Endpoint], Json]
    reply: Callable[[Json, Request], Reply]
    joiner: Callable[[], StreamJoiner]
    headers: Mapping[str, str] = {}
    key_headers: Mapping[str, str] = {"Authorization": "Bearer "}
    """Each header that carries the key, with what stands before it."""
    has_seed: bool = False
    root: str = ""
    """How the path of the base ends, for an API whose own clients leave that out."""


def malformed(detail: str) -> Failure:
    return Failure("route.malformed-reply", detail)


def parse(data: bytes) -> Any:
    """Read JSON that is shallow enough to be walked and written again. Raises ValueError."""
    document = orjson.loads(data)
    if data.count(b"[") + data.count(b"{") > DEEPEST and too_deep(document, DEEPEST):
        raise ValueError(f"it nests more than {DEEPEST} deep")
    return document


def expect(value: Any, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        found = "missing" if value is None else f"of type {type(value).__name__}"
        raise malformed(f"`{name}` is {found}, where the API has a {kind.__name__}")
    return value


def objects(value: Any, name: str) -> list[Json]:
    """An array of objects that may be left out."""
    if value is None:
        return []
    return [expect(each, dict, f"{name}[]") for each in expect(value, list, name)]


def text(value: Any, name: str) -> str:
    """A string that may be left out."""
    return "" if value is None else expect(value, str, name)


def label(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def get_path(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def count(usage: Any, defects: list[str], *path: str) -> int | None:
    value = usage
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    if value is None or (type(value) is int and value >= 0):
        return value
    if type(value) is float and value.is_integer() and 0 <= value < 2**53:
        return int(value)
    defects.append(f"usage: {'.'.join(path)} is not a count")
    return None


def usage_of(usage: Any, defects: list[str], read: str, written: str) -> Usage:
    """From either of OpenAI's APIs, which differ in their words for tokens read and written."""
    if not isinstance(usage, dict):
        return Usage()
    given, made = (
        count(usage, defects, f"{read}_tokens"),
        count(usage, defects, f"{written}_tokens"),
    )
    cached = stored = thought = None
    if (details := f"{read}_tokens_details") in usage:
        cached = count(usage, defects, details, "cached_tokens")
        stored = count(usage, defects, details, "cache_write_tokens")
    # LiteLLM reports Anthropic's cache under these names.
    if cached is None and "cache_read_input_tokens" in usage:
        cached = count(usage, defects, "cache_read_input_tokens")
    if stored is None and "cache_creation_input_tokens" in usage:
        stored = count(usage, defects, "cache_creation_input_tokens")
    if stored is None and details in usage:
        stored = count(usage, defects, details, "cache_creation_tokens")
    if (details := f"{written}_tokens_details") in usage:
        thought = count(usage, defects, details, "reasoning_tokens")
    total = count(usage, defects, "total_tokens")
    if total and given is not None and (more := total - given - (made or 0)):
        if more < 0 or not given:
            defects.append("usage: total_tokens is not the sum of input and output")
        elif more == (cached or 0) + (stored or 0) != thought:
            defects.append(f"usage: {read}_tokens leaves the cache out, so it was added")
            given += more
        else:
            defects.append(f"usage: {written}_tokens leaves reasoning out, so it was added")
            made, thought = (made or 0) + more, thought or more
    if given is not None and stored and (cached or 0) <= given < (cached or 0) + stored:
        defects.append(f"usage: {read}_tokens leaves the cache writes out, so they were added")
        given += stored
    return Usage(given, made, cached, stored, thought)


def as_object(arguments: str) -> Json:
    """Servers reject a history with other arguments than an object, so those go inside one."""
    with suppress(ValueError):
        if isinstance(value := parse(arguments.strip().encode() or b"{}"), dict):
            return value
    return {"INVALID_JSON": arguments}


@lru_cache(maxsize=4096)  # Each request holds all the calls before it.
def as_object_text(arguments: str) -> str:
    value = as_object(arguments)
    changed = not value or value.get("INVALID_JSON") is arguments
    return orjson.dumps(value).decode() if changed else arguments


def tool_calls(found: Iterable[tuple[Any, Any, Any]], defects: list[str]) -> tuple[ToolCall, ...]:
    """Calls from each id, name and arguments, with a defect for all that is out of shape."""
    calls, seen = [], set()
    for number, (given, name, arguments) in enumerate(found, 1):
        if not label(given):
            defects.append(f"call: number {number} has no string as its id")
        elif given in seen:
            defects.append(f"call: number {number} repeats the id of an earlier one")
        if not label(name):
            defects.append(f"call: number {number} has no name")
        if not isinstance(arguments, str):
            defects.append(f"call: the arguments of number {number} are not a string")
            arguments = "" if arguments is None else orjson.dumps(arguments).decode()
        call = ToolCall("" if given is None else str(given), label(name) or "", arguments)
        seen.add(call.id)
        calls.append(call)
    return tuple(calls)


def free_text_arguments(text: Any) -> str:
    """The arguments of a call to a custom tool, which takes text and not JSON."""
    return orjson.dumps({"input": text}).decode()


def stop_of(reason: Any, known: Mapping[str, Stop], calls: tuple[ToolCall, ...]) -> Stop:
    stop = known.get(label(reason) or "", "unknown")
    # OpenAI itself says `stop` after a forced call, so calls count for more than the label.
    return "tool_calls" if calls and stop == "stop" else stop


def grow(target: Json, key: str, piece: str) -> None:
    """Append to streamed text in linear time. `flatten` makes a string of it again."""
    held = target.get(key)
    if not isinstance(held, io.StringIO):
        piece = (label(held) or "") + piece
        held = target[key] = io.StringIO()
    held.write(piece)


def has_text(held: Any) -> bool:
    return bool(held.tell() if isinstance(held, io.StringIO) else label(held))


def flatten(joined: Json) -> Json:
    whole: Json = orjson.loads(orjson.dumps(joined, default=io.StringIO.getvalue))
    return whole


def size_held(joiner: StreamJoiner) -> int:
    """About how long the joiner's reply is so far, with no copy made of its streamed text."""
    texts: list[io.StringIO] = []
    rest = orjson.dumps(vars(joiner), default=texts.append, option=orjson.OPT_NON_STR_KEYS)
    return len(rest) + sum(each.tell() for each in texts)


def given(**fields: Any) -> Json:
    """The fields that are set, since what the contract leaves out is not sent."""
    return {name: value for name, value in fields.items() if value is not None}


def controls_of(request: Request) -> Controls:
    return request.prompt.controls or _AUTO


def steer_openai(body: Json, controls: Controls, functions: list[Json]) -> None:
    """What both of OpenAI's APIs say alike. They reject these fields in a request with no tool."""
    for function in functions:
        if function["name"] in controls.strict_tools:
            function["strict"] = True
    if functions and controls.calls != "auto":
        body["tool_choice"] = controls.calls
    if functions and controls.one_call:
        body["parallel_tool_calls"] = False


def with_extra(body: Json, extra: Json) -> Json:
    """Add `model.extra`. A table is merged, so that it cannot push out an output schema."""
    for key, value in extra.items():
        ours = body.get(key)
        body[key] = ours | value if isinstance(ours, dict) and isinstance(value, dict) else value
    return body


def encoded(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{encoded(image)}"
