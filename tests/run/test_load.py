"""The run's own load is never scored as the route's failure."""

import asyncio

import pytest
from aiohttp import web

from evalpact_runner.pacing import sender
from evalpact_runner.pacing.limiter import AdaptiveLimit
from tests.support.bundles import asked
from tests.support.commands import call, call_json, lines, questions, write_contract
from tests.support.servers import scripted_route


def refusal(status=429, message="Rate limit reached", **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


class Tier:
    """Always right, but refuses what is above so many requests at once."""

    def __init__(self, most, refuse=refusal):
        self.most, self.refuse = most, refuse
        self.under_way = self.refused = 0
        self.seen = []

    async def __call__(self, body):
        if self.under_way >= self.most:
            self.refused += 1
            return self.refuse()
        self.under_way += 1
        self.seen.append(self.under_way)
        try:
            await asyncio.sleep(0.03)
        finally:
            self.under_way -= 1
        return asked(body) and "42"


class Slots:
    """Always right. It queues, and goes on with a request whose client has left."""

    def __init__(self, slots, seconds):
        self.slots, self.seconds = asyncio.Semaphore(slots), seconds

    async def __call__(self, body):
        await asyncio.shield(self.work())
        return asked(body) and "42"

    async def work(self):
        async with self.slots:
            await asyncio.sleep(self.seconds)


def run(tmp_path, route, tasks, *flags, status=0, **tables):
    contract = write_contract(tmp_path, route.url, questions(tasks), **tables)
    return call_json("run", contract, "--out", tmp_path / "out", *flags, status=status)


def throttles(bundle):
    events = (event for line in lines(bundle / "traces.jsonl") for event in line["events"])
    return [event["details"] for event in events if event.get("kind") == "throttled"]


@pytest.mark.parametrize(
    "refuse",
    [
        refusal,
        lambda: refusal(**{"Retry-After": "1"}),
        lambda: refusal(503, "server busy, please try again.  maximum pending requests exceeded"),
    ],
    ids=["429", "retry-after", "ollama's full queue"],
)
def test_a_route_that_refuses_above_three_at_once_scores_in_full(tmp_path, refuse):
    cause = "route.rate-limit" if refuse().status == 429 else "route.server-error"
    tier = Tier(3, refuse)
    with scripted_route(tier) as route:
        summary = run(tmp_path, route, 40, "--concurrency", 30)
    bundle = tmp_path / "out"
    assert summary["score"] == 1
    assert {trial["usage"]["retries"] for trial in lines(bundle / "trials.jsonl")} == {0}
    assert summary["metrics"]["throttled_requests"] == len(throttles(bundle)) > 0
    assert {each["cause"] for each in throttles(bundle)} == {cause}
    assert "throttled" in call("report", bundle).stdout
    assert call_json("replay", bundle)["identical"]


def test_the_concurrency_rises_again_but_not_above_the_flag(tmp_path):
    tier = Tier(1)

    async def play(body):
        tier.most = 100 if (asked(body) or 0) > 10 else 1
        return await tier(body)

    with scripted_route(play) as route:
        assert run(tmp_path, route, 300, "--concurrency", 5)["score"] == 1
    assert tier.refused
    assert max(tier.seen[-50:]) == max(tier.seen) == 5


@pytest.mark.parametrize("limit", ["request_timeout_s", "trial_timeout_s"])
def test_time_in_the_queue_of_a_one_slot_server_fails_no_trial(tmp_path, limit):
    with scripted_route(Slots(1, 0.25)) as route:
        assert run(tmp_path, route, 16, budget={limit: 1})["score"] == 1
    assert call_json("replay", tmp_path / "out")["identical"]


def test_a_request_that_times_out_alone_is_charged_with_exact_retries(tmp_path):
    async def play(body):
        await asyncio.sleep(60 if asked(body) == 2 else 0.05)
        return asked(body) and "42"

    with scripted_route(play) as route:
        budget = {"request_timeout_s": 0.5, "retries": 1}
        assert run(tmp_path, route, 8, budget=budget)["score"] == 7 / 8
    (failed,) = [t for t in lines(tmp_path / "out" / "trials.jsonl") if t["cause"]]
    assert (failed["task"], failed["cause"]) == ("q2", "route.timeout")
    assert (failed["usage"]["requests"], failed["usage"]["retries"]) == (2, 1)


def test_a_slow_trial_on_a_route_with_no_queue_gets_no_second_chance(tmp_path):
    """It takes many steps the first time, and would be lucky the second."""

    async def play(body):
        await asyncio.sleep(0.2)
        first_go = [len(b["messages"]) for b in route.bodies if asked(b) == 2].count(1) == 1
        return [("look", {})] if asked(body) == 2 and first_go else asked(body) and "42"

    with scripted_route(play) as route:
        tables = {"scaffold": {"kind": "tool-loop"}, "budget": {"trial_timeout_s": 1}}
        assert run(tmp_path, route, 8, **tables)["score"] == 7 / 8
    assert [each["requests"] for each in throttles(tmp_path / "out")] == [1]
    assert call_json("replay", tmp_path / "out")["identical"]


def test_a_queue_that_starts_above_eight_and_spares_small_requests_is_found(tmp_path):
    slots = Slots(8, 0.4)
    with scripted_route(lambda body: asked(body) and slots(body)) as route:
        summary = run(tmp_path, route, 48, "--concurrency", 48, budget={"trial_timeout_s": 1})
    assert summary["score"] == 1
    assert summary["metrics"]["throttled_requests"] >= len(throttles(tmp_path / "out")) > 0


def test_a_gateway_that_gives_up_on_our_queue_fails_no_trial(tmp_path):
    slots = Slots(1, 0.15)

    async def play(body):
        try:
            return await asyncio.wait_for(slots(body), 0.5)
        except TimeoutError:
            return refusal(504, "Gateway Time-out")

    with scripted_route(play) as route:
        assert run(tmp_path, route, 12)["score"] == 1


def test_a_routes_own_errors_stay_in_the_score_beside_throttling(tmp_path):
    tier = Tier(2)

    async def play(body):
        answer = await tier(body)
        return refusal(500, "broken") if answer == "42" and asked(body) % 5 == 0 else answer

    with scripted_route(play) as route:
        assert run(tmp_path, route, 20, budget={"retries": 1})["score"] == 0.8
    failed = [t for t in lines(tmp_path / "out" / "trials.jsonl") if t["cause"]]
    assert {(t["cause"], t["usage"]["requests"]) for t in failed} == {("route.server-error", 2)}


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "3600"}], ids=["endless", "an hour"])
def test_throttling_that_does_not_end_halts_the_run_for_resume(tmp_path, monkeypatch, headers):
    monkeypatch.setattr(sender, "LONGEST_HINT_S", 1)
    spent = True

    def play(body):
        return refusal(**headers) if spent and (asked(body) or 0) > 4 else asked(body) and "42"

    with scripted_route(play) as route:
        contract = write_contract(tmp_path, route.url, questions(12))
        errors = call("run", contract, "--out", tmp_path / "out", status=4).stderr
        assert "route.throttled" in errors
        assert {t["outcome"] for t in lines(tmp_path / "out" / "trials.jsonl")} == {"passed"}
        spent = False
        assert call_json("resume", tmp_path / "out")["score"] == 1


def test_a_level_backs_off_longer_each_time_that_a_rise_is_refused():
    level, waits = AdaptiveLimit(), []
    level.lower(3)
    for _ in range(3):
        replies = 0
        while level.now == 3:
            level.answered(0.1)
            replies += 1
        waits.append(replies)
        level.lower(3)
    assert waits == [6, 12, 24]
