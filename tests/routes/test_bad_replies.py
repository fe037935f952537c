"""Whatever a server sends, or fails to send, ends in a named cause."""

import asyncio
import contextlib
import gzip
import itertools
import json
import tracemalloc

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from evalpact.rig import Failure, Message, Prompt
from evalpact_runner.routes import _chat, anthropic_messages, openai_chat, openai_responses
from evalpact_runner.routes._reading import read_stream
from tests.support import dialects
from tests.support.dialects import Said
from tests.support.llama import free_port
from tests.support.routes import Client, both_ways, every_api, recording

SAID = Said("The answer is 42.", (("a", "get_order", '{"id": 7}'),), "Hm.")
MODULES = dict(zip(dialects.APIS, (openai_chat, openai_responses, anthropic_messages), strict=True))


def good(api, stream):
    document = dialects.whole(api, SAID)
    if stream:
        return dialects.sse(api, dialects.events(api, document))
    return json.dumps(document).encode()


def sending(stream, chunks, then=None, headers=None):
    async def answer(request):
        media = "text/event-stream" if stream else "application/json"
        response = web.StreamResponse(headers={"Content-Type": media} | (headers or {}))
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            for chunk in chunks:
                await response.write(chunk)
                await asyncio.sleep(0)
        if then == "stall":
            await asyncio.Event().wait()
        if then == "drop":
            request.transport.close()
        return response

    return recording(answer)


@every_api
@both_ways
@pytest.mark.parametrize(
    ("then", "code"),
    [(None, "route.malformed-reply"), ("drop", "route.unreachable"), ("stall", "route.timeout")],
)
def test_half_a_reply_is_never_graded(api, stream, then, code):
    data = good(api, stream)
    with sending(stream, [data[: len(data) // 2]], then) as (url, _):
        client = Client(url, api, stream=stream, timeout=0.2 if then == "stall" else 30)
        assert client.failure().code == code


@every_api
def test_a_stream_cut_between_any_two_events_before_its_ending_is_not_a_reply(api):
    async def read(data):
        async def chunks():
            yield data

        return await read_stream(chunks(), MODULES[api]._StreamJoiner(), 64)

    events = dialects.events(api, dialects.whole(api, SAID))
    for count in range(len(events) - (0 if api == "openai-responses" else 1)):
        with pytest.raises(Failure, match="the stream ended"):
            asyncio.run(read(dialects.sse(api, events[:count], end=False)))


@every_api
@both_ways
@pytest.mark.parametrize(
    "data",
    [b"", b"<html>Log in</html>", b"\xff\xfe", b"[]", b"null", b"{}", b"[" * 10**5],
    ids=["empty", "html", "binary", "array", "null", "bare", "bottomless"],
)
def test_what_is_not_a_reply_is_malformed(api, stream, data):
    with sending(stream, [b"data: %s\n\n" % data if stream else data]) as (url, _):
        assert Client(url, api, stream=stream).failure().code == "route.malformed-reply"


@both_ways
def test_nesting_past_the_limit_is_refused_and_below_it_is_read(stream):
    def nested(depth):
        field = b'"deep": ' + b"[" * depth + b"]" * depth + b', "model"'
        return sending(stream, [good("openai-chat", stream).replace(b'"model"', field)])

    with nested(90) as (url, _):
        assert Client(url, stream=stream).send().message.text == SAID.text
    with nested(300) as (url, _):
        assert "nests more than 100 deep" in Client(url, stream=stream).failure().detail


def endless_deltas():
    chunk = {"choices": [{"index": 0, "delta": {"content": "la" * 5000}}]}
    return itertools.repeat(dialects.sse("openai-chat", [chunk], end=False))


@pytest.mark.parametrize(
    ("stream", "chunks", "headers"),
    [
        (False, lambda: itertools.repeat(b" " * 2**16), None),
        (True, lambda: itertools.repeat(b"x" * 2**16), None),
        (True, lambda: itertools.repeat(b"data: " + b"x" * 2**16 + b"\n"), None),
        (True, endless_deltas, None),
        (False, lambda: [gzip.compress(b" " * 2**27, 1)], {"Content-Encoding": "gzip"}),
    ],
    ids=["body", "line", "event", "deltas", "compressed"],
)
def test_an_endless_or_huge_reply_is_refused_in_bounded_memory(stream, chunks, headers):
    with sending(stream, chunks(), headers=headers) as (url, _):
        client = Client(url, stream=stream, model={"max_output_tokens": 128_000})
        tracemalloc.start()
        try:
            failure = client.failure()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert str(failure) == "route.oversized-reply: the reply went past 8 MiB"
    assert peak < 32 * 2**20


def test_a_long_stream_is_read_while_its_reply_is_small():
    chunk = {"obfuscation": "x" * 10_000, "choices": [{"delta": {"content": "a"}}]}
    data = dialects.sse("openai-chat", [chunk] * 1000)
    with sending(True, [data]) as (url, _):
        client = Client(url, stream=True, model={"max_output_tokens": 4000})
        assert client.send().message.text == "a" * 1000
        assert Client(url, stream=True).failure().code == "route.oversized-reply"


def test_an_endless_error_keeps_its_status_and_a_short_record():
    async def answer(request):
        response = web.StreamResponse(status=503)
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            while True:
                await response.write(b"busy " * 10_000)

    with recording(answer) as (url, _):
        failure = Client(url).failure()
    assert (failure.code, failure.status) == ("route.server-error", 503)
    assert len(failure.detail) < 1000
    assert len(failure.raw) < 20_000


def test_keep_alive_comments_do_not_extend_the_time_limit():
    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        while True:
            await response.write(b": still here\n\n")
            await asyncio.sleep(0.02)

    with recording(answer) as (url, _):
        assert Client(url, stream=True, timeout=0.3).failure().code == "route.timeout"


def test_a_dead_route_is_unreachable():
    url = f"http://127.0.0.1:{free_port()}"
    failure = Client(f"{url}/v1").failure()
    assert (failure.code, failure.transient) == ("route.unreachable", True)
    assert failure.detail == f"cannot reach {url}: connection refused"


def test_a_request_lost_on_a_reused_connection_is_not_sent_again():
    def answer(request):
        if len(seen) == 2:
            request.transport.close()
        return web.Response(body=good("openai-chat", False))

    async def twice(route):
        await route.send(client.request())
        with pytest.raises(Failure, match=r"route\.unreachable"):
            await route.send(client.request())

    with recording(answer) as (url, seen):
        client = Client(url)
        client.run(twice)
    assert len(seen) == 2


def test_a_request_that_is_not_unicode_fails_before_it_is_sent():
    with recording(lambda _: web.Response()) as (url, seen):
        failure = Client(url).failure(Prompt((Message("user", "\ud83d"),)))
    assert (failure.code, seen) == ("route.rejected", [])


def places(value):
    keys = value.keys() if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@every_api
@both_ways
def test_a_wrong_type_anywhere_gives_a_usable_reply_or_a_failure(api, stream):
    client = Client("http://127.0.0.1:9/v1", api)
    route, request = client.build(), client.request()
    read = _chat.reply if api == "openai-chat" else MODULES[api].reply
    junk = [None, True, -1, 1.5, "", "x", [], [None], [[]], [{}], {}, {"type": []}, {"a": 1}]

    async def joined(events):
        async def chunks():
            yield "".join(f"data: {json.dumps(each)}\n\n" for each in events).encode()

        return await read_stream(chunks(), MODULES[api]._StreamJoiner(), 64)

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.data())
    def check(data):
        document = dialects.whole(api, SAID)
        document = json.loads(json.dumps(dialects.events(api, document) if stream else document))
        spots = list(places(document))
        for _ in range(data.draw(st.integers(1, 3))):
            holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
            holder[key] = json.loads(json.dumps(data.draw(st.sampled_from(junk))))
        try:
            reply = read(asyncio.run(joined(document)) if stream else document, request)
        except Failure as failure:
            assert failure.cause.component == "route"
            return
        message = reply.message
        texts = [text for call in message.calls for text in (call.id, call.name, call.arguments)]
        assert {type(text) for text in (message.text, message.reasoning, *texts)} == {str}
        assert json.dumps(route.body(client.request(Prompt((message,)))))

    check()
