"""Bundles that a release made still work. No test here depends on which verdicts were mended."""

import json
import shutil

import pytest
from click.testing import CliRunner

import evalpact
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.cli import evalpact as command
from tests.promises.frozen import FOLDER, NAMES, unpacked
from tests.support.bundles import answering, asked, snapshot
from tests.support.commands import call, call_json, lines
from tests.support.programs import program
from tests.support.servers import scripted_route

UNFINISHED = ("halted", "interrupted")
FINISHED = [name for name in NAMES if name not in UNFINISHED]
TRACED = [name for name in FINISHED if name not in ("public", "imported")]
SANDBOXED = ("outside-agent", "speedup", "sqlite-user", "workspace")
MISJUDGED = {
    "answers": {"think", "number-prose", "choice-prose", "inside"},
    "rulings": {"think", "number-prose", "choice-prose", "inside"},
    "judged": {"unreadable", "asked-twice", "gold"},
    "submissions": {"ends-later", "ends-sooner"},
    "python-state": {"other-order"},
    "workspace": {"forged"},
    "second-pass": {"q2"},
    "responses": {"commentary"},
}
"""The tasks that the release judged wrongly. Every other verdict was right, and must stay."""
REFINED = {"submissions": {"second-try"}}
"""Right verdicts on which a mended check may report something else."""


def done(*arguments, statuses=(0, 4)):
    """For a command whose status is 4 or not according to the verdicts."""
    words = [*map(str, arguments), "--json"]
    result = CliRunner().invoke(command, words, catch_exceptions=False)
    assert result.exit_code in statuses, result.output
    return json.loads(result.stdout), result.exit_code


def runnable(name):
    if name in SANDBOXED:
        program("bwrap")
    return FOLDER / f"{name}.zip"


def verdicts(path):
    with open_bundle(path) as bundle:
        return {trial.task: (trial.outcome, trial.cause) for trial in bundle.trials()}


@pytest.mark.parametrize("name", FINISHED)
def test_it_verifies_reports_shows_and_compares(name, tmp_path):
    bundle = unpacked(name, tmp_path)
    found = call_json("verify", bundle)
    assert (found["verified"], found["grading_rules"]) == (True, 1)
    stored = json.loads((bundle / "summary.json").read_text())
    summary = call_json("report", bundle, "--html", tmp_path / "page.html")
    for figure in ("score", "interval", "counts", "causes"):
        assert summary[figure] == stored[figure]
    for task, (outcome, cause) in verdicts(bundle).items():
        assert (cause or outcome) in call("show", bundle, task).stdout
    comparison = call_json("compare", bundle, FOLDER / f"{name}.zip")
    assert (comparison["differing_components"], comparison["pairs"][0]["difference"]) == ([], 0)


@pytest.mark.parametrize("name", TRACED)
def test_it_replays_with_nothing_but_corrections(name):
    found, status = done("replay", runnable(name), "--trust")
    assert (found["differences"], found["problems"]) == ([], [])
    corrected = {each["task"] for each in found["corrections"]}
    assert corrected <= MISJUDGED.get(name, set()) | REFINED.get(name, set())
    assert (status, found["identical"]) == ((4, False) if corrected else (0, True))


@pytest.mark.parametrize("name", [name for name in TRACED if name != "rulings"])
def test_it_regrades_into_a_bundle_of_todays_rules(name, tmp_path):
    old, new = runnable(name), tmp_path / "new"
    with scripted_route(judge) as route:
        port = ["--set", f"grader.judge.route.base_url={route.url}"] if name == "judged" else []
        done("regrade", old, "--out", new, "--trust", *port)
    found = call_json("verify", new)
    assert (found["verified"], found["grading_rules"]) == (True, GRADING_RULES)
    changed = {each["task"] for each in lines(new / "changes.jsonl")}
    assert changed <= MISJUDGED.get(name, set())
    comparison, _ = done("compare", old, new)
    assert comparison["differing_components"] == ["grader"]
    assert "different-graders" in [each["code"] for each in comparison["warnings"]]
    assert {"component": "grader", "key": "grading_rules", "values": [1, GRADING_RULES]} in (
        comparison["differences"]
    )
    if name not in ("mcp", "speedup"):  # They are slow, and hold no verdict that changes.
        again, _ = done("replay", new, "--trust")
        assert again["differences"] == []
        assert all(each["steps_differ"] for each in again["corrections"])


def judge(body):
    question = body["messages"][-1]["content"]
    met = "Good day." in question or question.count("Paris") > 1
    return json.dumps({"reason": "So.", "met": met}) if "criterion" in question else None


# Stray quotes and ignored files are read another way outside a bundle.
@pytest.mark.parametrize(
    "name", [name for name in TRACED if name not in ("regraded", "rulings", "tsv", "workspace")]
)
def test_its_contract_keeps_its_digests(name, tmp_path):
    bundle = unpacked(name, tmp_path)
    contract = evalpact.load(shutil.copy(bundle.parent / "contract.toml", bundle / "inputs"))
    assert contract.digests == json.loads((bundle / "run.json").read_text())["digests"]


def test_a_second_pass_and_rulings_are_still_shown():
    with open_bundle(FOLDER / "rulings.zip") as bundle:
        assert bundle.adjudicated()["counts"]["passed"] == bundle.summary()["counts"]["passed"] + 1
    with open_bundle(FOLDER / "second-pass.zip") as bundle:
        assert bundle.second_pass()["causes"] == {"answer.wrong": 2}


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_resumes_under_one_set_of_rules(name, tmp_path):
    bundle = unpacked(name, tmp_path)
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
    assert after == before | {"grading_rules": GRADING_RULES, "trace_rules": 1}
    assert (bundle / "inputs" / "tasks.jsonl").exists()
    assert call_json("replay", bundle)["identical"]


def test_resuming_a_finished_run_leaves_it_as_it_was(tmp_path):
    bundle = unpacked("answers", tmp_path)
    before = snapshot(bundle)
    call("resume", bundle)
    assert snapshot(bundle) == before
