import json
from collections import Counter

import jsonschema
import pytest
from aiohttp import web

from evalpact.resources import schema
from tests.support.bundles import answering, asked, run, snapshot
from tests.support.commands import ROOT, call, call_json, lines, questions, write_contract
from tests.support.servers import mock_route


def error(status, code="server_error", **headers):
    body = {"error": {"message": code, "type": code, "code": code}}
    return web.json_response(body, status=status, headers={"Retry-After": "0", **headers})


@pytest.mark.parametrize(
    ("example", "score", "causes"),
    [("arithmetic", 2 / 3, {"answer.wrong": 1}), ("orders", 0, {"state.missing-change": 6})],
)
def test_the_plain_examples_run_as_they_stand(tmp_path, example, score, causes):
    contract = ROOT / "tests" / "examples" / example / "contract.toml"
    with mock_route() as route:
        url = f"route.base_url={route.url}"
        summary = call_json("run", contract, "--set", url, "--out", tmp_path / "out")
    assert (summary["score"], summary["causes"]) == (pytest.approx(score), causes)
    assert summary == json.loads((tmp_path / "out" / "summary.json").read_text())
    assert call_json("verify", tmp_path / "out")["verified"]
    assert call_json("replay", tmp_path / "out")["identical"]
    for name in ("trial", "trace"):
        for line in lines(tmp_path / "out" / f"{name}s.jsonl"):
            jsonschema.validate(line, schema(name))


def test_a_lasting_500_fails_its_tasks_after_exactly_the_retry_budget(tmp_path):
    def play(body):
        number = asked(body)
        return None if number is None else "42" if number % 10 else error(500)

    ran = run(tmp_path, play, "--concurrency", 1, tasks=questions(100), budget={"retries": 2})
    assert (ran.summary["score"], ran.summary["causes"]) == (0.9, {"route.server-error": 10})
    seen = Counter(filter(None, map(asked, ran.route.bodies)))
    assert seen == {n: 1 if n % 10 else 3 for n in range(1, 101)}
    failed = next(trial for trial in ran.trials if trial["task"] == "q10")
    assert [stage["status"] for stage in failed["stages"].values()] == [
        *["passed"] * 3,
        "failed",
        "skipped",
    ]
    assert (failed["usage"]["requests"], failed["usage"]["retries"]) == (3, 2)
    assert len(ran.events("retry")) == 20
    controls = [note["details"] for note in ran.events("note") if note["kind"] == "control"]
    assert [control["worked"] for control in controls] == [True] * 30


def test_an_error_that_is_not_transient_is_not_retried(tmp_path):
    ran = run(
        tmp_path,
        lambda body: error(400, "bad_request") if asked(body) else None,
        tasks=questions(1),
        budget={"retries": 5},
    )
    assert (ran.trial["cause"], len(ran.sent("Question 1"))) == ("route.rejected", 1)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda: error(503), "route.outage"),
        (lambda: error(401, "invalid_api_key"), "route.auth"),
        (lambda: error(429, "insufficient_quota"), "route.out-of-credit"),
    ],
)
def test_a_route_that_dies_halfway_halts_the_run_and_zeroes_nothing(tmp_path, reply, cause):
    answered = []

    def play(body):
        if len(answered) >= 50:
            return reply()
        if asked(body):
            answered.append(body)
            return "42"
        return None

    ran = run(tmp_path, play, status=4, tasks=questions(100), budget={"retries": 1})
    counts = ran.summary["counts"]
    assert (ran.summary["score"], counts["passed"], counts["pending"]) == (None, 50, 50)
    assert lines(ran.bundle / "log.jsonl")[-1]["cause"] == cause
    assert call_json("verify", ran.bundle, status=4)["pending"] == 50


def test_a_bundle_is_never_overwritten(tmp_path):
    ran = run(tmp_path, answering("42"))
    before = snapshot(ran.bundle)
    result = call("run", tmp_path / "source" / "contract.toml", "--out", ran.bundle, status=2)
    assert "never overwritten" in result.stderr
    assert snapshot(ran.bundle) == before


def test_bundles_are_numbered_when_no_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock_route() as route:
        contract = write_contract(tmp_path, route.url)
        shown = [call("run", contract).stdout for _ in range(2)]
    assert [text.splitlines()[-1] for text in shown] == [
        "bundle runs/test-0001",
        "bundle runs/test-0002",
    ]


@pytest.mark.parametrize(
    ("flags", "tasks"), [(("--limit", 2), ["q1", "q2"]), (("--task", "q3"), ["q3"])]
)
def test_a_subset_is_recorded_as_one(tmp_path, flags, tasks):
    ran = run(tmp_path, answering("42"), *flags)
    assert sorted(trial["task"] for trial in ran.trials) == tasks
    options = json.loads((ran.bundle / "manifest.json").read_text())["options"]
    assert options["limit"] or options["tasks"]
    assert call_json("verify", ran.bundle)["verified"]


def test_bad_input_gives_one_message_and_no_bundle(tmp_path, monkeypatch):
    monkeypatch.delenv("NO_SUCH_KEY", raising=False)
    out = tmp_path / "out"
    with mock_route() as route:
        url = route.url
        contract = write_contract(tmp_path, url)
        for arguments, words in [
            ((tmp_path / "absent.toml",), "absent.toml"),
            ((contract, "--task", "q33"), "did you mean 'q3'"),
            ((contract, "--set", "route.api_key_env=NO_SUCH_KEY"), "NO_SUCH_KEY"),
            ((contract, "--set", "budget.trails=2"), "trials"),
            ((contract, "--workers", 2, "--cluster", "tcp://127.0.0.1:1"), "choose one"),
        ]:
            assert words in call("run", *arguments, "--out", out, status=2).stderr
            assert call_json("run", *arguments, "--out", out, status=2)
        assert route.stats["requests"] == 0
    refused = call("run", contract, "--out", out, status=3)
    assert "no task was sent" in refused.stdout
    assert not out.exists()


def test_an_open_question_leaves_its_task_unscored_and_unsent(tmp_path):
    tasks = questions(2)
    tasks[0]["open_questions"] = ["Which base?"]
    ran = run(tmp_path, answering("42"), status=4, tasks=tasks)
    unscored = next(trial for trial in ran.trials if trial["task"] == "q1")
    assert (unscored["cause"], unscored["score"]) == ("spec.open-question", None)
    assert unscored["stages"]["spec"]["status"] == "failed"
    assert ran.summary["bounds"] == [0.5, 1]
    assert not ran.sent("Question 1")
    assert call_json("replay", ran.bundle)["identical"]


def test_a_missed_gate_exits_1(tmp_path):
    gates = {"gates": [{"metric": "score", "min": 0.5}]}
    assert run(tmp_path, answering("41"), status=1, grader=gates).summary["score"] == 0


def test_each_trial_sends_its_own_seed_and_nothing_undeclared(tmp_path):
    ran = run(
        tmp_path, answering("42"), tasks=questions(1), model={"seed": 7}, budget={"trials": 3}
    )
    bodies = ran.sent("Question 1")
    assert sorted(body["seed"] for body in bodies) == [7, 8, 9]
    assert set(bodies[0]) == {"model", "messages", "max_tokens", "temperature", "seed"}


def test_a_bundle_can_be_run_again_as_its_contract(tmp_path):
    first = run(tmp_path, answering("41"), "--limit", 2)
    with mock_route() as route:
        url = f"route.base_url={route.url}"
        again = call_json("run", first.bundle, "--set", url, "--out", tmp_path / "again")
    assert (again["score"], again["counts"]["planned"]) == (1, 2)
    heads = [
        json.loads((each / "run.json").read_text()) for each in (first.bundle, tmp_path / "again")
    ]
    assert heads[0]["digest"] == heads[1]["digest"]


MEETING = """
import threading
everyone = threading.Barrier(40, timeout=60)

def check(case):
    if not case.work.is_reference and case.work.answer:
        everyone.wait()
    return case.work.answer == "42"
"""


def test_slow_checks_do_not_queue_up_behind_each_other(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "meeting.py").write_text(MEETING)
    grader = {"checks": [{"kind": "python", "function": "meeting:check"}]}
    ran = run(tmp_path, answering("42"), "--concurrency", 40, tasks=questions(40), grader=grader)
    assert ran.summary["score"] == 1


def test_what_a_contracts_code_prints_stays_out_of_the_json(tmp_path):
    (tmp_path / "loud.py").write_text(
        "def check(case):\n    print('grading')\n    return case.work.answer == '42'"
    )
    with mock_route() as route:
        grader = {"checks": [{"kind": "python", "function": "loud:check"}]}
        contract, out = write_contract(tmp_path, route.url, grader=grader), tmp_path / "out"
        for command in (("preflight", contract), ("run", contract, "--out", out), ("replay", out)):
            result = call(*command, "--json")
            assert json.loads(result.stdout)
            assert "grading" in result.stderr
