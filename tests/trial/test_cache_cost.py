"""A cost is stated only where each kind of token has its rate."""

import json

import pytest

from evalpact.contract.types import Price
from evalpact.rig import Usage
from tests.support.bundles import answering, reseal, rewrite, run
from tests.support.commands import call, call_json, lines, questions, write_contract
from tests.support.servers import ScriptedRoute, scripted_route

PLAIN = {"input": 1000, "output": 1000}


@pytest.fixture(autouse=True)
def caching(monkeypatch):
    """Each task's request is 100 tokens, of which 80 come from the cache, and its reply is 3."""
    usual = ScriptedRoute.completion

    def completion(route, body, move):
        usage = {"prompt_tokens": 100, "completion_tokens": 3}
        usage["prompt_tokens_details"] = {"cached_tokens": 80}
        return usual(route, body, move) | ({"usage": usage} if move == "42" else {})

    monkeypatch.setattr(ScriptedRoute, "completion", completion)


@pytest.mark.parametrize(("rates", "cost"), [({}, None), ({"cached_input": 100}, 0.031)])
def test_cached_tokens_have_a_cost_only_with_their_rate(tmp_path, rates, cost):
    ran = run(tmp_path, answering("42"), tasks=questions(1), route={"price": PLAIN | rates})
    assert ran.summary["usage"]["model"]["cost"] == cost
    call("verify", ran.bundle)
    assert call_json("replay", ran.bundle)["identical"]


@pytest.mark.parametrize(
    ("route", "is_told"),
    [({"price": PLAIN}, True), ({"price": PLAIN | {"cached_input": 1}}, False), ({}, False)],
)
def test_the_run_says_why_a_price_gave_no_cost(tmp_path, route, is_told):
    with scripted_route(answering("42")) as server:
        path = write_contract(tmp_path, server.url, questions(1), route=route)
        said = call("run", path, "--out", tmp_path / "run").stdout
    assert ("cost is unknown" in said) == is_told
    assert ("cost is unknown" in (tmp_path / "run/report.html").read_text()) == is_told


def test_a_limit_counts_a_missing_rate_at_its_highest():
    usage, price = Usage(100, 0, 50, 30), Price(input=1e6, output=1e6)
    assert (usage.known_cost(price), usage.cost(price)) == (None, 20 + 50 + 2 * 30)
    assert usage.known_cost(Price(input=0, output=0)) == 0


def test_a_trials_limit_still_holds(tmp_path):
    tables = {"route": {"price": PLAIN}, "budget": {"trial_cost": 0.1}}
    ran = run(tmp_path, answering("42"), tasks=questions(1), **tables)
    assert ran.trial["cause"] == "budget.cost"


def test_a_runs_limit_still_holds_after_a_kill(tmp_path):
    tables = {"route": {"price": PLAIN}, "budget": {"run_cost": 0.3}}
    out, alone = tmp_path / "out", ("--concurrency", 1)
    with scripted_route(answering("42")) as route:
        contract = write_contract(tmp_path, route.url, questions(9), **tables)
        call("run", contract, "--out", out, *alone, status=4)
        (out / "log.jsonl").write_text("")
        reseal(out)
        call("resume", out, *alone, "--set", "budget.run_cost=0.5", status=4)
    assert len(lines(out / "trials.jsonl")) == 5


def test_the_figure_that_an_earlier_release_stored_still_replays(tmp_path):
    ran = run(tmp_path, answering("42"), tasks=questions(1), route={"price": PLAIN})
    rewrite(ran.bundle / "trials.jsonl", lambda rows: rows[0]["usage"].update(cost=0.103))
    reseal(ran.bundle)
    call("replay", ran.bundle, status=1)
    head = json.loads((ran.bundle / "run.json").read_text())
    (ran.bundle / "run.json").write_text(json.dumps(head | {"grading_rules": 2}))
    reseal(ran.bundle)
    assert call_json("replay", ran.bundle)["identical"]
