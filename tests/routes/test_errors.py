"""Errors in the shapes that real servers give them, each with the cause that it must get."""

import time
from email.utils import formatdate

import pytest
from aiohttp import web

from tests.support import dialects
from tests.support.dialects import Said
from tests.support.routes import Client, answering, both_ways, event_stream, every_api, recording


def error(message="", **more):
    return {"error": {"message": message} | more}


def failure_for(status, body, headers=None):
    def answer(_):
        if isinstance(body, str):
            return web.Response(text=body, status=status, headers=headers)
        return web.json_response(body, status=status, headers=headers)

    with recording(answer) as (url, seen):
        failure = Client(url).failure()
    assert (len(seen), failure.status, failure.raw) == (1, status, body)
    return failure


PASSING = [
    (429, error("Rate limit reached. See billing.", code="rate_limit_exceeded"), "rate-limit"),
    (429, [error("You exceeded your current quota", status="RESOURCE_EXHAUSTED")], "rate-limit"),
    (500, error("injected server error", type="server_error"), "server-error"),
    (500, error("Failed to parse input at pos 0: Insufficient funds."), "server-error"),
    (502, "<html>Bad Gateway</html>", "server-error"),
    (503, "", "server-error"),
    (529, error("Overloaded", type="overloaded_error"), "server-error"),
    (409, error("Try again"), "server-error"),
    (408, error("Timed out"), "timeout"),
    (
        503,
        {"error": "server busy, please try again.  maximum pending requests exceeded"},
        "server-error",
    ),
]
LASTING = [
    (401, error("Incorrect API key provided", code="invalid_api_key"), "auth"),
    (403, error("Not allowed", type="permission_error"), "auth"),
    (400, [error("API key not valid.", status="INVALID_ARGUMENT")], "auth"),
    (429, error(type="insufficient_quota", code="credit_balance_exhausted"), "out-of-credit"),
    (429, error(code="project_spend_limit_exceeded"), "out-of-credit"),
    (429, error(code="organization_usage_limit_exceeded"), "out-of-credit"),
    (
        429,
        error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        "out-of-credit",
    ),
    (400, error("Your credit balance is too low to access the API."), "out-of-credit"),
    (400, error("You have reached your specified API usage limits."), "out-of-credit"),
    (402, error("Add more", code=402), "out-of-credit"),
    (400, error(code="context_length_exceeded"), "context-overflow"),
    (400, error("prompt is too long: 9 tokens > 8 maximum"), "context-overflow"),
    (400, {"object": "error", "message": "This maximum context length is 8"}, "context-overflow"),
    (400, error("Please reduce the length of the messages or completion."), "context-overflow"),
    (400, error("litellm.ContextWindowExceededError: no room", code="400"), "context-overflow"),
    (400, error("Current length is 9000 while limit is 8192"), "context-overflow"),
    (400, error("Output blocked by content filtering policy"), "content-filter"),
    (403, error("Request blocked by a guardrail", code=403), "content-filter"),
    (429, error("Request too large for gpt-4o on tokens per min (TPM)"), "rejected"),
    (500, error("Context size has been exceeded."), "context-overflow"),
    (400, error(innererror={"code": "ResponsibleAIPolicyViolation"}), "content-filter"),
    (403, error("This model requires moderation. Your input was flagged"), "content-filter"),
    (500, error("tools param requires --jinja flag"), "server-error"),
    (500, error("image input is not supported - hint: provide the mmproj"), "server-error"),
    (500, error("Tool call id was x but must be a-z, 0-9, with a length of 9."), "server-error"),
    (400, error("Use max_completion_tokens", code="unsupported_parameter"), "rejected"),
    (404, {"error": "model 'x' not found"}, "rejected"),
    (413, "too large", "rejected"),
    (422, {"detail": [{"msg": "bad", "input": "My credit balance is low"}]}, "rejected"),
    (400, error("[{'msg': 'bad', 'input': 'I have insufficient funds'}]"), "rejected"),
]


@pytest.mark.parametrize(("status", "body", "cause"), PASSING)
def test_an_error_that_may_pass_is_transient(status, body, cause):
    failure = failure_for(status, body)
    assert (failure.code, failure.transient) == (f"route.{cause}", True)


@pytest.mark.parametrize(("status", "body", "cause"), LASTING)
def test_an_error_that_must_come_again_is_not(status, body, cause):
    failure = failure_for(status, body)
    assert (failure.code, failure.transient) == (f"route.{cause}", False)


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (500, error("error parsing tool call: raw='rate limit', err=bad"), "tool.unreadable-call"),
        (500, {"error": "XML syntax error on line 3: unexpected EOF"}, "tool.unreadable-call"),
        (400, error("Failed to call a function.", code="tool_use_failed"), "tool.unreadable-call"),
        (400, error("Failed to generate JSON.", code="json_validate_failed"), "answer.format"),
        (400, error("max_tokens or model output limit was reached"), "budget.output-tokens"),
    ],
)
def test_an_error_that_the_model_caused_is_not_the_routes(status, body, cause):
    failure = failure_for(status, body)
    assert (failure.code, failure.transient) == (cause, False)


def test_a_wait_may_be_named_only_in_the_message():
    assert failure_for(429, [error("Quota exceeded. Please retry in 23.5s.")]).retry_after == 23.5


def test_the_server_may_say_whether_to_try_again():
    assert not failure_for(500, error(), {"x-should-retry": "false"}).transient
    assert failure_for(400, error(), {"x-should-retry": "true"}).transient
    assert failure_for(402, error(), {"Retry-After": "1"}).transient


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "2"}, 2),
        ({"Retry-After": "0.25"}, 0.25),
        ({"Retry-After": "2", "retry-after-ms": "50"}, 0.05),
        ({"Retry-After": "0"}, 0),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, None),
        *(({"Retry-After": odd}, None) for odd in ("soon", "nan", "inf", "-1", "")),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds):
    assert failure_for(429, error(), headers).retry_after == seconds


def test_retry_after_may_be_a_date():
    date = formatdate(time.time() + 3600, usegmt=True)
    assert 3000 < failure_for(429, error(), {"Retry-After": date}).retry_after <= 3600


def test_a_request_is_never_sent_again_sooner_than_asked():
    assert failure_for(429, error(), {"Retry-After": "120"}).transient
    failure = failure_for(429, error("Daily limit"), {"Retry-After": "3600"})
    assert (failure.code, failure.transient) == ("route.rate-limit", False)
    assert failure.detail == "HTTP 429: Daily limit (it asks for a wait of 3600 s)"


def test_a_wrong_path_is_named():
    assert "/v1/chat/completions: check route.base_url" in failure_for(404, "Not Found").detail


@every_api
@both_ways
@pytest.mark.parametrize(
    ("inside", "cause", "transient"),
    [
        ({"type": "error"} | error("Overloaded", type="overloaded_error"), "error-in-reply", True),
        ({"type": "error", "code": "rate_limit_exceeded", "message": "Wait"}, "rate-limit", True),
        (error("Provider returned error", code=400), "error-in-reply", False),
        (error("No money", code="402"), "out-of-credit", False),
        (error("No money", code=402), "out-of-credit", False),
        (error("Cannot parse: your credit balance", code=500), "error-in-reply", True),
    ],
)
def test_an_error_inside_a_success_fails_the_reply(api, stream, inside, cause, transient):
    partial = dialects.events(api, dialects.whole(api, Said("The answer is 4")))[:4]
    data = dialects.sse(api, [*partial, inside])
    with recording(lambda _: event_stream(data) if stream else web.json_response(inside)) as (
        url,
        _,
    ):
        failure = Client(url, api, stream=stream).failure()
    assert (failure.code, failure.transient) == (f"route.{cause}", transient)


@both_ways
@pytest.mark.parametrize(
    ("api", "stop", "cause"),
    [
        ("openai-chat", "error", "error-in-reply"),
        ("openai-chat", "content_filter", "content-filter"),
        ("openai-chat", "content_filter: PROHIBITED_CONTENT", "content-filter"),
        ("openai-chat", "SAFETY", "content-filter"),
        ("openai-responses", "content_filter", "content-filter"),
        ("anthropic-messages", "schema_enforcement_failed", "error-in-reply"),
    ],
)
def test_text_that_ends_in_a_fault_is_kept_only_as_evidence(api, stream, stop, cause):
    with answering(api, stream, Said("Half of it", stop=stop)) as (url, _):
        failure = Client(url, api, stream=stream).failure()
    assert failure.code == f"route.{cause}"
    assert "Half of it" in str(failure.raw)


@both_ways
def test_a_failed_response_gives_its_error(stream):
    document = dialects.whole("openai-responses", Said("Half")) | {"status": "failed"}
    with answering("openai-responses", stream, document | error("It broke")) as (url, _):
        failure = Client(url, "openai-responses", stream=stream).failure()
    assert (failure.code, failure.detail) == ("route.error-in-reply", "It broke")


@every_api
@pytest.mark.parametrize("data", [b"It broke", b'{"message": "It broke"}'])
def test_an_event_named_error_is_one_whatever_it_holds(api, data):
    stream = b"event: ping\ndata: 1\n\nevent: error\ndata: %s\n\n" % data
    with recording(lambda _: event_stream(stream)) as (url, _):
        failure = Client(url, api, stream=True).failure()
    assert (failure.code, failure.detail) == ("route.error-in-reply", "It broke")
