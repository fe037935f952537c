"""Bundles that a release made still work. No test here depends on which verdicts were mended."""

import json
import shutil

import pytest
from click.testing import CliRunner

import evalpact
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.cli import evalpact as command
from tests.promises.frozen import BUNDLES, archive, unpacked
from tests.support.bundles import answering, asked, snapshot
from tests.support.commands import call, call_json, lines
from tests.support.programs import program
from tests.support.servers import scripted_route

UNFINISHED = ("halted", "interrupted")
UNTRACED = (*UNFINISHED, "public", "imported", "lm-eval")
SLOW = ("mcp", "speedup", "sqlite-user", "workspace", "outside-agent")
SANDBOXED = ("outside-agent", "speedup", "sqlite-user", "workspace")
_MISJUDGED_BY_1 = {
    "answers": {"think", "number-prose", "choice-prose", "inside"},
    "rulings": {"think", "number-prose", "choice-prose", "inside"},
    "judged": {"unreadable", "asked-twice", "gold"},
    "submissions": {"ends-later", "ends-sooner"},
    "python-state": {"other-order"},
    "workspace": {"forged"},
    "second-pass": {"q2"},
    "responses": {"commentary"},
}
MISJUDGED = {1: _MISJUDGED_BY_1, 2: {}}
"""The tasks that each release judged wrongly. Every other verdict was right, and must stay."""
REFINED = {1: {"submissions": {"second-try"}}, 2: {}}
"""Right verdicts on which a mended check may report something else."""
READ_ANOTHER_WAY = {
    (1, "tsv"): {"spec", "grader"},
    (1, "workspace"): {"environment"},
    (2, "workbook"): {"grader"},
}
"""Outside a bundle, stray quotes, ignored files and formatted cells move these digests."""


def done(*arguments, statuses=(0, 4)):
    """For a command whose status is 4 or not according to the verdicts."""
    words = [*map(str, arguments), "--json"]
    result = CliRunner().invoke(command, words, catch_exceptions=False)
    assert result.exit_code in statuses, result.output
    return json.loads(result.stdout), result.exit_code


def each_bundle(*left_out, slow_of=None):
    """Run a test on the bundles of every release, and on the slow ones of `slow_of` alone."""
    chosen = [
        (rules, name)
        for rules, name in BUNDLES
        if name not in left_out and (name not in SLOW or slow_of in (None, rules))
    ]
    return pytest.mark.parametrize(("rules", "name"), chosen)


def runnable(name, rules):
    if name in SANDBOXED:
        program("bwrap")
    return archive(name, rules)


def verdicts(path):
    with open_bundle(path) as bundle:
        return {trial.task: (trial.outcome, trial.cause) for trial in bundle.trials()}


@each_bundle(*UNFINISHED)
def test_it_verifies_reports_shows_and_compares(rules, name, tmp_path):
    bundle = unpacked(name, tmp_path, rules)
    found = call_json("verify", bundle)
    assert (found["verified"], found["grading_rules"]) == (True, rules)
    stored = json.loads((bundle / "summary.json").read_text())
    status = 1 if name == "against" else 0  # It failed its gate.
    summary = call_json("report", bundle, "--html", tmp_path / "page.html", status=status)
    for figure in ("score", "interval", "counts", "causes"):
        assert summary[figure] == stored[figure]
    for task, (outcome, cause) in verdicts(bundle).items():
        assert (cause or outcome) in call("show", bundle, task).stdout
    comparison = call_json("compare", bundle, archive(name, rules))
    assert (comparison["differing_components"], comparison["pairs"][0]["difference"]) == ([], 0)


@each_bundle(*UNTRACED)
def test_it_replays_with_nothing_but_corrections(rules, name):
    found, status = done("replay", runnable(name, rules), "--trust")
    assert (found["differences"], found["problems"]) == ([], [])
    corrected = {each["task"] for each in found["corrections"]}
    assert corrected <= MISJUDGED[rules].get(name, set()) | REFINED[rules].get(name, set())
    assert (status, found["identical"]) == ((4, False) if corrected else (0, True))


@each_bundle(*UNTRACED, "rulings", slow_of=1)
def test_it_regrades_into_a_bundle_of_todays_rules(rules, name, tmp_path):
    old, new = runnable(name, rules), tmp_path / "new"
    with scripted_route(judge) as route:
        port = ["--set", f"grader.judge.route.base_url={route.url}"] if name == "judged" else []
        statuses = (1,) if name == "against" else (0, 4)  # It keeps its verdict.
        done("regrade", old, "--out", new, "--trust", *port, statuses=statuses)
    found = call_json("verify", new)
    assert (found["verified"], found["grading_rules"]) == (True, GRADING_RULES)
    changed = {each["task"] for each in lines(new / "changes.jsonl")}
    assert changed <= MISJUDGED[rules].get(name, set())
    comparison, _ = done("compare", old, new)
    assert comparison["differing_components"] == ["grader"]
    assert "different-graders" in [each["code"] for each in comparison["warnings"]]
    assert {"component": "grader", "key": "grading_rules", "values": [rules, GRADING_RULES]} in (
        comparison["differences"]
    )
    if name not in ("mcp", "speedup") and not name.startswith("agent-"):  # They are slow.
        again, _ = done("replay", new, "--trust")
        assert again["differences"] == []
        assert all(each["steps_differ"] for each in again["corrections"])


def judge(body):
    question = body["messages"][-1]["content"]
    met = "is rude" not in question and ("Good day." in question or question.count("Paris") > 1)
    return json.dumps({"reason": "So.", "met": met}) if "criterion" in question else None


@each_bundle(*UNTRACED, "regraded", "rulings")
def test_its_contract_keeps_its_digests(rules, name, tmp_path):
    bundle = unpacked(name, tmp_path, rules)
    (bundle / "inputs").mkdir(exist_ok=True)
    contract = evalpact.load(shutil.copy(bundle.parent / "contract.toml", bundle / "inputs"))
    recorded = json.loads((bundle / "run.json").read_text())["digests"]
    moved = {part for part, digest in recorded.items() if contract.digests[part] != digest}
    assert moved == READ_ANOTHER_WAY.get((rules, name), set())


@pytest.mark.parametrize("rules", MISJUDGED)
def test_a_second_pass_and_rulings_are_still_shown(rules):
    with open_bundle(archive("rulings", rules)) as bundle:
        assert bundle.adjudicated()["counts"]["passed"] == bundle.summary()["counts"]["passed"] + 1
    with open_bundle(archive("second-pass", rules)) as bundle:
        assert bundle.second_pass()["causes"] == {"answer.wrong": 2 if rules == 1 else 1}


@pytest.mark.parametrize("rules", MISJUDGED)
@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_resumes_under_one_set_of_rules(rules, name, tmp_path):
    bundle = unpacked(name, tmp_path, rules)
    assert call_json("report", bundle, status=4)["counts"]["pending"] == 1
    before = json.loads((bundle / "run.json").read_text())
    with scripted_route(answering("<think>x</think>42")) as route:
        said = call("resume", bundle, "--set", f"route.base_url={route.url}").stdout
    assert "regraded the stored trials" in said
    assert set(filter(None, map(asked, route.bodies))) == {3}
    found = verdicts(bundle)
    assert found["q1"] == found["q3"], "the same reply, before and after the resume"
    assert found["q2"] == ("passed", None)
    after = json.loads((bundle / "run.json").read_text())
    assert after == before | {"grading_rules": GRADING_RULES, "trace_rules": rules}
    assert (bundle / "inputs" / "tasks.jsonl").exists()
    assert call_json("replay", bundle)["identical"]


def test_resuming_a_finished_run_leaves_it_as_it_was(tmp_path):
    bundle = unpacked("answers", tmp_path)
    before = snapshot(bundle)
    call("resume", bundle)
    assert snapshot(bundle) == before


def test_a_gates_verdict_and_an_audit_are_still_shown():
    assert "baseline" in call("report", archive("against", 2), status=1).stdout
    with open_bundle(archive("audited", 2)) as bundle:
        assert bundle.audit["floor"] == 1
