"""Each fault is caught, under the right name and under no other."""

import asyncio
import random
import re

import pytest

from tests.preflight.cases import (
    ACTIONS,
    ARITHMETIC,
    IMAGES,
    LONG_SYSTEM,
    METERED,
    ORDERS,
    PARALLEL,
    SCHEMA,
    STREAM,
    check,
    check_on,
    finding,
    found,
)
from tests.preflight.fault_server import SWITCHES, FaultServer, fault_server, faults
from tests.preflight.fault_server.switches import GATE, Refusal
from tests.support.commands import ROOT
from tests.support.llama import free_port
from tests.support.servers import serve

REFERRING = (
    'environment.tools=[{name="set_status", description="Change.", sql="UPDATE orders SET status ='
    ' :status WHERE id = :order_id", parameters={type="object", "$defs"={id={type="integer"}},'
    ' properties={order_id={"$ref"="#/$defs/id"}, status={type="string"}}}}]'
)
FORCED = "model.extra.tool_choice=required"

# The switches, what the contract adds to the orders example, and the capabilities that are named.
REFUSED = [
    ("cuts-input-at-the-start", (), "context"),
    ("cuts-input-at-the-end", (), "context"),
    ("cuts-input-in-the-middle", (), "context"),
    ("drops-oldest-messages", (), "context"),
    ("rejects-long-input", (), "context"),
    ("crashes-on-long-input", (), "context"),
    ("window-cuts-the-reply", (), "context"),
    ("hidden-output-limit", (), "output-length"),
    ("rejects-a-large-cap", (), "output-length"),
    ("ignores-the-cap", (), "output-cap"),
    (
        "ignores-max-completion-tokens",
        ("route.max_tokens_field=max_completion_tokens",),
        "output-cap",
    ),
    ("rejects-max-tokens", (), "output-cap"),
    ("rejects-temperature", (), "parameters"),
    ("answer-filed-as-reasoning", (), "answer-text"),
    ("calls-left-as-json-markup", (), "tool-calls"),
    ("calls-left-as-xml-markup", (), "tool-calls"),
    ("calls-left-as-mistral-markup", (), "tool-calls"),
    ("swallows-calls", (), "tool-calls"),
    ("ignores-tool-choice", (FORCED,), "tool-choice"),
    ("ignores-tool-choice", ("model.extra.tool_choice=none",), "tool-choice"),
    ("ignores-parallel-false", ("model.extra.parallel_tool_calls=false",), "parallel-tool-calls"),
    ("rejects-several-calls", (), "parallel-tool-calls"),
    ("rejects-several-calls never-calls", (PARALLEL,), "parallel-tool-calls"),
    ("stream-merges-calls", (STREAM,), "parallel-tool-calls streaming"),
    ("stream-loses-closing-brace", (STREAM,), "tool-calls streaming"),
    ("stream-loses-calls", (STREAM,), "streaming"),
    ("stream-loses-first-piece", (STREAM,), "streaming"),
    ("rejects-streaming", (STREAM,), "streaming"),
    ("arguments-as-object", (), "tool-calls"),
    ("empty-call-ids", (), "tool-calls"),
    ("one-id-for-all-calls", (), "parallel-tool-calls"),
    ("rejects-its-own-ids", (), "second-turn"),
    ("schema-blocks-calls", (SCHEMA,), "structured-output-with-tools"),
    ("tools-turn-the-schema-off", (SCHEMA,), "structured-output-with-tools"),
    ("ignores-the-schema", (ACTIONS,), "structured-output"),
    ("enforces-only-json", (ACTIONS,), "structured-output"),
    ("references-become-strings", (REFERRING,), "nested-arguments"),
    ("strips-any-of", (), "schema-keywords"),
    ("strips-enum", (), "schema-keywords"),
    ("strips-descriptions", (), "tools"),
    ("rejects-any-of", (), "tools"),
    ("drops-tools", (), "tools"),
    ("drops-tools-past-the-second", (), "tools"),
    ("rejects-tools", (), "tools"),
    ("drops-system-prompt", (), "system-prompt"),
    ("tools-replace-system-prompt", (), "system-prompt"),
    ("cuts-system-prompt", (LONG_SYSTEM,), "system-prompt"),
    ("drops-history", (ACTIONS,), "history"),
    ("drops-earlier-calls", (), "earlier-calls"),
    ("drops-tool-results", (), "tool-results"),
    ("keeps-one-result-of-a-turn", (), "parallel-tool-calls"),
    ("cuts-long-tool-results", (), "long-tool-results"),
    ("drops-images", (IMAGES,), "images"),
    ("drops-images-past-the-second", (IMAGES,), "images"),
    ("rejects-images", (IMAGES,), "images"),
    ("drops-tool-result-images", (IMAGES,), "tool-result-images"),
    ("tool-result-images-as-text", (IMAGES,), "tool-result-images"),
    ("loses-reasoning-and-rejects thinks", (), "second-turn"),
    ("loses-signatures-and-rejects", (), "second-turn"),
    ("drops-replayed-reasoning thinks", (), "replayed-reasoning"),
    ("error-inside-a-200", (), "answers"),
    ("error-after-partial-text", (), "answers"),
    ("empty-account", (), "answers"),
    ("bad-key", (), "answers"),
    ("always-rate-limited", (), "answers"),
    ("content-filter", (), "answers"),
    ("another-model", (), "model"),
    ("sometimes-another-model", (), "model"),
    ("mixes-providers", (), "provider"),
    ("lower-precision", ("route.precision=bf16",), "precision"),
    ("response-cache", (), "no-response-cache"),
    ("no-usage", (METERED,), "usage"),
    ("drops-images counts-down-to-hundreds one-word", (IMAGES,), "images"),
    ("drops-images-past-the-second counts-in-sixteens", (IMAGES,), "images"),
    ("drops-tool-result-images counts-to-nearest-256", (IMAGES,), "tool-result-images"),
    ("hidden-output-limit counts-in-thousands", (), "output-length"),
    ("window-leaves-one-token counts-in-sixteens", (), "context"),
    ("drops-tool-messages no-usage", (), "tool-results"),
]
# Faults that do no harm to a run, or that a weak model can mimic. They are shown, and admitted.
SHOWN = [
    ("cut-call-labelled-finished", (), "stop-reason", "unsupported"),
    ("cut-text-labelled-finished", (), "stop-reason", "unsupported"),
    ("calls-labelled-stop", (), "stop-reason", "unsupported"),
    ("ids-recur-across-turns", (), "call-ids", "unsupported"),
    ("reasoning-uses-the-cap", (), "reasoning-budget", "unsupported"),
    ("generic-template", (), "chat-template", "unsupported"),
    ("reasoning-left-out-of-usage thinks", (), "usage", "unsupported"),
    ("calls-left-as-bare-json", (), "tool-calls", "inconclusive"),
    ("stops-after-one-call", (PARALLEL,), "parallel-tool-calls", "inconclusive"),
    ("ignores-effort", ("model.reasoning_effort=high",), "reasoning-effort", "inconclusive"),
    ("answers-to-any-name", (), "model", "inconclusive"),
    ("response-cache-with-new-ids", (), "no-response-cache", "inconclusive"),
    ("counts-before-it-drops drops-system-prompt", (), "system-prompt", "inconclusive"),
    ("counts-before-it-drops drops-tool-results", (), "tool-results", "inconclusive"),
    ("counts-before-it-drops cuts-input-at-the-start", (), "context", "inconclusive"),
]
# No built-in scaffold sends this, so it is caught in the tests of a user's own client.
ELSEWHERE = {"drops-later-system-prompt"}
LOSSES = [
    ("cuts-input-at-the-start", "context"),
    ("drops-oldest-messages", "context"),
    ("drops-system-prompt", "system-prompt"),
    ("drops-tool-results", "tool-results"),
    ("cuts-long-tool-results", "long-tool-results"),
    ("drops-tools", "tools"),
    ("strips-any-of", "schema-keywords"),
    ("drops-earlier-calls", "earlier-calls"),
]


def names(table):
    return [row[0] for row in table]


@pytest.mark.parametrize(("switches", "overrides", "named"), REFUSED, ids=names(REFUSED))
def test_a_fault_is_refused_under_its_own_name(switches, overrides, named):
    report = check_on(switches, *overrides)
    assert report.verdict == "refused"
    assert found(report, "unsupported", required=True) == set(named.split())
    for each in report.findings:
        assert each.verdict != "unsupported" or (each.component == "route" and each.fix)


@pytest.mark.parametrize(("switches", "overrides", "named", "verdict"), SHOWN, ids=names(SHOWN))
def test_a_harmless_or_unprovable_fault_is_shown_and_admitted(switches, overrides, named, verdict):
    report = check_on(switches, *overrides)
    assert report.verdict == "ready"
    assert named in found(report, verdict) - found(check_on("", *overrides), verdict)


def test_every_fault_has_a_test_and_a_capability_in_the_spec():
    every = {name for name, (_, code) in SWITCHES.items() if code.__module__ == faults.__name__}
    tested = {name for row in names(REFUSED + SHOWN) for name in row.split()}
    assert every - tested == ELSEWHERE
    spec = (ROOT / "spec/preflight.md").read_text()
    capabilities = {name for row in REFUSED + SHOWN for name in row[2].split()}
    assert capabilities <= set(re.findall(r"`([a-z-]+)`", spec))


@pytest.mark.parametrize(("switch", "named"), LOSSES, ids=names(LOSSES))
@pytest.mark.parametrize(
    ("oddity", "overrides"),
    [
        ("one-word", ()),
        ("counts-down-to-hundreds hidden-system-prompt passing-500s", ()),
        ("prompt-cache", ("route.api=anthropic-messages",)),
        ("thinks", ("route.api=openai-responses", STREAM)),
    ],
    ids=["weak", "coarse", "messages", "responses"],
)
def test_a_silent_loss_is_caught_on_an_odd_route_too(switch, named, oddity, overrides):
    report = check_on(f"{switch} {oddity}", *overrides)
    assert found(report, "unsupported", required=True) == {named}


@pytest.mark.parametrize(("switch", "named"), LOSSES[:5], ids=names(LOSSES[:5]))
def test_without_usage_an_able_model_shows_a_loss_and_a_weak_one_leaves_it_open(switch, named):
    assert found(check_on(f"{switch} no-usage"), "unsupported") == {named}
    report = check_on(f"{switch} no-usage one-word")
    assert report.verdict == "ready"
    assert named in found(report, "inconclusive")


@pytest.mark.parametrize("switch", ["cuts-input-at-the-start", "rejects-long-input"])
def test_the_evidence_brackets_the_real_window(switch):
    evidence = finding(check_on(switch), "context").evidence.replace(",", "")
    low, high = map(int, re.search(r"between (\d+) and (\d+)", evidence).groups())
    assert 0.8 * faults.WINDOW < low <= faults.WINDOW < high < 1.3 * low


@pytest.mark.parametrize("switch", ["rejects-any-of", "drops-tools-past-the-second", "strips-enum"])
def test_the_tool_at_fault_is_named_and_no_other(switch):
    evidence = next(f.evidence for f in check_on(switch).findings if f.verdict == "unsupported")
    assert re.findall("list_orders|get_order|set_status", evidence) == ["set_status"]


@pytest.mark.parametrize(
    ("switch", "named", "fix"),
    [
        ("rejects-temperature", "parameters", "remove model.temperature"),
        (
            "rejects-max-tokens",
            "output-cap",
            'set route.max_tokens_field = "max_completion_tokens"',
        ),
    ],
)
def test_the_fix_names_the_key_to_change(switch, named, fix):
    assert finding(check_on(switch), named).fix == fix


def test_a_lost_last_image_is_caught_whatever_the_order_of_the_colours(monkeypatch):
    monkeypatch.setattr(random.SystemRandom, "sample", lambda _, colours, k: sorted(colours)[::-1])
    report = check_on("drops-images-past-the-second", IMAGES, contract=ARITHMETIC)
    assert found(report, "unsupported") == {"images"}


def test_an_empty_account_is_not_asked_twice():
    report = check_on("empty-account")
    assert report.routes["model"].requests == 1
    assert "route.out-of-credit" in finding(report, "answers").evidence


def test_a_dead_route_gives_one_finding():
    report = check(ARITHMETIC, f"route.base_url=http://127.0.0.1:{free_port()}/v1")
    [only] = [each for each in report.findings if each.component == "route"]
    assert (report.verdict, only.capability) == ("refused", "answers")
    assert "route.unreachable" in only.evidence


@pytest.mark.parametrize(
    "switch", ["drops-tools", "drops-system-prompt", "rejects-long-input", "response-cache"]
)
def test_a_fault_that_the_contract_never_meets_does_not_refuse_it(switch):
    assert check_on(switch, contract=ARITHMETIC).verdict == "ready"


@pytest.mark.parametrize(("switch", "verdict"), [("", "supported"), (LOSSES[0][0], "unsupported")])
def test_one_hang_of_the_large_request_does_not_hide_the_answer(switch, verdict):
    server, hung = FaultServer(switch.split()), []

    async def handle(request):
        if len(await request.read()) > 20_000 and not hung:
            hung.append(request)
            await asyncio.Event().wait()
        return await server.handle(request)

    with serve(handle) as url:
        report = check(ORDERS, f"route.base_url={url}", "budget.request_timeout_s=2")
    assert hung and "context" in found(report, verdict)


def test_a_quota_that_runs_out_halfway_stops_the_probes_and_blames_no_capability():
    def quota(it):
        if it.number > 8:
            raise Refusal(429, "Come back tomorrow.", {"retry-after": "86400"})

    with fault_server() as server:
        server.switches.append((GATE, quota))
        report = check(ORDERS, f"route.base_url={server.url}")
    assert (found(report, "unsupported"), len(server.bodies)) == (set(), 9)
    assert "the probes had to stop" in finding(report, "answers", "inconclusive").evidence
