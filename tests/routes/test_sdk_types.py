"""The official SDKs as the oracle for what is sent, and for the replies that other tests serve."""

import json
from collections.abc import Iterator

import anthropic
import openai
import pytest
from anthropic.types import message_create_params
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from pydantic import TypeAdapter, ValidationError

from evalpact.rig import Message, Prompt, ToolCall
from tests.support import dialects
from tests.support.dialects import Said
from tests.support.routes import GET_ORDER, PIXEL, Client, both_ways, every_api, reply_to

REQUESTS = {
    "openai-chat": completion_create_params.CompletionCreateParams,
    "openai-responses": response_create_params.ResponseCreateParams,
    "anthropic-messages": message_create_params.MessageCreateParams,
}
REPLIES = {
    "openai-chat": (openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk),
    "openai-responses": (
        openai.types.responses.Response,
        openai.types.responses.ResponseStreamEvent,
    ),
    "anthropic-messages": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
}
CALL = ("call_1", "get_order", '{"id": 7}')


def as_the_sdk_reads(api, body):
    """The SDK's types drop a key that they do not know, and check a list only as it is read."""

    def read(value):
        if isinstance(value, dict):
            return {key: read(each) for key, each in value.items()}
        return [read(each) for each in value] if isinstance(value, list | Iterator) else value

    adapter = TypeAdapter(REQUESTS[api])  # must outlive the lazy lists
    return read(adapter.validate_python(json.loads(json.dumps(body))))


def full_body(api, stream):
    # Chat Completions has no field for reasoning, and the newest Messages API none for sampling.
    reasoning = "" if api == "openai-chat" else "Look it up."
    sampling = {"temperature": None} if api == "anthropic-messages" else {"top_p": 0.9}
    seed = {"seed": 1} if api == "openai-chat" else {}
    history = (
        Message("system", "Run an order desk."),
        Message("user", "Which order is this?", (PIXEL,)),
        Message("assistant", "Looking.", calls=(ToolCall(*CALL),), reasoning=reasoning),
        Message("tool", "No such order.", call_id="call_1", is_error=True),
        reply_to(api, stream, Said("Again.", (CALL,), reasoning)).message,
        Message("tool", "Here it is.", (PIXEL,), call_id="call_1"),
        Message("assistant", "Order 7."),
        Message("user", "Thanks."),
    )
    model = {"reasoning_effort": "low"} | sampling | seed
    client = Client("http://127.0.0.1:9/v1", api, stream=stream, model=model)
    return client.body(Prompt(history, (GET_ORDER,), GET_ORDER.parameters), force_tool="get_order")


@every_api
@both_ways
def test_a_request_with_every_feature_meets_the_sdk_types(api, stream):
    body = full_body(api, stream)
    assert as_the_sdk_reads(api, body) == body


@every_api
def test_the_oracle_notices_a_wrong_request(api):
    body = full_body(api, False)
    assert as_the_sdk_reads(api, body | {"unknown": 1}) == body
    body.get("messages", body.get("input"))[0]["role"] = "nobody"
    with pytest.raises(ValidationError):
        as_the_sdk_reads(api, body)


@every_api
def test_the_replies_that_tests_serve_meet_the_sdk_types(api):
    whole, event = map(TypeAdapter, REPLIES[api])
    for said in (
        Said("Hi.", (CALL,), "Hm."),
        Said("No.", stop="refusal"),
        Said("A", stop="length"),
    ):
        document = dialects.whole(api, said)
        assert whole.validate_python(document).id == "reply-1"
        for each in dialects.events(api, document):
            event.validate_python(each)
