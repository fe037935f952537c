"""Passing a request on to a route of its own API, and the reply back. No trial is needed for it."""

import json
import re
from contextlib import suppress

import orjson
from aiohttp import web
from attrs import evolve

from evalpact.contract.types import Model
from evalpact.resources import Json
from evalpact.rig import Chosen, Failure, Forwarded, Prompt, Received
from evalpact_runner.gateway.asked import Dialect, Lost, NotCarried
from evalpact_runner.gateway.server import json_response
from evalpact_runner.gateway.settings import Policy, name_in
from evalpact_runner.routes.wire import DEEPEST, parse

_COUNTS = ("messages/count_tokens", "responses/input_tokens", "responses/compact")
"""These name the model that the conversation is with."""
_SIDE_CALLS = {
    "GET": ("models", "tokenizer_info"),
    "POST": (
        *_COUNTS,
        *("completions", "embeddings", "moderations", "rerank", "score", "classify", "pooling"),
        *("tokenize", "detokenize", "apply-template"),
        *("audio/speech", "audio/transcriptions", "audio/translations"),
        *("images/generations", "images/edits", "images/variations"),
    ),
}
"""Calls that keep nothing on the server. Any other would open the user's account to the agent."""
_ONE_MODEL = re.compile(r"models(?:/\w[\w.:@+-]*)+", re.ASCII)
_NOT_FORWARDED = {
    *("host", "connection", "keep-alive", "te", "trailer", "upgrade", "expect", "cookie"),
    *("transfer-encoding", "content-length", "content-encoding", "accept-encoding"),
    *("authorization", "proxy-authorization", "x-api-key", "x-http-method-override"),
}
_SHORTENING = (
    *("context_management", "transforms", "plugins", "truncate_prompt_tokens"),
    *("conversation", "mcp_servers", "web_search_options"),
)
"""With these the route adds to the conversation, or shortens it, as the agent asked it to."""
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_THOUGHTS = ("'thinking'", "'redacted_thinking'", "'reasoning'")
_USAGE_CHUNK = re.compile(
    rb'^data:(?=[^\n]*"choices": ?\[\])(?=[^\n]*"usage": ?\{)[^\n]*\n\r?\n', re.MULTILINE
)


def api_path(path: str) -> str:
    """A path below the API's root, whether or not the client put `/v1` before it."""
    return path.strip("/").removeprefix("v1/").removeprefix("v1/")


def is_side_call(method: str, path: str) -> bool:
    is_model = method == "GET" and _ONE_MODEL.fullmatch(path)
    return path in _SIDE_CALLS.get(method, ()) or bool(is_model)


async def as_it_came(request: web.BaseRequest, key: str) -> Forwarded:
    """Read a request. `key` is the client's key for the gateway, which goes no further."""
    data, path = await request.read(), api_path(request.path)
    body, is_exact = _read(data)
    # curl and urllib call any body a form unless they are told otherwise.
    is_mislabelled = body is not None and "json" not in request.headers.get("Content-Type", "json")
    dropped = _NOT_FORWARDED | {"content-type"} if is_mislabelled else _NOT_FORWARDED
    return Forwarded(
        path=path,
        method=request.method,
        query="&".join(each for each in request.query_string.split("&") if key not in each),
        headers={
            str(name): value
            for name, value in request.headers.items()
            if name.lower() not in dropped and key not in value and value.isascii()
        },
        data=data,
        body=body,
        is_exact=is_exact,
        is_side=is_side_call(request.method, path),
    )


def _read(data: bytes) -> tuple[Json | None, bool]:
    """The body if it is a JSON object, and whether that is all of it. Raises NotCarried."""
    too_deep = NotCarried(f"JSON that nests more than {DEEPEST} deep")
    with suppress(ValueError):
        body = parse(data)
        return body if isinstance(body, dict) else None, not _has_huge_number(data)
    try:
        loose = json.dumps(json.loads(data, parse_constant=str), ensure_ascii=False)
    except ValueError:
        return None, True
    except RecursionError:
        raise too_deep from None
    try:
        body = parse(loose.encode(errors="replace"))
    except ValueError:
        raise too_deep from None
    return body if isinstance(body, dict) else None, False


def _has_huge_number(data: bytes) -> bool:
    """orjson would round an integer that is wider than 64 bits."""
    return b"0" * 19 in data.translate(_DIGITS_AS_ZERO)


def turn(forwarded: Forwarded, whole: Json, dialect: Dialect, policy: Policy) -> Prompt:
    """A request for a reply, with as much of it as can be read.

    `whole` is its body with what that only names by id, and is empty if those ids are unknown.
    """
    body, lost = forwarded.body or {}, Lost()
    try:
        prompt = dialect.read(whole, lost)
    except (ValueError, LookupError, TypeError, AttributeError):
        prompt = Prompt(())
    changes = policy.changes(body, dialect.api)
    if policy.endpoint.route.stream and not body.get("stream"):
        changes["stream"] = True
    if dialect.api == "openai-chat":
        changes |= _with_usage(body | changes)
    is_read = prompt.messages and all(str(each).endswith(_THOUGHTS) for each in lost)
    is_shortened = body.get("truncation") == "auto" or any(map(body.get, _SHORTENING))
    forwarded = evolve(forwarded, changes=changes, is_countable=bool(is_read and not is_shortened))
    return evolve(prompt, forwarded=forwarded, chosen=policy.chosen(body, forwarded.sent()))


def side_call(forwarded: Forwarded, policy: Policy) -> Prompt:
    """Only a plain completion gets the contract's settings, and a count of tokens its model."""
    body, stated = forwarded.body or {}, policy.endpoint.model
    if forwarded.asks_for_reply:
        changes = policy.changes(body, "openai-chat")
        if "max_completion_tokens" in changes:  # That call has only the older name.
            changes["max_tokens"] = changes.pop("max_completion_tokens") or stated.max_output_tokens
        forwarded = forwarded.changed(**changes | _with_usage(body))
        return Prompt((), forwarded=forwarded, chosen=policy.chosen(body, forwarded.sent()))
    name = name_in(body)
    if forwarded.path in _COUNTS and stated.id and policy.applies_to(name):
        forwarded, name = forwarded.changed(model=stated.id), stated.id
    chosen = Chosen(model=Model(name or forwarded.path), under_test=False, own_cap=True)
    return Prompt((), forwarded=forwarded, chosen=chosen)


def _with_usage(body: Json) -> Json:
    """OpenAI's streams hold no usage unless asked, and budgets and the watch need it."""
    options = body.get("stream_options") or {}
    if not body.get("stream") or not isinstance(options, dict) or options.get("include_usage"):
        return {}
    return {"stream_options": options | {"include_usage": True}}


def passed_back(received: Received, forwarded: Forwarded) -> web.Response:
    """The route's own reply, without a chunk of usage that the agent did not ask for."""
    data = received.data
    if _with_usage(forwarded.body or {}):
        start = max(data.rfind(b"\ndata:", 0, data.rfind(b'"usage"')), 0)
        data = data[:start] + _USAGE_CHUNK.sub(b"", data[start:])
    return web.Response(body=data, content_type=received.content_type, headers=received.headers)


def error_passed_back(failure: Failure) -> web.Response | None:
    """The route's own error, if it came as one."""
    if failure.status is None or failure.raw is None:
        return None
    if isinstance(failure.raw, str):
        return web.Response(status=failure.status, text=failure.raw)
    return json_response(failure.raw, failure.status)


def as_asked(dialect: Dialect, whole: Json, body: Json) -> web.Response:
    """A whole reply, as a stream if the request asks for one."""
    if not body.get("stream"):
        return json_response(whole)
    events = [
        (b"event: %b\n" % event["type"].encode() if dialect.names_events else b"")
        + b"data: %b\n\n" % orjson.dumps(event)
        for event in dialect.stream(whole, body)
    ]
    last = b"" if dialect.names_events else b"data: [DONE]\n\n"
    return web.Response(body=b"".join(events) + last, content_type="text/event-stream")
