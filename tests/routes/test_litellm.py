"""A real LiteLLM proxy, in front of llama.cpp and of a server that fails on request."""

import pytest
from aiohttp import web

from evalpact.rig import Message, Prompt
from tests.routes.test_errors import error
from tests.support import dialects
from tests.support.commands import call, call_json, lines, write_contract
from tests.support.litellm import KEY, litellm_proxy
from tests.support.llama import MODEL
from tests.support.routes import Client, both_ways, every_api
from tests.support.servers import serve

pytestmark = [pytest.mark.real_model, pytest.mark.xdist_group("litellm")]

ERRORS = {
    "route.rate-limit": (429, "Rate limit reached."),
    "route.server-error": (500, "It broke."),
    "route.context-overflow": (400, "This model's maximum context length is 8 tokens."),
    "tool.unreadable-call": (500, "error parsing tool call: raw='{', err=unexpected end"),
    "budget.output-tokens": (400, "max_tokens or model output limit was reached."),
}
ENDINGS = {"route.content-filter": "content_filter", "route.error-in-reply": "error"}


async def failing(request):
    cause = (await request.json())["messages"][-1]["content"]
    if cause in ENDINGS:
        said = dialects.Said("Half", stop=ENDINGS[cause])
        return web.json_response(dialects.whole("openai-chat", said))
    status, message = ERRORS[cause]
    return web.json_response(error(message), status=status)


@pytest.fixture(scope="module")
def url(llama_with_tools):
    with (
        serve(failing) as broken,
        litellm_proxy({MODEL: llama_with_tools, "mock": broken}) as url,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PROXY_KEY", KEY)
        yield url


@every_api
@both_ways
def test_a_run_through_the_proxy_is_admitted_and_counted(tmp_path, url, api, stream):
    task = {"id": "a", "prompt": "Write a long story about the sea.", "gold": {"answer": "x"}}
    model = {"id": MODEL, "max_output_tokens": 16, "temperature": 0.0}
    route = {"api": api, "api_key_env": "PROXY_KEY", "stream": stream}
    call(
        "run",
        write_contract(tmp_path, url, [task], model=model, route=route),
        "--out",
        tmp_path / "o",
    )
    [trial] = lines(tmp_path / "o" / "trials.jsonl")
    assert (trial["cause"], trial["usage"]["output_tokens"]) == ("budget.output-tokens", 16)
    assert call_json("replay", tmp_path / "o")["identical"]


@pytest.mark.parametrize("cause", [*ERRORS, *ENDINGS])
def test_an_error_keeps_its_cause_in_the_proxys_words(url, cause):
    client = Client(url, api_key_env="PROXY_KEY")
    assert client.failure(Prompt((Message("user", cause),))).code == cause
