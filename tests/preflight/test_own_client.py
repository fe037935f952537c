"""Another harness passes its own client. The one in the manual is the one that is tested."""

import asyncio
import re

import pytest
from openai import AsyncOpenAI

from evalpact import load
from evalpact.preflight import preflight_route
from evalpact.rig import Message, Model, Prompt
from tests.preflight.cases import ORDERS, finding, found
from tests.preflight.fault_server import fault_server
from tests.support.commands import ROOT

MOCK = Model("mock", max_output_tokens=256)


def manuals_client():
    [source] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/preflight.md").read_text(), re.S)
    exec(source, names := {"__name__": "manual"})
    return names["MyClient"]


def through_the_sdk(switches, *arguments):
    async def probe(url):
        async with AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as sdk:
            return await preflight_route(manuals_client()(sdk), *arguments)

    with fault_server(*switches.split()) as server:
        return asyncio.run(probe(server.url))


def later_system():
    roles = ("system", "user", "assistant", "system", "user")
    return Prompt(tuple(Message(role, "Hi.") for role in roles))


@pytest.mark.parametrize(
    ("switches", "lacking"),
    [
        ("", set()),
        ("bursts-of-429s", set()),
        ("drops-later-system-prompt", {"later-system-prompt"}),
        ("drops-history", {"history"}),
        ("bad-key", {"answers"}),
    ],
)
def test_the_needs_come_from_the_harness_s_own_first_prompt(switches, lacking):
    report = through_the_sdk(switches, MOCK, later_system())
    assert found(report, "unsupported") == lacking
    assert report.verdict == ("refused" if lacking else "ready")


def test_a_client_that_drops_tools_is_caught_though_its_route_is_sound():
    report = through_the_sdk("", load(ORDERS))
    assert (report.verdict, found(report, "unsupported")) == ("refused", {"tools"})


def test_a_model_alone_gets_a_card():
    report = through_the_sdk("cuts-input-at-the-start", MOCK)
    assert report.verdict == "ready"
    assert "context" in found(report, "unsupported", required=False)
    assert "system-prompt" in found(report, "supported")


def test_a_client_that_crashes_or_hangs_gives_a_finding():
    class Crashing:
        async def send(self, request):
            raise KeyError("choices")

    class Hanging:
        async def send(self, request):
            await asyncio.Event().wait()

    contract = load(ORDERS, ["budget.request_timeout_s=0.01"])
    for client, words in ((Crashing(), "KeyError"), (Hanging(), "route.timeout")):
        report = asyncio.run(preflight_route(client, contract))
        assert report.verdict == "refused" and words in finding(report, "answers").evidence
