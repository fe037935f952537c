"""What hosted APIs and gateways are known to do, as a run meets it."""

import json
import re

import pytest
from aiohttp import web

from evalpact.rig import Message, Prompt, Tool, ToolCall
from tests.routes.test_errors import error
from tests.support import dialects
from tests.support.bundles import SHIP, SHIP_TASK, asked, run, run_orders
from tests.support.commands import call_json
from tests.support.dialects import Said
from tests.support.routes import Client, answering, both_ways, every_api, reply_to


def said(text, phase=None):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content, "phase": phase}


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ([said("42", "commentary"), said("42", "final_answer")], "42"),
        ([said("I will look.", "commentary")], "I will look."),
        ([said("4"), said("2")], "4\n\n2"),
    ],
)
def test_messages_of_one_response_do_not_run_together(output, text):
    document = dialects.whole("openai-responses", Said("x")) | {"output": output}
    message = reply_to("openai-responses", False, document).message
    assert (message.text, message.wire) == (text, output)


def test_nor_do_texts_around_a_call():
    document = dialects.whole("anthropic-messages", Said("4", calls=(("a", "look", "{}"),)))
    document["content"] += [{"type": "text", "text": "2"}, {"type": "text", "text": "."}]
    assert reply_to("anthropic-messages", False, document).message.text == "4\n\n2."


@both_ways
@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"completion_tokens": 28, "total_tokens": 5628}, (200, 5428, 5400)),
        ({"total_tokens": 264}, (200, 64, 64)),
        (
            {"completion_tokens": 8, "total_tokens": 1108}
            | {"prompt_tokens_details": {"cached_tokens": 900}},
            (1100, 8, None),
        ),
    ],
)
def test_tokens_that_show_only_in_the_total_are_counted(stream, usage, counts):
    document = dialects.whole("openai-chat", Said("42"))
    got = reply_to(
        "openai-chat", stream, document | {"usage": usage | {"prompt_tokens": 200}}
    ).usage
    assert (got.input_tokens, got.output_tokens, got.reasoning_tokens) == counts


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        (
            {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"},
            "tool.unreadable-call",
        ),
        ({"native_finish_reason": "MALFORMED_FUNCTION_CALL"}, "tool.unreadable-call"),
        ({"provider_specific_fields": {"native_finish_reason": "error"}}, "route.error-in-reply"),
    ],
)
def test_a_fault_is_read_behind_a_gateways_own_finish_reason(choice, cause):
    document = dialects.whole("openai-chat", Said("Half"))
    document["choices"][0] |= choice
    with answering("openai-chat", False, document) as (url, _):
        assert Client(url).failure().code == cause


@every_api
@pytest.mark.parametrize("arguments", ['{"id": 1', "[1]", ""])
def test_a_history_holds_only_arguments_that_are_an_object(api, arguments):
    slip = Message("assistant", calls=(ToolCall("a", "look", arguments),))
    body = Client("http://127.0.0.1:9/v1", api).body(Prompt((Message("user", "Look."), slip)))
    last = body.get("messages", body.get("input"))[-1]
    if api == "anthropic-messages":
        sent = last["content"][0]["input"]
    else:
        sent = json.loads(
            (last["tool_calls"][0]["function"] if "role" in last else last)["arguments"]
        )
    assert sent == ({"INVALID_JSON": arguments} if arguments else {})


@every_api
def test_a_name_with_a_dot_travels_as_one_that_the_apis_accept(api):
    tools = tuple(
        Tool(name, "A tool.", {"type": "object"}) for name in ("a.b", "c.d", "c_d", "e" * 70)
    )
    earlier = Message("assistant", calls=(ToolCall("x", "a.b", "{}"),))
    with answering(api, False, Said(calls=(("y", "a_b", "{}"),))) as (url, seen):
        reply = Client(url, api).send(Prompt((Message("user", "Go."), earlier), tools))
    names = re.findall(r'"name": "([^"]*)"', json.dumps(seen[0].body))
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
    assert (len(names), len(set(names)), reply.message.calls[0].name) == (5, 4, "a.b")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, error("error parsing tool call: raw='{', err=unexpected end")),
        (400, error("Failed to call a function.", code="tool_use_failed")),
    ],
)
def test_a_call_that_the_server_cannot_read_costs_a_step_and_no_retry(tmp_path, status, body):
    def play(sent):
        messages = sent["messages"]
        if SHIP_TASK["prompt"] not in json.dumps(messages):
            return None
        if "could not be read" in messages[-1]["content"]:
            return [SHIP]
        return "Done." if messages[-1]["role"] == "tool" else web.json_response(body, status=status)

    ran = run_orders(tmp_path, play, "budget.retries=2")
    assert (ran.trial["outcome"], ran.trial["steps"], ran.trial["usage"]["retries"]) == (
        "passed",
        3,
        0,
    )
    assert [each["status"] for each in ran.events("call")] == ["invalid", "ok"]
    assert call_json("replay", ran.bundle)["identical"]


def test_a_spent_cap_that_is_called_an_error_is_the_budgets_and_halts_nothing(tmp_path):
    def play(body):
        if asked(body) == 1:
            return web.json_response(error("It broke."), status=500)
        if asked(body) == 2 or body["max_tokens"] < 64:
            return web.json_response(
                error("max_tokens or model output limit was reached"), status=400
            )
        return asked(body) and "42"

    causes = {trial["task"]: trial["cause"] for trial in run(tmp_path, play).trials}
    assert causes == {"q1": "route.server-error", "q2": "budget.output-tokens", "q3": None}
