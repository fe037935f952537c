"""Servers that bend their API, and what each API asks of its own."""

import json

import pytest
from attrs import evolve

from evalpact.rig import Message, Prompt, ToolCall, Usage
from tests.support import dialects
from tests.support.dialects import Said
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

CHAT, RESPONSES, MESSAGES = dialects.APIS
NOWHERE = "http://127.0.0.1:9/v1"
ONE_CALL = Said(calls=(("a", "get_order", '{"id": 7}'),))


def streamed(api, events):
    with recording(lambda _: event_stream(dialects.sse(api, events))) as (url, _):
        return Client(url, api, stream=True).send()


def chunks(*deltas):
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    return [*events, {"choices": [{"index": 0, "finish_reason": "stop"}]}]


def sent_back(api, message):
    return Client(NOWHERE, api).body(Prompt((message,)))["messages"]


@every_api
@both_ways
@pytest.mark.parametrize(
    ("calls", "defect"),
    [
        ((("", "f", "{}"),), "call: number 1 has no string as its id"),
        ((("a", "", "{}"),), "call: number 1 has no name"),
        ((("a", "f", "{}"), ("a", "g", "{}")), "call: number 2 repeats the id of an earlier one"),
    ],
)
def test_a_broken_call_is_read_and_reported(api, stream, calls, defect):
    reply = reply_to(api, stream, Said(calls=calls))
    assert reply.message.calls == tuple(ToolCall(*call) for call in calls)
    assert reply.defects == (defect,)


def test_arguments_given_as_an_object_are_read_and_reported():
    reply = reply_to(CHAT, False, Said(calls=(("a", "f", {"id": 7}),)))
    assert reply.message.calls[0].arguments == '{"id":7}'
    assert reply.defects == ("call: the arguments of number 1 are not a string",)


@pytest.mark.parametrize(("forced", "noted"), [(None, 1), ("get_order", 0)])
def test_calls_labelled_stop_are_run_and_noted_unless_they_were_forced(forced, noted):
    document = dialects.whole(CHAT, ONE_CALL)
    document["choices"][0]["finish_reason"] = "stop"
    with answering(CHAT, False, document) as (url, _):
        reply = Client(url).send(force_tool=forced)
    assert reply.stop == "tool_calls"
    assert reply.defects == ("stop: a reply with calls is labelled stop",) * noted


def test_calls_under_one_index_are_not_untangled():
    call = {"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}
    reply = streamed(CHAT, chunks({"tool_calls": [call]}, {"tool_calls": [call | {"id": "b"}]}))
    assert [call.arguments for call in reply.message.calls] == ["{}{}"]


def test_calls_without_an_index_are_told_apart_by_name_and_keep_their_signature():
    signed = {"extra_content": {"google": {"thought_signature": "abc"}}}
    pieces = [
        {"id": "a", "function": {"name": "f", "arguments": "{"}} | signed,
        {"function": {"arguments": "}"}},
        {"id": "b", "function": {"name": "g", "arguments": "{}"}},
    ]
    reply = streamed(CHAT, chunks(*({"tool_calls": [piece]} for piece in pieces)))
    assert reply.message.calls == (ToolCall("a", "f", "{}"), ToolCall("b", "g", "{}"))
    assert reply.stop == "tool_calls"
    calls = sent_back(CHAT, reply.message)[0]["tool_calls"]
    assert [call.get("extra_content") for call in calls] == [signed["extra_content"], None]


@pytest.mark.parametrize(
    "names", [("get_", "order"), ("get_order", "get_order"), ("get_order", "")]
)
def test_a_calls_name_may_come_in_pieces_or_again(names):
    pieces = [{"index": 0, "id": "a", "function": {"name": name}} for name in names]
    reply = streamed(CHAT, chunks(*({"tool_calls": [piece]} for piece in pieces)))
    assert [call.name for call in reply.message.calls] == ["get_order"]


def test_a_stream_with_no_finish_reason_is_not_a_stop():
    assert streamed(CHAT, chunks({"content": "42"})[:1]).stop == "unknown"


def test_content_in_parts_is_read_and_goes_back_in_parts():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    deltas = ({"content": each} for each in ("", [thought], [thought], "4", "2"))
    message = streamed(CHAT, chunks(*deltas)).message
    assert message.text == "42"
    assert sent_back(CHAT, message)[0]["content"] == [
        {"type": "thinking", "thinking": [{"type": "text", "text": "HmHm"}]},
        {"type": "text", "text": "42"},
    ]


def test_usage_inside_the_choice_is_found():
    events = chunks({"content": "42"})
    events[-1]["choices"][0]["usage"] = {"prompt_tokens": 3, "completion_tokens": 1}
    assert streamed(CHAT, events).usage == Usage(3, 1)


@pytest.mark.parametrize(
    ("usage", "read"),
    [
        ({"prompt_tokens": "21", "completion_tokens": 2}, Usage(None, 2)),
        ({"prompt_tokens": 21, "completion_tokens": -1}, Usage(21, None)),
        ({"prompt_tokens": 21, "completion_tokens": 2, "total_tokens": 8}, Usage(21, 2)),
        (
            {"prompt_tokens": 21, "completion_tokens": 0, "total_tokens": 81}
            | {"completion_tokens_details": {"reasoning_tokens": 60}},
            Usage(21, 60, reasoning_tokens=60),
        ),
    ],
)
def test_odd_usage_is_reported(usage, read):
    reply = reply_to(CHAT, False, dialects.whole(CHAT, Said("42")) | {"usage": usage})
    assert (reply.usage, [defect.split()[0] for defect in reply.defects]) == (read, ["usage:"])


def test_the_cap_goes_in_the_field_that_the_contract_names():
    body = Client(NOWHERE, max_tokens_field="max_completion_tokens").body()
    assert (body["max_completion_tokens"], body.get("max_tokens")) == (64, None)


def test_images_of_tool_results_follow_the_last_result_of_the_turn():
    history = (Message("tool", "a", (PIXEL,), call_id="1"), Message("tool", "b", call_id="2"))
    messages = Client(NOWHERE).body(Prompt(history))["messages"]
    assert [message["role"] for message in messages] == ["tool", "tool", "user"]
    assert messages[2]["content"][0]["text"] == "Images from tool call 1:"


def test_items_that_the_last_event_leaves_out_come_from_the_stream():
    events = dialects.events(RESPONSES, dialects.whole(RESPONSES, ONE_CALL))
    events[-1]["response"] = events[-1]["response"] | {"output": []}
    assert streamed(RESPONSES, events).message.calls == (ToolCall(*ONE_CALL.calls[0]),)


def test_a_response_at_the_cap_is_cut_only_if_the_server_has_no_way_to_say_so():
    document = dialects.whole(RESPONSES, Said("42"))
    document["usage"]["output_tokens"] = 64
    assert reply_to(RESPONSES, False, document).stop == "stop"
    del document["incomplete_details"]
    assert reply_to(RESPONSES, False, document).stop == "length"


def test_streamed_input_that_is_not_json_stays_the_models_own():
    events = dialects.events(MESSAGES, dialects.whole(MESSAGES, ONE_CALL))
    del events[-4]
    reply = streamed(MESSAGES, events)
    assert (reply.message.calls[0].arguments, reply.defects) == ('{"id":', ())
    assert sent_back(MESSAGES, reply.message)[0]["content"] == [
        {"type": "tool_use", "id": "a", "name": "get_order", "input": {"INVALID_JSON": '{"id":'}}
    ]


def test_the_results_of_one_turn_share_a_message_and_an_empty_turn_is_left_out():
    history = (
        Message("assistant"),
        Message("tool", "", call_id="1"),
        Message("tool", "No.", call_id="2", is_error=True),
    )
    (turn,) = Client(NOWHERE, MESSAGES).body(Prompt(history))["messages"]
    assert [block.get("is_error") for block in turn["content"]] == [None, True]


def test_anthropic_gets_no_blank_text_back_and_no_empty_error():
    blocks = [{"type": "text", "text": "\n\n", "citations": None}, {"type": "redacted_thinking"}]
    said = reply_to(MESSAGES, False, dialects.whole(MESSAGES, Said()) | {"content": blocks})
    assert sent_back(MESSAGES, said.message)[0]["content"] == blocks[1:]
    assert sent_back(MESSAGES, reply_to(MESSAGES, False, Said(" ")).message) == []
    (turn,) = sent_back(MESSAGES, Message("tool", call_id="1", is_error=True))
    assert turn["content"][0]["content"] == "error"


def test_an_empty_user_turn_does_not_turn_the_last_reply_into_a_prefill():
    body = Client(NOWHERE, MESSAGES).body(Prompt((Message("assistant", "Hi."), Message("user"))))
    assert body["messages"][-1]["role"] == "user"


CLOSED = GET_ORDER.parameters | {"required": ["id", "note"], "additionalProperties": False}


def holding(inner):
    return CLOSED | {"properties": {"id": inner, "note": {"type": "string"}}}


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (CLOSED, True),
        (holding({"type": "array", "items": CLOSED}), True),
        (CLOSED | {"required": ["id"]}, False),
        (CLOSED | {"additionalProperties": True}, False),
        ({"type": "object", "anyOf": [CLOSED]}, False),
        (holding(GET_ORDER.parameters), False),
        (holding({"oneOf": [CLOSED]}), False),
        (holding({}), False),
    ],
)
def test_openai_is_asked_to_be_strict_only_where_it_can_be(schema, strict):
    prompt, expected = evolve(HELLO, schema=schema), {"schema": schema, "strict": strict}
    chat = Client(NOWHERE).body(prompt)["response_format"]["json_schema"]
    responses = Client(NOWHERE, RESPONSES).body(prompt)["text"]["format"]
    assert (chat | expected, responses | expected) == (chat, responses)


def test_anthropic_gets_closed_objects_wherever_a_valid_reply_stays_possible():
    def sent(schema):
        before = json.dumps(schema)
        body = Client(NOWHERE, MESSAGES).body(evolve(HELLO, schema=schema))
        assert json.dumps(schema) == before
        return body["output_config"]["format"]["schema"]

    plain = GET_ORDER.parameters
    shut = plain | {"additionalProperties": False}
    assert sent({"type": "object", "anyOf": [holding(plain)]}) == {"anyOf": [holding(shut)]}
    for kept in (plain | {"required": ["other"]}, plain | {"allOf": [plain]}, {"type": "object"}):
        assert sent(kept) == kept
