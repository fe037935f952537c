import asyncio

import pytest

from evalpact.contract.load import load
from evalpact.errors import InputError
from evalpact.rig import Case, Failure
from evalpact.rig.reference import reference_work
from evalpact_runner.assemble import assemble
from evalpact_runner.graders.speedup import Timing, reward
from evalpact_runner.sandbox.sandbox import Sandbox
from tests.support.sandboxes import graded, workspace_contract

# The code states its own time, so that no test here depends on the machine's load.
FILES = {
    "start/code.sh": "right=1 us=100\n",
    "tests/correct.sh": '. ./code.sh; test "$right" = 1 && echo $EVALPACT_TOKEN',
    "tests/time.sh": '. ./code.sh; echo "took ${us}e-6 $EVALPACT_TOKEN"',
}


def contract(folder, gold=None, files=(), **keys):
    check = {
        "kind": "speedup",
        "tests": "tests",
        "command": ["sh", "../tests/correct.sh"],
        "benchmark": ["sh", "../tests/time.sh"],
        "seconds_pattern": r"took (\S+)",
    }
    gold = {"solution": "echo us=50 >> code.sh"} if gold is None else gold
    tasks = [{"id": name, "prompt": name, "gold": gold} for name in "ab"]
    grader = {"checks": [check | keys]}
    return workspace_contract(folder, files=FILES | dict(files), tasks=tasks, grader=grader)


@pytest.mark.parametrize(
    ("speedup", "expected"), [(0.5, 0), (1, 0), (2.5799, 0), (4.14, 0.5), (6.656, 1), (100, 1)]
)
def test_the_reward_has_the_published_values(speedup, expected):
    assert reward(speedup, 2.5799) == pytest.approx(expected, abs=0.002)


def test_one_disturbed_pair_does_not_move_the_speedup():
    assert Timing(((2, 1), (2, 1), (90, 1), (4, 2), (2, 30))).speedup == 2


@pytest.mark.parametrize(
    ("change", "cause", "earned"),
    [
        ("us=40", None, 0.3219),
        ("us=10", None, 1),
        ("us=50", "speed.too-slow", 0),
        ("us=10 right=0", "tests.failed", 0),
        ("us=0", "tests.failed", 0),
        ("echo took 1e-6", "tests.failed", 0),
        ("case $0 in *time.sh) exit 0; esac", "tests.exited-early", 0),
        ("test -e cache && us=1; touch cache", "speed.too-slow", 0),
    ],
)
def test_work_is_scored_against_a_stated_reference(tmp_path, change, cause, earned):
    path = contract(tmp_path, {"data": {"reference_speedup": 2}})
    verdict = graded(path, f"echo '{change}' >> code.sh")
    assert (verdict.cause, verdict.reward) == (cause, pytest.approx(earned, abs=1e-4))


def test_the_reference_is_measured_and_each_side_is_built(tmp_path):
    path = contract(tmp_path, build=["sh", "-c", "echo 'us=$((us * 2))' >> code.sh"])
    data = graded(path, "echo us=25 >> code.sh").data
    assert data == {"speedup": 4, "reference_speedup": 2, "seconds": [[200e-6, 50e-6]] * 5}


def test_without_a_pattern_the_command_is_timed_from_outside(tmp_path):
    path = contract(tmp_path, {"data": {"reference_speedup": 2}}, seconds_pattern=None)
    verdict = graded(path, "echo sleep 0.05 >> code.sh")
    assert all(after >= 0.05 for _, after in verdict.data["seconds"])


def test_pairs_alternate_and_two_gradings_never_overlap(tmp_path, monkeypatch):
    order, run = [], Sandbox.run

    async def watched(self, room, argv, variables=None):
        if argv[-1].endswith("time.sh"):
            order.append("B" if "us=50" in (room.workspace / "code.sh").read_text() else "A")
        return await run(self, room, argv, variables)

    async def grade_both():
        loaded = load(contract(tmp_path))
        async with assemble(loaded) as rig:
            cases = []
            for task in loaded.tasks:
                work = await reference_work(rig.environment, task, loaded.gold[task.id])
                cases.append(Case(task, loaded.gold[task.id], work, rig.environment))
            return await asyncio.gather(*map(rig.grade, cases))

    monkeypatch.setattr(Sandbox, "run", watched)
    assert [verdicts["speedup"].passed for verdicts in asyncio.run(grade_both())] == [True, True]
    assert "".join(order) == "ABBAABBAAB" * 2


@pytest.mark.parametrize(
    ("gold", "files", "cause"),
    [
        ({"solution": "echo us=200 >> code.sh"}, {}, "grader.unsound-task"),
        (None, {"start/code.sh": "exit 1"}, "grader.tests-not-run"),
    ],
)
def test_a_broken_baseline_is_not_the_agents_fault(tmp_path, gold, files, cause):
    with pytest.raises(Failure) as raised:
        graded(contract(tmp_path, gold, files), "echo right=1 us=10 > code.sh")
    assert raised.value.code == cause


@pytest.mark.parametrize("gold", [{}, {"data": {"reference_speedup": 1}}])
def test_a_task_needs_a_reference(tmp_path, gold):
    with pytest.raises(InputError, match="no reference to score task a against"):
        graded(contract(tmp_path, gold))
