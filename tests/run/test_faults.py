"""Outages and load around a model that is always right: only the route's own errors are charged."""

import asyncio
import random
import sys
from collections import Counter

import pytest
from aiohttp import web
from click.testing import CliRunner

from evalpact_runner.cli import evalpact
from evalpact_runner.pacing import sender
from tests.run.test_load import Slots, Tier, refusal, run
from tests.support.bundles import asked
from tests.support.commands import call, call_json, lines, questions, write_contract
from tests.support.servers import scripted_route

AGENT = """
import http.client, json, os, sys, urllib.parse
prompt, patience, then = sys.argv[1], float(sys.argv[2]), sys.argv[3]
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
body = json.dumps({"model": "mock", "messages": [{"role": "user", "content": prompt}]})
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
for _ in range(3 if then == "retry" else 1):
    link = http.client.HTTPConnection(url.netloc, timeout=patience)
    try:
        link.request("POST", "/v1/chat/completions", body, key)
        print(json.load(link.getresponse())["choices"][0]["message"]["content"])
        break
    except TimeoutError:
        link.close()
else:
    sys.exit("no reply") if then == "crash" else print("I cannot say.")
"""
BUDGET = {"trial_timeout_s": 60}
ERRORS = [
    lambda: refusal(400, "API key expired"),
    lambda: refusal(404, "model not found"),
    lambda: web.Response(status=503),
    lambda: refusal(500, "broken"),
    lambda: web.Response(text="<html>Sign in</html>"),
]


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr(sender, "PATIENCE_S", 0.3)


def outside(folder, patience=30, then="crash"):
    (folder / "agent.py").write_text(AGENT)
    command = [sys.executable, "-S", "agent.py", "{{prompt}}", str(patience), then]
    return {"kind": "command", "command": command}


def charged(bundle):
    return {t["task"] for t in lines(bundle / "trials.jsonl") if t["outcome"] == "failed"}


@pytest.mark.parametrize("error", ERRORS)
def test_any_error_for_every_request_halts_the_run_and_resume_mends_it(tmp_path, error):
    answered, mended = [], False

    def play(body):
        if len(answered) >= 6 and not mended:
            return error()
        answered.extend([body] if asked(body) else [])
        return asked(body) and "42"

    with scripted_route(play) as route:
        run(tmp_path, route, 20, status=4)
        assert lines(tmp_path / "out" / "log.jsonl")[-1]["cause"] == "route.outage"
        mended = True
        assert call_json("resume", tmp_path / "out")["score"] == 1


@pytest.mark.parametrize("concurrency", [1, 8])
def test_an_outage_that_ends_while_it_is_probed_is_not_charged(tmp_path, concurrency):
    left = 3

    def play(body):
        nonlocal left
        if left and (left < 3 or asked(body) == 4):
            left -= 1
            return refusal(400, "API key expired")
        return asked(body) and "42"

    with scripted_route(play) as route:
        assert run(tmp_path, route, 12, "--concurrency", concurrency)["score"] == 1


@pytest.mark.parametrize("error", ERRORS)
def test_any_error_from_a_full_server_is_not_charged(tmp_path, error):
    with scripted_route(Tier(4, error)) as route:
        assert run(tmp_path, route, 60, "--concurrency", 16)["score"] == 1
    assert call_json("replay", tmp_path / "out")["identical"]


@pytest.mark.parametrize("then", ["crash", "retry", "fallback"])
def test_an_agent_that_gives_up_in_our_queue_fails_no_trial(tmp_path, then):
    slots = Slots(1, 0.25)
    with scripted_route(lambda body: asked(body) and slots(body)) as route:
        scaffold = outside(tmp_path, 0.6, then)
        assert run(tmp_path, route, 6, scaffold=scaffold, budget=BUDGET)["score"] == 1
    assert call_json("replay", tmp_path / "out")["identical"]


def test_an_agent_that_gives_up_alone_is_charged_and_replays(tmp_path):
    async def play(body):
        await asyncio.sleep(1 if asked(body) == 2 else 0)
        return asked(body) and "42"

    with scripted_route(play) as route:
        run(tmp_path, route, 3, scaffold=outside(tmp_path, 0.5), budget=BUDGET)
    assert charged(tmp_path / "out") == {"q2"}
    assert call_json("replay", tmp_path / "out")["identical"]


def test_the_tasks_own_errors_are_charged_with_few_experiments_alone(tmp_path):
    async def play(body):
        await asyncio.sleep(0.01)
        return asked(body) and ("42" if asked(body) % 3 else refusal(400, "no"))

    with scripted_route(play) as route:
        run(tmp_path, route, 150, "--concurrency", 16)
    assert charged(tmp_path / "out") == {f"q{n}" for n in range(3, 151, 3)}
    sent = Counter(filter(None, map(asked, route.bodies)))
    assert sum(times > 2 for times in sent.values()) <= 16


class Faulty:
    """Always right, but for a few tasks.

    At random requests it goes down, its slots change, and the agent's file is edited or removed.
    """

    def __init__(self, chance, tasks, agent):
        self.own = set(chance.sample(range(1, tasks + 1), chance.randrange(3)))
        self.own_error, self.outage = chance.choice(ERRORS), chance.choice(ERRORS)
        self.tier = Tier(100, chance.choice(ERRORS))
        self.slots = {chance.randrange(tasks): chance.randint(1, 4) for _ in range(2)}
        self.down_at, self.down_for = chance.randrange(tasks), chance.choice([0, 3, 9, 10**6])
        self.spoil_at = chance.randrange(tasks)
        self.spoil = chance.choice([agent.unlink, lambda: agent.write_text("print(41)")])
        self.requests = 0

    async def __call__(self, body):
        if not (self.requests or asked(body)):
            return None
        place, self.requests = self.requests, self.requests + 1
        self.tier.most = self.slots.get(place, self.tier.most)
        if place == self.spoil_at:
            self.spoil()
        if self.down_at <= place < self.down_at + self.down_for:
            return self.outage()
        answer = await self.tier(body)
        return self.own_error() if answer == "42" and asked(body) in self.own else answer


@pytest.mark.parametrize("seed", range(12))
def test_faults_at_random_moments_charge_only_the_routes_own_errors(tmp_path, seed):
    tasks, bundle = 30 if seed % 3 else 10, tmp_path / "out"
    faulty = Faulty(random.Random(seed), tasks, tmp_path / "agent.py")
    own = {f"q{n}" for n in faulty.own}
    with scripted_route(faulty) as route:
        agent = outside(tmp_path)
        scaffold = {} if seed % 3 else agent
        contract = write_contract(
            tmp_path, route.url, questions(tasks), scaffold=scaffold, budget=BUDGET
        )
        ran = CliRunner().invoke(evalpact, ["run", str(contract), "--out", str(bundle)])
        assert ran.exit_code in ((0, 4) if faulty.down_for else (0,)), ran.output
        assert charged(bundle) <= own
        faulty.down_for = 0
        assert call_json("resume", bundle)["score"] == pytest.approx(1 - len(own) / tasks)
    assert charged(bundle) == own
    call("replay", bundle)


def with_side_route(role, url):
    side = {
        "model": {"id": "other", "max_output_tokens": 64},
        "route": {"api": "openai-chat", "base_url": url},
    }
    if role == "judge":
        return {"grader": {"checks": [{"kind": "rubric"}], "judge": side}}
    return {"scaffold": {"kind": "tool-loop"}, "environment": {"user": side | {"max_turns": 1}}}


@pytest.mark.parametrize("role", ["judge", "user"])
def test_a_side_route_that_fills_up_and_then_expires_costs_no_trial(tmp_path, role):
    tier, left = Tier(2, ERRORS[2]), 8

    async def side(body):
        nonlocal left
        if left <= 0:
            return refusal(400, "API key expired")
        if "It is 42" not in str(body):
            return '{"reason": "No.", "met": false}' if "Says 42" in str(body) else None
        if refused := await tier(body):
            return refused
        left -= 1
        return '{"reason": "It is.", "met": true}'

    more = {
        "judge": {"gold": {"rubric": ["Says 42."]}},
        "user": {"user": {"context": "You ask about sums."}, "gold": {"answer": "It is 42."}},
    }
    tasks, bundle = [task | more[role] for task in questions(20)], tmp_path / "out"
    with (
        scripted_route(lambda body: asked(body) and "It is 42.") as route,
        scripted_route(side) as other,
    ):
        contract = write_contract(tmp_path, route.url, tasks, **with_side_route(role, other.url))
        assert "route.outage" in call("run", contract, "--out", bundle, status=4).stderr
        assert tier.refused
        left = 100
        assert call_json("resume", bundle)["score"] == 1
    call("replay", bundle)


def test_an_agent_that_gives_up_while_we_keep_to_a_rate_fails_no_trial(tmp_path):
    with scripted_route(lambda body: asked(body) and "42") as route:
        tables = {"scaffold": outside(tmp_path, 0.5), "route": {"requests_per_minute": 240}}
        contract = write_contract(tmp_path, route.url, questions(5), budget=BUDGET, **tables)
        assert call_json("run", contract, "--out", tmp_path / "out")["score"] == 1
    call("replay", tmp_path / "out")


def test_an_agent_that_we_hold_back_even_alone_is_unscored_until_a_resume(tmp_path):
    limited = True

    def play(body):
        if limited and asked(body) == 2:
            return refusal(**{"Retry-After": "5"})
        return asked(body) and "42"

    with scripted_route(play) as route:
        tables = {"scaffold": outside(tmp_path, 0.5), "budget": BUDGET}
        summary = run(tmp_path, route, 2, "--concurrency", 1, status=4, **tables)
        assert summary["causes"] == {"run.own-load": 1}
        assert call_json("replay", tmp_path / "out")["identical"]
        limited = False
        assert call_json("resume", tmp_path / "out")["score"] == 1


def test_a_route_that_hangs_past_every_trials_time_halts_the_run(tmp_path):
    down = False

    async def play(body):
        nonlocal down
        down = down or asked(body) == 2
        await asyncio.sleep(60 if down else 0)
        return asked(body) and "42"

    with scripted_route(play) as route:
        budget = {"trial_timeout_s": 0.2, "request_timeout_s": 0.4}
        run(tmp_path, route, 4, "--concurrency", 1, budget=budget, status=4)
    assert not charged(tmp_path / "out")
