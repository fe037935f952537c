"""Findings are grouped by their fault, and what the audit says of a fault is true."""

import pytest

from tests.audit.test_audit import CAPITALS, DIFF, audit, codes, shop, task
from tests.support.commands import call, write_contract
from tests.support.servers import mock_route

SUMS = [task(f"s{n}", f"What is {n} times 37?", n * 37) for n in range(2, 32)]


@pytest.fixture(scope="module")
def url():
    with mock_route() as route:
        yield route.url


def checked(folder, url, tasks, check):
    return write_contract(folder, url, tasks, grader={"checks": [check]})


@pytest.mark.parametrize(
    ("check", "tasks", "kind"),
    [
        ({"kind": "regex", "pattern": r"\d+"}, SUMS, "number"),
        ({"kind": "regex", "pattern": "."}, SUMS, "number"),
        ({"kind": "regex", "pattern": ".*"}, CAPITALS, "exact"),
        ({"kind": "number", "tolerance": 5000}, SUMS, "number"),
    ],
)
def test_a_check_that_passes_nearly_anything_is_one_fault(tmp_path, url, check, tasks, kind):
    found = audit(checked(tmp_path, url, tasks, check))
    (fault,) = found["faults"]
    assert len(fault["findings"]) > 1 and "cue" not in codes(found)
    assert fault["checks"] == [{"name": check["kind"], "key": "grader.checks[0]", "table": check}]
    assert (fault["meaningless"], fault["replacement"]) == (len(tasks), {"kind": kind})
    assert audit(checked(tmp_path, url, tasks, fault["replacement"]))["faults"] == []


def test_the_terminal_gives_the_diagnosis_the_check_and_a_line_to_paste(tmp_path, url):
    path = checked(tmp_path, url, SUMS, {"kind": "regex", "pattern": r"\d+"})
    shown = call("audit", path, status=1).output
    assert "1 fault, in 30 of 30 tasks." in shown and "check regex passes wrong work" in shown
    assert 'grader.checks[0] is\n    kind = "regex"\n    pattern = "\\\\d+"' in shown
    assert 'with these.\n    kind = "number"' in shown
    assert "Scores mean nothing on 30 tasks" in shown
    ran = call("run", path, "--audit", "--out", tmp_path / "run").output
    assert "The score means nothing on 30 tasks" in ran


def test_a_common_gold_is_a_cue_only_in_the_tasks_that_have_it(tmp_path, url):
    tasks = [task(f"t{n}", f"Is {n} so?", "yes" if n % 10 else "no") for n in range(40)]
    found = audit(checked(tmp_path, url, tasks, {"kind": "regex", "pattern": r"\w"}))
    (cue,) = [each for each in found["findings"] if each["code"] == "audit.cue"]
    assert cue["tasks"] == [each["id"] for each in tasks if each["gold"]["answer"] == "yes"]
    assert len(found["faults"]) == 2


def test_a_narrow_fault_does_not_void_the_score_or_get_a_check_of_answers(tmp_path):
    ignored = DIFF | {"ignore": [*DIFF["ignore"], "refunds.amount"]}
    (fault,) = audit(shop(tmp_path, ignored))["faults"]
    assert (fault["meaningless"], fault["checks"][0]["table"]) == (0, ignored)
    assert "replacement" not in fault


def test_a_replacement_that_does_not_hold_is_not_offered(tmp_path, url, monkeypatch):
    lenient = {"kind": "regex", "pattern": r"\w"}
    monkeypatch.setattr("evalpact_runner.audit.replacing.proposal", lambda *_: lenient)
    (fault,) = audit(checked(tmp_path, url, CAPITALS, lenient | {"pattern": "."}))["faults"]
    assert "replacement" not in fault
