"""The official SDKs as the oracle for what is sent, and for the replies that other tests serve."""

import contextlib
import json
from collections.abc import Iterator
from typing import get_args

import anthropic
import openai
import pytest
from anthropic.types import message_create_params
from attrs import evolve
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from pydantic import TypeAdapter, ValidationError

from evalpact.rig import Failure, Message, Prompt, ToolCall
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


def joined_by_the_sdk(api, url):
    asked = {"model": "mock", "messages": [{"role": "user", "content": "Hello."}]}
    settings = {"base_url": url, "api_key": "made-up", "max_retries": 0}
    if api == "anthropic-messages":
        asked["max_tokens"] = 64
        with anthropic.Anthropic(**settings) as sdk, sdk.messages.stream(**asked) as stream:
            return stream.get_final_message().to_dict()
    with openai.OpenAI(**settings) as sdk:
        if api == "openai-chat":
            with sdk.chat.completions.stream(**asked) as stream:
                return stream.get_final_completion().to_dict()
        with sdk.responses.stream(model="mock", input="Hello.") as stream:
            return stream.get_final_response().to_dict()


@every_api
def test_a_stream_is_joined_as_the_sdk_joins_it(api):
    calls = (CALL, ("call_2", "list_orders", "{}"))
    said = Said("Grüße, 世界.", calls, "" if api == "openai-chat" else "Hm.")
    events = dialects.events(api, dialects.whole(api, said))
    if api == "anthropic-messages":
        # A later signature replaces an earlier one.
        events.insert(3, events[3] | {"delta": {"type": "signature_delta", "signature": "old"}})
    with recording(lambda _: event_stream(dialects.sse(api, events))) as (url, _):
        ours, theirs = Client(url, api, stream=True).send(), joined_by_the_sdk(api, url)
    theirs = reply_to(api, False, theirs)
    assert evolve(ours.message, wire=None) == evolve(theirs.message, wire=None)
    assert (ours.stop, ours.usage) == (theirs.stop, theirs.usage)
    if api == "anthropic-messages":
        assert ours.message.wire[0] == theirs.message.wire[0]


def test_an_output_schema_goes_to_anthropic_as_its_sdk_would_send_it():
    properties = {
        "name": {"type": "string", "description": "Who.", "maxLength": 40, "pattern": "^a"},
        "day": {"type": "string", "format": "date"},
        "code": {"type": "string", "format": "regex"},
        "count": {"oneOf": [{"type": "integer", "minimum": 0}, {"type": "null"}]},
        "some": {"type": "array", "items": {"$ref": "#/$defs/order"}, "minItems": 1},
        "pair": {"type": "array", "items": {"enum": ["a", "b"]}, "minItems": 2},
    }
    schema = {"type": "object", "properties": properties, "$defs": {"order": GET_ORDER.parameters}}
    body = Client("http://127.0.0.1:9/v1", "anthropic-messages").body(evolve(HELLO, schema=schema))
    assert body["output_config"]["format"]["schema"] == anthropic.transform_schema(schema) != schema


def literals(kind):
    return [
        word
        for each in get_args(kind)
        for word in ([each] if isinstance(each, str) else literals(each))
    ]


def test_every_ending_that_the_sdks_list_is_known_unless_it_needs_a_feature_that_is_never_used():
    chat = openai.types.chat.chat_completion.Choice.model_fields["finish_reason"]
    response = openai.types.responses.response.IncompleteDetails.model_fields["reason"]
    listed = (chat.annotation, response.annotation, anthropic.types.StopReason)
    unknown = []
    for api, kind in zip(dialects.APIS, listed, strict=True):
        for word in literals(kind):
            with contextlib.suppress(Failure):
                unknown += [word] * (reply_to(api, False, Said("A", stop=word)).stop == "unknown")
    # The first needs a WebSocket, and the second a tool that the server runs.
    assert unknown == ["steered", "pause_turn"]


def test_of_the_errors_that_a_response_may_end_in_only_passing_ones_are_retried():
    failed = dialects.whole("openai-responses", Said()) | {"status": "failed"}
    retried = []
    for code in literals(openai.types.responses.ResponseError.model_fields["code"].annotation):
        document = failed | {"error": {"code": code, "message": "No."}}
        with answering("openai-responses", False, document) as (url, _):
            retried += [code] * Client(url, "openai-responses").failure().transient
    assert retried == [
        *("server_error", "rate_limit_exceeded"),
        *("vector_store_timeout", "failed_to_download_image"),
    ]
