"""The daily loop: rerunning what failed, and asserting on a run in pytest."""

import csv
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import ROOT, call, call_json
from tests.support.service import adder, contract

MARK = "no estimate of the score"
TASKS = [
    {"id": "fine", "prompt": "1", "gold": {"answer": 1}},
    {"id": "mended", "prompt": "2", "gold": {"answer": 12}},
    {"id": "broken", "prompt": "3", "gold": {"answer": 99}},
]
GATED = {"checks": [{"kind": "number"}], "gates": [{"metric": "score", "min": 0.4}]}


@pytest.fixture
def service():
    with adder() as server:
        yield server


@pytest.fixture
def first(tmp_path, service):
    """A run with two failures, of which the contract has since mended one."""
    call(
        "run",
        contract(tmp_path, service.url, TASKS, grader=GATED),
        "--out",
        tmp_path / "a",
        status=1,
    )
    contract(tmp_path, service.url, TASKS, {"body": {"message": "{{prompt}} 10"}}, grader=GATED)
    service.seen.clear()
    return tmp_path / "a"


def test_only_the_failures_run_under_the_contract_as_it_is_now(tmp_path, service, first):
    done = call("rerun", first, "--out", tmp_path / "b", status=1)
    assert {body["message"] for *_, body in service.seen} == {"Hello. 10", "2 10", "3 10"}
    assert "changed in the contract since a: scaffold" in done.stderr
    assert "no score for a rerun: 1 of 2 tasks now pass" in done.stdout
    assert "now pass mended still fail broken" in " ".join(done.stdout.split())
    last = call_json(
        "rerun",
        tmp_path / "b",
        "--out",
        tmp_path / "c",
        "--set",
        "scaffold.body.message='{{prompt}} 96'",
    )
    assert last["rerun"] == {"now_pass": ["broken"], "still_fail": []}
    assert "no task failed" in call("rerun", tmp_path / "c").stdout


def test_nothing_made_from_a_rerun_has_a_score(tmp_path, first):
    out = tmp_path / "b"
    call("rerun", first, "--out", out, status=1)
    call("verify", out)
    call("replay", out)
    call("export", out, "--public", "--out", tmp_path / "public")
    call("regrade", out, tmp_path / "contract.toml", "--out", tmp_path / "regraded", status=1)
    call("run", out, "--out", tmp_path / "repeated", status=1)
    for bundle in (out, *(tmp_path / name for name in ("public", "regraded", "repeated"))):
        summary = call_json("report", bundle, status=1)
        assert summary["score"] is summary["bounds"] is summary["gates"][0]["met"] is None
        assert summary["rerun"] == {"now_pass": ["mended"], "still_fail": ["broken"]}
        assert MARK in (bundle / "report.html").read_text()
        assert MARK in call("compare", first, bundle, status=2).stderr
    for form in ("--junit", "--markdown"):
        assert MARK in call("export", out, form).stdout
    rows = list(csv.DictReader(call("export", out, "--csv").stdout.splitlines()))
    assert [MARK in row["note"] for row in rows] == [True, True]


def test_a_bundle_from_elsewhere_does_not_choose_the_contract(tmp_path, service, first):
    copy = shutil.copytree(first, tmp_path / "copy")
    assert "name the contract" in call("rerun", copy, status=2).stderr
    path = contract(tmp_path, service.url, TASKS[:2])
    done = call("rerun", copy, path, "--out", tmp_path / "b", status=1)
    assert "no longer has them: broken" in done.stderr
    path = contract(tmp_path, service.url, TASKS[:1])
    assert "none of the tasks that failed" in call("rerun", copy, path, status=2).stderr


def test_the_released_pytest_example_fails_for_the_task_that_fails(tmp_path, service):
    contract(tmp_path, service.url, [*TASKS[::2], TASKS[0] | {"id": "also"}])
    shutil.copy(ROOT / "tests/promises/released_pytest_program.txt", tmp_path / "test_agent.py")
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'temp'}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 3 passed" in done.stdout
    assert "FAILED test_agent.py::test_task[broken]" in done.stdout
    assert 'answer.wrong: answered "3", expected "99"' in done.stdout
