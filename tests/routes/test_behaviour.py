"""What holds for every HTTP API, streamed or not."""

import asyncio
import base64
import json
import time

import pytest
from aiohttp import web
from attrs import evolve

from evalpact.errors import InputError
from evalpact.rig import Message, Prompt, ToolCall, Usage
from tests.support import dialects
from tests.support.dialects import SIGNATURE, Said
from tests.support.routes import (
    GET_ORDER,
    HELLO,
    PIXEL,
    Client,
    answering,
    both_ways,
    event_stream,
    every_api,
    recording,
    reply_to,
)

NOWHERE = "http://127.0.0.1:9/v1"
TEXT = "Grüße, 世界 🙂\n\ndata: [DONE]\u2028 "
CALLS = (("get:0", "get_order", '{"id": 7, "note": "é\\"}"}'), ("get:1", "list_orders", "{}"))
FULL = Said(TEXT, CALLS, reasoning="Two things to look up.")


@every_api
@both_ways
def test_a_reply_gives_its_text_calls_reasoning_and_usage(api, stream):
    reply = reply_to(api, stream, FULL)
    assert (reply.message.text, reply.message.reasoning) == (TEXT, FULL.reasoning)
    assert [(c.id, c.name, json.loads(c.arguments)) for c in reply.message.calls] == [
        (given, name, json.loads(arguments)) for given, name, arguments in CALLS
    ]
    assert reply.usage == Usage(
        100, 20, cached_tokens=60, cache_write_tokens=10, reasoning_tokens=5
    )
    assert (reply.stop, reply.model, reply.id) == ("tool_calls", "served", "reply-1")
    assert reply.defects == ()
    assert reply.raw == dialects.whole(api, FULL)


@every_api
@both_ways
@pytest.mark.parametrize("stop", ["stop", "length", "refusal", "some_new_reason"])
def test_only_a_known_ending_is_a_stop(api, stream, stop):
    reply = reply_to(api, stream, Said("No.", stop=stop))
    assert (reply.message.text, reply.stop) == ("No.", stop.replace("some_new_reason", "unknown"))


@every_api
@both_ways
def test_an_empty_reply_is_the_models_answer_and_not_a_fault(api, stream):
    reply = reply_to(api, stream, Said())
    assert (reply.message.text, reply.message.calls) == ("", ())
    assert (reply.stop, reply.defects) == ("stop", ())


@every_api
@both_ways
def test_missing_usage_is_unknown(api, stream):
    assert reply_to(api, stream, Said("42", usage=False)).usage == Usage()


@every_api
@both_ways
def test_reasoning_signatures_and_ids_go_back_as_received(api, stream):
    message = reply_to(api, stream, FULL).message
    # A bundle keeps `wire` as JSON, and a replay must build the same request from it.
    message = evolve(message, wire=json.loads(json.dumps(message.wire)))
    results = [Message("tool", "ok", call_id=call.id) for call in message.calls]
    body = Client(NOWHERE, api).body(Prompt((*HELLO.messages, message, *results)))
    received = dialects.whole(api, FULL)
    if api == "openai-chat":
        assert body["messages"][1] == received["choices"][0]["message"]
    elif api == "openai-responses":
        assert body["input"][1:-2] == received["output"]
    else:
        assert body["messages"][1]["content"] == received["content"]
    assert SIGNATURE in json.dumps(body)


@every_api
def test_every_slot_of_a_written_history_is_sent(api):
    images = [evolve(PIXEL, data=name * 9) for name in (b"first", b"second")]
    prompt = Prompt(
        (
            Message("system", "slot-1"),
            Message("system", "slot-2"),
            Message("user", "slot-3", (images[0],)),
            Message(
                "assistant",
                "slot-4",
                calls=(
                    ToolCall("slot-5", "slot-6", '{"a": "slot-7"}'),
                    ToolCall("b", "b", "slot-8"),
                ),
                reasoning="slot-9",
            ),
            Message("tool", "slot-a", (images[1],), call_id="slot-5"),
            Message("tool", "slot-b", call_id="b", is_error=True),
            Message("system", "slot-c"),
        ),
        tools=(evolve(GET_ORDER, description="slot-d"),),
        schema={"const": "slot-e"},
    )
    sent = json.dumps(Client(NOWHERE, api).body(prompt))
    assert [slot for slot in "123456789abcde" if f"slot-{slot}" not in sent] == []
    assert [sent.count(base64.b64encode(image.data).decode()) for image in images] == [1, 1]


@every_api
def test_nothing_is_sent_that_the_contract_does_not_set(api):
    body = Client(NOWHERE, api, model={"temperature": None}).body()
    assert {key: value for key, value in body.items() if key not in ("messages", "input")} == {
        "openai-responses": {"model": "mock", "max_output_tokens": 64, "store": False}
    }.get(api, {"model": "mock", "max_tokens": 64})


@every_api
def test_zero_is_a_setting_and_extra_is_sent_as_it_is(api):
    extra = {"top_k": 0, "provider": {"order": ["a"]}, "text": {"verbosity": "low"}}
    body = Client(NOWHERE, api, model={"temperature": 0, "extra": extra}).body()
    assert body | extra == body
    assert body["temperature"] == 0


@pytest.mark.parametrize(
    ("api", "key"), [("openai-responses", "text"), ("anthropic-messages", "output_config")]
)
def test_an_extra_table_does_not_push_out_the_schema(api, key):
    client = Client(NOWHERE, api, model={"extra": {key: {"more": 1}}})
    assert client.body(evolve(HELLO, schema={"type": "object"}))[key].keys() == {"more", "format"}


@every_api
@pytest.mark.parametrize("key", ["model", "stream", "temperature", "tools"])
def test_extra_may_not_contradict_the_contract(api, key):
    with pytest.raises(InputError, match=f"would replace {key}"):
        Client(NOWHERE, api, model={"extra": {key: 1}}).build()


@pytest.mark.parametrize("api", ["openai-responses", "anthropic-messages"])
def test_a_seed_that_the_api_lacks_is_refused(api):
    with pytest.raises(InputError, match="has no seed"):
        Client(NOWHERE, api, model={"seed": 0}).build()


@pytest.mark.parametrize(
    ("api", "base", "path"),
    [
        ("openai-chat", "/v1/", "/v1/chat/completions"),
        ("openai-chat", "/a%2Fb?api-version=1", "/a%2Fb/chat/completions?api-version=1"),
        ("openai-responses", "/v1", "/v1/responses"),
        ("anthropic-messages", "/v1", "/v1/messages"),
        ("anthropic-messages", "", "/v1/messages"),
    ],
)
def test_the_request_goes_under_the_base_url_and_needs_no_key(api, base, path):
    with answering(api, False, Said("42")) as (url, seen):
        client = Client(url.removesuffix("/v1") + base, api)
        client.send()
    assert [(each.path, each.body) for each in seen] == [(path, client.body())]
    assert "Authorization" not in seen[0].headers


@every_api
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_stream_may_be_cut_anywhere_and_end_its_lines_in_any_way(api, newline):
    data = dialects.sse(api, dialects.events(api, dialects.whole(api, FULL)), newline=newline)
    data = f"\ufeff: waiting{newline}{newline}".encode() + data

    async def dribble(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for start in range(0, len(data), 7):
            await response.write(data[start : start + 7])
            await asyncio.sleep(0)
        return response

    with recording(dribble) as (url, _):
        assert Client(url, api, stream=True).send().raw == dialects.whole(api, FULL)


@every_api
def test_a_stream_is_over_at_its_last_event_though_the_connection_stays(api):
    async def linger(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(dialects.sse(api, dialects.events(api, dialects.whole(api, FULL))))
        await asyncio.Event().wait()

    with recording(linger) as (url, _):
        assert Client(url, api, stream=True).send().message.text == TEXT


@every_api
def test_a_whole_reply_in_place_of_a_stream_is_read_and_noted(api):
    with answering(api, False, Said("42")) as (url, _):
        reply = Client(url, api, stream=True).send()
    assert (reply.message.text, reply.defects) == ("42", ("stream: the reply came unstreamed",))


@pytest.mark.parametrize(
    ("server", "stream", "connections"),
    [("llama.cpp", False, 1), ("llama.cpp", True, 4), ("uvicorn", True, 2)],
)
def test_a_connection_is_reused_unless_llama_cpp_streamed_on_it(server, stream, connections):
    async def four(route):
        return [await route.send(client.request()) for _ in range(4)]

    async def answer(_):
        whole, headers = dialects.whole("openai-chat", Said("42")), {"Server": server}
        if not stream:
            return web.json_response(whole, headers=headers)
        events = dialects.sse("openai-chat", dialects.events("openai-chat", whole))
        return web.Response(body=events, content_type="text/event-stream", headers=headers)

    with recording(answer) as (url, seen):
        client = Client(url, stream=stream)
        client.run(four)
    assert len({each.port for each in seen}) == connections


def test_no_limit_on_connections_holds_requests_back():
    async def when_all_are_here(_):
        while len(seen) < 150:
            await asyncio.sleep(0.02)
        return web.json_response(dialects.whole("openai-chat", Said("42")))

    async def together(route):
        return await asyncio.gather(*(route.send(client.request()) for _ in range(150)))

    with recording(when_all_are_here) as (url, seen):
        client = Client(url)
        assert len(client.run(together)) == 150


def test_requests_keep_to_the_rate_and_the_wait_is_not_timed():
    def note(_):
        arrivals.append(time.monotonic())
        return event_stream(dialects.sse("openai-chat", chunks))

    async def together(route):
        return await asyncio.gather(*(route.send(client.request()) for _ in range(6)))

    arrivals, chunks = [], dialects.events("openai-chat", dialects.whole("openai-chat", Said("42")))
    with recording(note) as (url, _):
        client = Client(url, stream=True, requests_per_minute=120, timeout=2)
        started = time.monotonic()
        client.run(together)
    assert [at - started >= 0.499 * number for number, at in enumerate(arrivals)] == [True] * 6
