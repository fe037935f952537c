"""All three APIs against a real llama.cpp server."""

import json

import pytest
from attrs import evolve

from evalpact.rig import Message, Prompt, RouteFacts, ToolCall
from tests.support.llama import MODEL, llama_command, llama_server
from tests.support.routes import GET_ORDER, HELLO, PIXEL, Client, both_ways, every_api

pytestmark = [pytest.mark.real_model, pytest.mark.xdist_group("real_model")]

COUNT = Prompt((Message("system", "Be exact."), Message("user", "Count from 1 to 100.")))


def client(url, api="openai-chat", cap=4, extra=None, **route):
    model = {"id": MODEL, "max_output_tokens": cap, "temperature": 0, "extra": extra}
    return Client(url, api, model=model, timeout=200, **route)


@every_api
def test_a_stream_gives_the_same_reply_and_both_stop_at_the_cap(llama_with_tools, api):
    # A grammar fixes the words, so that nothing rests on the model.
    extra = {"grammar": 'root ::= "1, 2, 3, 4, 5, 6, 7, 8, 9"'}
    whole, streamed = (
        client(llama_with_tools, api, extra=extra, stream=stream).send(COUNT)
        for stream in (False, True)
    )
    for reply in (whole, streamed):
        assert (reply.stop, reply.usage.output_tokens, reply.model) == ("length", 4, MODEL)
        assert reply.message.text
    assert (
        streamed.usage.input_tokens == whole.usage.input_tokens > streamed.usage.cached_tokens > 0
    )


@every_api
@both_ways
def test_a_call_is_read_and_a_second_turn_is_delivered(llama_with_tools, api, stream):
    def turn(number):
        call = ToolCall(f"call_{number}", "get_order", json.dumps({"id": number}))
        return (
            Message("user", f"Look up order {number}."),
            Message("assistant", calls=(call,)),
            Message("tool", "shipped", call_id=call.id),
            Message("assistant", "It has shipped."),
        )

    history = (Message("system", "Use the tool."), *turn(3), *turn(5), *turn(9), turn(7)[0])
    prompt = Prompt(history, (GET_ORDER,))
    first = client(llama_with_tools, api, cap=48, stream=stream).send(prompt)
    (call,) = first.message.calls
    assert (call.name, first.stop, first.defects) == ("get_order", "tool_calls", ())
    assert json.loads(call.arguments).keys() == {"id"}
    result = Message("tool", "filler " * 8, call_id=call.id)
    longer = evolve(prompt, messages=(*history, first.message, result))
    second = client(llama_with_tools, api, cap=1, stream=stream).send(longer)
    assert second.usage.input_tokens >= first.usage.input_tokens + first.usage.output_tokens + 8


def test_a_schema_is_enforced(llama_with_tools):
    schema = {"type": "object", "properties": {"a": {"const": "zq"}}, "required": ["a"]}
    schema["additionalProperties"] = False
    reply = client(llama_with_tools, cap=80).send(evolve(HELLO, schema=schema))
    assert json.loads(reply.message.text) == {"a": "zq"}


@every_api
@both_ways
def test_overflow_and_an_image_are_not_worth_a_retry(llama_with_tools, api, stream):
    route = client(llama_with_tools, api, stream=stream)
    overflow = route.failure(Prompt((Message("user", "a b " * 3000),)))
    image = route.failure(Prompt((Message("user", "What is it?", (PIXEL,)),)))
    assert (overflow.code, overflow.transient) == ("route.context-overflow", False)
    assert (image.code, image.status, image.transient) == ("route.server-error", 500, False)


def test_no_request_is_lost_after_a_stream(llama_with_tools):
    async def alternate(route):
        request = one.request()
        return [await route.send(evolve(request, stream=number % 3 > 0)) for number in range(15)]

    one = client(llama_with_tools, cap=1)
    assert [reply.usage.output_tokens for reply in one.run(alternate)] == [1] * 15


def test_a_key_is_accepted_or_refused_on_every_api(monkeypatch):
    with llama_server("--api-key", "made-up-key", "--no-jinja", context=256) as url:
        for api in ("openai-chat", "openai-responses", "anthropic-messages"):
            monkeypatch.setenv("ROUTE_KEY", "made-up-key")
            route = client(url, api, cap=1, api_key_env="ROUTE_KEY")
            assert route.send().usage.output_tokens == 1
            assert not route.failure(evolve(HELLO, tools=(GET_ORDER,))).transient
            monkeypatch.setenv("ROUTE_KEY", "another-key")
            assert route.failure().code == "route.auth"


def test_a_launched_server_is_waited_for_and_describes_itself(tmp_path):
    async def use(route):
        return await route.facts(), await route.send(launched.request())

    command = llama_command("{{port}}", context=512)
    launched = client("http://127.0.0.1:0/v1", launch=command, folder=tmp_path)
    facts, reply = launched.run(use)
    assert evolve(facts, precision=None) == RouteFacts(context_tokens=512, models=(MODEL,))
    assert reply.usage.output_tokens > 0
