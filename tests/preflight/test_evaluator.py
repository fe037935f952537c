"""The evaluator's own side is checked too, and no route is used for it."""

import sys

import pytest

from tests.preflight.cases import ORDERS, check, finding, found
from tests.preflight.fault_server import fault_server
from tests.support.commands import call_json, lines, write_contract

ROOT = ORDERS.parent
SHIP = {"id": "ship", "prompt": "Ship 17.", "gold": {"sql": "UPDATE orders SET status = 'x'"}}
SET_STATUS = {
    "name": "set_status",
    "description": "Change every order.",
    "sql": "UPDATE orders SET status = :status",
    "parameters": {"type": "object", "properties": {"status": {"type": "string"}}},
}


def desk(folder, *tasks, url="http://127.0.0.1:9/v1", **environment):
    (folder / "world.sql").write_text((ROOT / "world.sql").read_text())
    return write_contract(
        folder,
        url,
        [SHIP, *tasks],
        scaffold={"kind": "tool-loop"},
        environment={"kind": "sqlite", "setup": "world.sql", "tools": [SET_STATUS]} | environment,
        grader={"checks": [{"kind": "state-diff"}]},
    )


def task(gold):
    return {"id": "other", "prompt": "Do it.", "gold": gold}


def test_without_route_probes_nothing_is_sent():
    with fault_server() as server:
        report = check(ORDERS, f"route.base_url={server.url}", probe_routes=False)
    assert (report.verdict, server.bodies, report.routes) == ("ready", [], {})
    assert found(report, "supported") == {"reset", "reference", "doing-nothing"}


@pytest.mark.parametrize(
    ("gold", "named"),
    [
        ({"sql": "UPDATE orders SET status = 'x' WHERE id = 99"}, "doing-nothing"),
        ({"sql": "UPDATE no_such_table SET status = 'x'"}, "reference"),
        ({"calls": [{"tool": "set_status", "arguments": {}}]}, "reference"),
    ],
    ids=["changes-nothing", "broken-sql", "failing-call"],
)
def test_an_unsound_task_is_set_aside_and_the_others_may_run(tmp_path, gold, named):
    report = check(desk(tmp_path, task(gold)), probe_routes=False)
    assert report.verdict == "partial"
    assert {name: why.cause for name, why in report.set_aside.items()} == {
        "other": "grader.unsound-task"
    }
    assert finding(report, named).tasks == ("other",)


def test_a_task_may_say_that_doing_nothing_is_right(tmp_path):
    report = check(desk(tmp_path, task({"no_change": True})), probe_routes=False)
    assert (report.verdict, found(report, "unsupported")) == ("ready", set())


def test_an_unsound_task_is_unscored_and_never_sent(tmp_path):
    with fault_server() as server:
        idle = task({"sql": "DELETE FROM orders WHERE id = 99"})
        contract = desk(tmp_path, idle, url=server.url)
        summary = call_json("run", contract, "--out", tmp_path / "out", status=4)
    outcomes = {each["task"]: each["outcome"] for each in lines(tmp_path / "out/trials.jsonl")}
    assert (outcomes, summary["score"]) == ({"ship": "failed", "other": "unscored"}, None)
    assert "Do it." not in str(server.bodies)


def test_a_check_that_anything_passes_refuses_the_run(tmp_path):
    contract = write_contract(tmp_path, grader={"checks": [{"kind": "regex", "pattern": "4?2?"}]})
    report = check(contract, probe_routes=False)
    assert (report.verdict, found(report, "unsupported")) == ("refused", {"doing-nothing"})


BRITTLE = """
from evalpact.rig import Verdict

class Brittle:
    async def grade(self, case):
        return Verdict(None if int(case.work.answer) == 42 else "answer.wrong")

def build(settings, contract):
    return Brittle()
"""
LEAKY = """
from contextlib import asynccontextmanager
from evalpact.rig import Observation

class Leaky:
    starts = 0

    async def tools(self):
        return ()

    @asynccontextmanager
    async def open(self, task):
        self.starts += 1
        yield self

    async def apply(self, gold):
        return False

    async def observe(self):
        return Observation(self.starts)

def build(settings, contract):
    return Leaky()
"""


def test_an_environment_that_does_not_reset_refuses_the_run(tmp_path):
    (tmp_path / "leaky.py").write_text(LEAKY)
    contract = write_contract(tmp_path, environment={"kind": "leaky:build"})
    report = check(contract, probe_routes=False)
    assert (report.verdict, found(report, "unsupported")) == ("refused", {"reset"})


@pytest.mark.parametrize(
    ("requires", "named"),
    [
        ({"cpus": 4096}, "cpus"),
        ({"memory_gib": 100_000}, "memory"),
        ({"gpus": 512}, "gpus"),
        ({"programs": ["sh", "no-such-program"]}, "programs"),
        ({"os": "macos" if sys.platform == "linux" else "linux"}, "os"),
    ],
)
def test_a_host_that_falls_short_refuses_the_run(tmp_path, requires, named):
    report = check(write_contract(tmp_path, environment={"requires": requires}), probe_routes=False)
    assert (report.verdict, found(report, "unsupported")) == ("refused", {named})


def test_a_host_that_is_enough_is_admitted(tmp_path):
    requires = {"cpus": 1, "memory_gib": 0.25, "programs": ["sh"]}
    report = check(write_contract(tmp_path, environment={"requires": requires}), probe_routes=False)
    assert report.verdict == "ready"
    assert {"cpus", "memory", "programs"} <= found(report, "supported")


def test_a_check_that_breaks_on_an_empty_answer_is_not_called_too_loose(tmp_path):
    (tmp_path / "brittle.py").write_text(BRITTLE)
    contract = write_contract(tmp_path, grader={"checks": [{"kind": "brittle:build"}]})
    report = check(contract, probe_routes=False)
    assert found(report, "unsupported") == {"empty-work"}
    assert "ValueError" in finding(report, "empty-work").evidence
