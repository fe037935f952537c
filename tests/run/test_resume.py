import asyncio
import json
import os
import random
import resource
import signal
import threading
import time
from collections import Counter
from functools import partial

import pytest

from tests.run.test_execute import error
from tests.support.bundles import SHIP_TASK, answering, asked, run, run_orders, snapshot, start
from tests.support.commands import call, call_json, lines, questions, write_contract
from tests.support.servers import mock_route, script, scripted_route


def recorded(bundle):
    path = bundle / "trials.jsonl"
    whole = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line)["task"] for line in whole]


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)


def test_a_run_killed_twenty_times_loses_and_doubles_nothing(tmp_path):
    seen, allowed, kills = Counter(), 0, random.Random(5)

    async def play(body):
        if (number := asked(body)) is None:
            return None
        seen[f"q{number}"] += 1
        while seen.total() > allowed:  # So that no amount of load lets the run outpace the test.
            await asyncio.sleep(0.01)
        return "42" if number % 4 else "41"

    bundle, paid = tmp_path / "bundle", {}
    with scripted_route(play) as route:
        command = ("run", write_contract(tmp_path, route.url, questions(2000)), "--out", bundle)
        for _ in range(20):
            moment = seen.total() + kills.randrange(1, 60)
            allowed = moment + 30
            process = start(*command)
            wait_until(lambda: seen.total() >= moment, process)  # noqa: B023
            time.sleep(kills.random() / 200)
            process.kill()
            process.communicate()
            paid = {task: seen[task] for task in recorded(bundle)} | paid
            command = ("resume", bundle)
        allowed = 10**9
        summary = call_json("resume", bundle)
    assert len(paid) > 200
    assert Counter(recorded(bundle)) == {f"q{n}": 1 for n in range(1, 2001)}
    assert summary["score"] == 0.75
    assert {task: seen[task] for task in paid} == paid
    assert call_json("verify", bundle)["verified"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_seals_what_has_ended_and_one_writer_is_let_in(tmp_path, number):
    release = threading.Event()

    async def play(body):
        while (asked(body) or 0) > 5 and not release.is_set():
            await asyncio.sleep(0.01)
        return "42" if asked(body) else None

    bundle = tmp_path / "bundle"
    with scripted_route(play) as route:
        contract = write_contract(tmp_path, route.url, questions(20))
        # A shell's background job ignores SIGINT, and so would all that it starts.
        heeded = partial(signal.signal, number, signal.SIG_DFL)
        process = start("run", contract, "--out", bundle, preexec_fn=heeded)
        wait_until(lambda: len(recorded(bundle)) == 5, process)
        assert "another evalpact is writing" in call("resume", bundle, status=2).stderr
        process.send_signal(number)
        _, errors = process.communicate()
        assert (process.returncode, "run.interrupted" in errors) == (4, True)
        assert call_json("verify", bundle, status=4)["pending"] == 15
        with (bundle / "trials.jsonl").open("a") as file:
            file.write('{"task": "q9", "tri')
        release.set()
        assert call_json("resume", bundle)["score"] == 1
    assert len(recorded(bundle)) == 20
    assert [e["torn_bytes"] for e in lines(bundle / "log.jsonl") if "torn_bytes" in e] == [19]


def test_a_full_disk_halts_the_run_resumably(tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    bundle = tmp_path / "bundle"
    with mock_route() as route:
        contract = write_contract(tmp_path, route.url, questions(300))
        quiet = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        process = start("run", contract, "--out", bundle, preexec_fn=small_disk, env=quiet)
        _, errors = process.communicate()
        assert (process.returncode, "run.write-failed" in errors) == (4, True), errors
        assert 0 < len(recorded(bundle)) < 300
        assert call_json("resume", bundle)["score"] == 1
    assert call_json("verify", bundle)["verified"]


def test_a_changed_contract_is_refused_and_a_finished_run_is_left_alone(tmp_path):
    ran = run(tmp_path, answering("42"))
    before = snapshot(ran.bundle)
    refused = call("resume", ran.bundle, "--set", "model.temperature=0.1", status=2)
    assert "model changed" in refused.stderr
    assert call_json("resume", ran.bundle) == ran.summary
    assert snapshot(ran.bundle) == before
    (ran.bundle / "manifest.json").unlink()
    tasks = ran.bundle / "inputs" / "tasks.jsonl"
    tasks.write_text(tasks.read_text().replace('"42"', '"43"'))
    assert "grader changed" in call("resume", ran.bundle, status=2).stderr


FLAKY = """
import os
from contextlib import asynccontextmanager
from evalpact.rig import Observation

def check(case):
    if os.environ["BROKEN"] == "check" and case.work.answer == "42 ":
        raise RuntimeError("the checker is down")
    return case.work.answer.strip() == "42"

class Place:
    opened = 0
    async def tools(self): return ()
    async def apply(self, gold): return False
    async def observe(self): return Observation()
    @asynccontextmanager
    async def open(self, task):
        if os.environ["BROKEN"] == "place" and os.path.exists(os.environ["BUNDLE"]):
            raise RuntimeError("the place is down")
        yield self

def build(settings, contract):
    return Place()
"""


@pytest.mark.parametrize(
    ("broken", "cause", "requests"),
    [("check", "grader.crashed", (3, 3)), ("place", "environment.setup-failed", (0, 3))],
)
def test_unscored_trials_are_mended_without_paying_twice(
    tmp_path, monkeypatch, broken, cause, requests
):
    bundle = tmp_path / "bundle"
    monkeypatch.setenv("BROKEN", broken)
    monkeypatch.setenv("BUNDLE", str(bundle))
    (tmp_path / "flaky.py").write_text(FLAKY)
    with scripted_route(answering("42 ")) as route:
        contract = write_contract(
            tmp_path,
            route.url,
            environment={"kind": "flaky:build"},
            grader={"checks": [{"kind": "python", "function": "flaky:check"}]},
        )
        first = call_json("run", contract, "--out", bundle, status=4)
        before = sum(map(bool, map(asked, route.bodies)))
        monkeypatch.setenv("BROKEN", "nothing")
        mended = call_json("resume", bundle)
        assert (before, sum(map(bool, map(asked, route.bodies)))) == requests
    assert (first["score"], first["causes"], mended["score"]) == (None, {cause: 3}, 1)
    assert [line["attempt"] for line in lines(bundle / "trials.jsonl")] == [1, 1, 1, 2, 2, 2]
    assert call_json("verify", bundle)["verified"]
    assert call_json("replay", bundle)["identical"]


def test_a_second_pass_is_reported_beside_the_first_and_never_replaces_it(tmp_path):
    ran = run(
        tmp_path,
        lambda body: {1: "41", 2: error(500), 3: "42"}.get(asked(body)),
    )
    first = (ran.bundle / "trials.jsonl").read_bytes()
    with scripted_route(answering("42")) as route:
        url = f"route.base_url={route.url}"
        shown = call("resume", ran.bundle, "--second-pass", "--set", url).stdout
        assert list(filter(None, map(asked, route.bodies))) == [2]
    assert "score 0.33" in shown
    assert "With a second pass, beside the first pass: 0.67" in shown
    assert (ran.bundle / "trials.jsonl").read_bytes() == first
    assert call_json("verify", ran.bundle)["verified"]
    assert call_json("replay", ran.bundle)["trials"] == 4


@pytest.mark.parametrize(
    ("key", "limit", "cause"),
    [("run_tokens", 100, "budget.run-tokens"), ("run_cost", 0.1, "budget.run-cost")],
)
def test_a_run_wide_limit_holds_across_resumes_until_it_is_raised(tmp_path, key, limit, cause):
    bundle, price = tmp_path / "bundle", {"price": {"input": 1000, "output": 1000}}
    with scripted_route(answering("42")) as route:
        contract = write_contract(
            tmp_path, route.url, questions(20), route=price, budget={key: limit}
        )
        assert cause in call("run", contract, "--out", bundle, "--concurrency", 1, status=4).stderr
        done = recorded(bundle)
        assert cause in call("resume", bundle, status=4).stderr
        assert recorded(bundle) == done == ["q1", "q2", "q3", "q4", "q5"]
        assert call_json("resume", bundle, "--set", f"budget.{key}=100000")["score"] == 1
    resumes = [entry for entry in lines(bundle / "log.jsonl") if entry["event"] == "resume"]
    assert resumes[-1]["limits"] == {key: 100000}


def test_the_run_time_limit_cuts_trials_off_as_pending(tmp_path):
    async def play(body):
        await asyncio.sleep(60 if asked(body) else 0)

    ran = run(tmp_path, play, status=4, budget={"run_timeout_s": 0.2})
    assert ran.summary["counts"]["pending"] == 3
    assert lines(ran.bundle / "log.jsonl")[-1]["cause"] == "budget.run-time"


@pytest.mark.parametrize(
    "override",
    ['grader.gates=[{metric="score", min=0.9}]', "route.price={input=1, output=1}", "name=other"],
)
def test_an_override_that_the_bundle_would_contradict_is_refused(tmp_path, override):
    ran = run(tmp_path, answering("42"))
    refused = call("resume", ran.bundle, "--set", override, status=2)
    assert f"{override.partition('=')[0]} changed" in refused.stderr


def test_a_resume_that_can_mend_nothing_keeps_the_digest(tmp_path):
    idle = SHIP_TASK | {"id": "idle", "gold": {"sql": "DELETE FROM orders WHERE id = 0"}}
    with scripted_route(script({})) as route:
        ran = run_orders(tmp_path, script({}), tasks=[SHIP_TASK, idle], status=4)
        before = snapshot(ran.bundle)
        again = call_json("resume", ran.bundle, "--set", f"route.base_url={route.url}", status=4)
    assert again["causes"]["grader.unsound-task"] == 1
    assert snapshot(ran.bundle) == before


def test_a_task_that_stays_unsound_does_not_keep_a_run_from_ending(tmp_path):
    idle = SHIP_TASK | {"id": "idle", "gold": {"sql": "DELETE FROM orders WHERE id = 0"}}
    ran = run_orders(tmp_path, script({}), tasks=[SHIP_TASK, idle], status=4)
    (ran.bundle / "manifest.json").unlink()
    with scripted_route(script({})) as route:
        again = call_json("resume", ran.bundle, "--set", f"route.base_url={route.url}", status=4)
    assert again == ran.summary
    assert call_json("verify", ran.bundle)["verified"]


def test_an_unscored_trial_of_a_second_pass_is_mended_without_paying_twice(tmp_path, monkeypatch):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "flaky.py").write_text(FLAKY)
    monkeypatch.setenv("BROKEN", "check")
    checks = {"checks": [{"kind": "python", "function": "flaky:check"}]}
    ran = run(tmp_path, lambda b: {1: "42", 2: error(500), 3: "42"}.get(asked(b)), grader=checks)
    with scripted_route(answering("42 ")) as route:
        again = ("resume", ran.bundle, "--second-pass", "--set", f"route.base_url={route.url}")
        assert "With a second pass, beside the first pass: none" in call(*again).stdout
        monkeypatch.setenv("BROKEN", "nothing")
        assert "With a second pass, beside the first pass: 1.00" in call(*again).stdout
        assert list(filter(None, map(asked, route.bodies))) == [2]
    assert call_json("replay", ran.bundle)["identical"]
