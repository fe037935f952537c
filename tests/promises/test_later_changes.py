"""What a later release may change, tried on released bundles, and what a forger still cannot."""

import copy
import json
from pathlib import Path

import pytest
from attrs import evolve

from evalpact.causes import causes
from evalpact.contract import load, stored
from evalpact.contract.rules import values
from evalpact.contract.rules.draft import reads
from evalpact.contract.schema.nodes import SchemaNode
from evalpact.resources import schema
from evalpact.rig import Verdict
from evalpact_runner.bundle.rules import GRADING_RULES, countings
from evalpact_runner.graders import _judge
from evalpact_runner.run import recorded
from evalpact_runner.stats import summary
from evalpact_runner.trial import episode, grading, outcome
from evalpact_runner.trial.trace import ModelTrace, Trace
from evalpact_runner.trial.user import User
from tests.promises.frozen import edit, unpacked
from tests.promises.surface import FORMAT_1
from tests.promises.test_released_bundles import done
from tests.support.bundles import answering, asked, reseal, rewrite, run, snapshot
from tests.support.commands import call, call_json, lines
from tests.support.programs import program
from tests.support.servers import scripted_route

ORDERS = FORMAT_1 / "bundle"
PASS = {"outcome": "passed", "score": 1.0, "cause": None}


def after(monkeypatch, owner, name, change):
    """Pass each result of a function through `change`."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: change(real(*given, **named)))


def forge_a_pass(rows, task):
    row = next(row for row in rows if row["task"] == task)
    row |= PASS | {"component": None}
    row["checks"][0] |= {"passed": True, "cause": None}


def test_a_new_figure_is_not_asked_of_an_earlier_bundle(monkeypatch):
    after(monkeypatch, summary, "task_metrics", lambda found: found | {"later": 0.5})
    after(monkeypatch, summary.Tally, "summary", lambda found: found | {"later": {}})
    assert call_json("report", ORDERS)["tags"]["easy"]["metrics"]["later"] == 0.5
    assert call_json("verify", ORDERS)["verified"]


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.pop("interval"),
        lambda s: s["metrics"].pop("route_failure_rate"),
        lambda s: s["metrics"]["pass_all_k"].pop("1"),
        lambda s: s["metrics"].update(truncation_rate=0.5),
        lambda s: s["causes"].pop("answer.wrong"),
        lambda s: s["tags"].pop("exact"),
        lambda s: s["tags"]["exact"]["metrics"].pop("pass_at_k"),
        lambda s: s["checks"].pop("exact"),
        lambda s: s["failures"].pop(),
    ],
)
def test_a_released_figure_cannot_be_dropped_or_altered(change, tmp_path):
    bundle = unpacked("answers", tmp_path)
    edit(bundle, "summary.json", change, summary=False)
    assert "summary.json" in call_json("verify", bundle, status=1)["problems"][0]


def test_a_new_default_stays_out_of_a_stored_contract(monkeypatch, tmp_path):
    later = copy.deepcopy(schema("contract"))
    later["properties"]["budget"]["properties"]["run_timeout_s"]["default"] = 3600
    monkeypatch.setattr(load, "contract_schema", lambda: SchemaNode([later]))
    assert load.load(FORMAT_1 / "contract").resolved["budget"]["run_timeout_s"] == 3600
    assert call_json("replay", ORDERS)["identical"]
    checks = 'grader.checks=[{kind="contains"}]'
    call("regrade", unpacked("tsv", tmp_path), "--set", checks, "--out", tmp_path / "new")
    assert call_json("verify", tmp_path / "new")["verified"]
    written = json.loads((tmp_path / "new" / "contract.json").read_text())
    assert "normalize" in written["grader"]["checks"][0], "an override gets its defaults"


def test_a_key_taken_out_of_a_stored_contract_fails_verify(tmp_path):
    bundle = unpacked("answers", tmp_path)
    edit(bundle, "contract.json", lambda contract: contract["budget"].pop("retries"))
    assert "the budget" in call_json("verify", bundle, status=1)["problems"][0]


def test_a_new_rule_applies_to_overrides_alone(monkeypatch, tmp_path):
    later = reads()(lambda draft: draft.report("bad-value", ("model", "id"), "no longer allowed"))
    monkeypatch.setattr(values, "later", later, raising=False)
    call("validate", FORMAT_1 / "contract", status=2)
    assert call_json("replay", ORDERS)["identical"]
    call("regrade", ORDERS, "--set", "grader.min_coverage=0.5", "--out", tmp_path / "new")
    no_judge = 'grader.checks=[{kind="rubric", criteria=["Good."]}]'
    assert "no-judge" in call("regrade", ORDERS, "--set", no_judge, status=2).stderr


def test_a_migration_reaches_earlier_bundles_alone(monkeypatch, tmp_path):
    def migrate(document):
        return document | {"grader": document["grader"] | {"not_checked": ["migrated"]}}

    today = run(tmp_path, answering("42")).bundle
    monkeypatch.setattr(stored, "MIGRATIONS", ((1, migrate),))
    for bundle, inherits in ((ORDERS, True), (today, False)):
        call("regrade", bundle, "--out", tmp_path / str(inherits))
        assert ("migrated" in (tmp_path / str(inherits) / "contract.json").read_text()) == inherits


def test_a_cause_counts_as_it_did_when_the_bundle_was_judged(monkeypatch):
    cause = evolve(causes()["state.wrong-value"], outcome="unscored", component="grader")
    monkeypatch.setitem(causes(), cause.code, cause)
    assert call_json("verify", ORDERS)["verified"]
    found = call_json("replay", ORDERS, status=4)
    assert found["differences"] == []
    assert [each["after"]["outcome"] for each in found["corrections"]] == ["unscored"] * 2


def test_an_earlier_failure_cannot_be_made_to_count_as_unscored(tmp_path):
    bundle = unpacked("answers", tmp_path)
    rewrite(bundle / "trials.jsonl", lambda rows: rows[1].update(outcome="unscored", score=None))
    reseal(bundle)
    assert "against the cause table" in call_json("verify", bundle, status=1)["problems"][0]


def test_every_earlier_version_has_its_cause_table_and_no_code_is_dropped():
    assert countings(1, GRADING_RULES - 1).keys() <= causes().keys()


def test_new_trace_fields_events_and_wording_make_no_difference(monkeypatch):
    real = Trace.call

    def call_with_more(trace, made):
        real(trace, made)
        trace.events[-1]["later"] = 1
        trace.events.append({"event": "throttle", "to": "model", "seconds": 1})

    monkeypatch.setattr(Trace, "call", call_with_more)
    monkeypatch.setattr(ModelTrace, "retry", lambda *_: None)
    after(monkeypatch, outcome, "diagnose", lambda found: evolve(found, reasons=("reworded",)))
    after(monkeypatch, grading.CheckResult, "of", lambda found: evolve(found, detail="reworded"))
    after(
        monkeypatch,
        outcome.Trial,
        "to_json",
        lambda line: line | {"checks": [each | {"later": id(each)} for each in line["checks"]]},
    )
    found = call_json("replay", ORDERS)
    assert (found["identical"], found["rewordings"]) == (True, [])


def test_a_judge_that_is_asked_less_often_gets_each_criterions_own_reply(monkeypatch, tmp_path):
    monkeypatch.setattr(_judge, "_SYSTEM", "Another prompt.")
    found = call_json("replay", unpacked("judged", tmp_path), status=4)
    corrected = {each["task"]: each["after"] for each in found["corrections"]}
    assert (found["differences"], corrected["unreadable"]) == ([], PASS)
    assert not {"met", "asked-twice"} & corrected.keys()


def test_a_reply_on_another_criterion_confirms_nothing(tmp_path):
    bundle = unpacked("judged", tmp_path)
    traces = bundle / "traces.jsonl"
    traces.write_text(traces.read_text().replace("is polite", "is alive"))
    reseal(bundle)
    found = call_json("replay", bundle, status=4)
    assert [each["after"] for each in found["corrections"] if each["task"] == "met"] == [None]


def test_replies_read_another_way_are_no_damage(monkeypatch, tmp_path):
    def spaced(reply):
        return evolve(reply, message=evolve(reply.message, text=f"{reply.message.text} "))

    after(monkeypatch, recorded, "parse_recorded", spaced)
    found = call_json("replay", ORDERS)
    assert found["identical"]
    assert {each["what"] for each in found["rewordings"]} == {"message.text"}

    after(monkeypatch, recorded, "parse_recorded", lambda reply: evolve(reply, stop="length"))
    found = call_json("replay", ORDERS, status=4)
    assert found["differences"] == []
    assert all(each["steps_differ"] for each in found["corrections"])
    assert "Only a new run" in call("replay", ORDERS, status=4).stdout


def test_showing_the_simulated_user_less_is_no_damage(monkeypatch, tmp_path):
    program("bwrap")
    real = User._ask
    monkeypatch.setattr(User, "_ask", lambda user, caller, text: real(user, caller, text[-8:]))
    found = call_json("replay", unpacked("sqlite-user", tmp_path), "--trust")
    assert found["identical"]
    assert "asks" in [each["task"] for each in found["rewordings"]]


def test_throttling_that_is_counted_another_way_makes_no_difference(monkeypatch, tmp_path):
    def uncounted(caller, failure, wait):
        if failure.code != "route.rate-limit":
            real(caller, failure, wait)

    real = ModelTrace.retry
    monkeypatch.setattr(ModelTrace, "retry", uncounted)
    found, _ = done("replay", unpacked("second-pass", tmp_path))
    assert found["differences"] == []
    assert "q1" not in [each["task"] for each in found["corrections"]]


def test_a_verdict_that_changes_the_course_of_a_trial_is_a_correction(monkeypatch, tmp_path):
    def strict(name, verdict):
        return real(name, Verdict("answer.wrong"))

    real = grading.CheckResult.of
    monkeypatch.setattr(grading.CheckResult, "of", strict)
    found = call_json("replay", unpacked("submissions", tmp_path), status=4)
    assert found["differences"] == []
    later = next(each for each in found["corrections"] if each["task"] == "ends-later")
    assert (later["before"], later["after"], later["steps_differ"]) == (PASS, None, True)


def test_reworded_feedback_differs_in_a_bundle_of_todays_rules_alone(monkeypatch, tmp_path):
    def play(body):
        return asked(body) and [("submit", {"answer": "42"})]

    tables = {"scaffold": {"kind": "tool-loop"}, "budget": {"submissions": 2}}
    today = run(tmp_path, play, **tables).bundle
    after(monkeypatch, episode, "feedback", str.upper)
    assert call_json("replay", today, status=1)["differences"][0]["what"] == "call.result"
    assert done("replay", unpacked("submissions", tmp_path))[0]["differences"] == []


@pytest.mark.parametrize(
    "claim", [lambda h: h.pop("grading_rules"), lambda h: h.update(grading_rules=1)]
)
def test_a_forged_pass_is_never_confirmed_whatever_version_is_claimed(claim, tmp_path):
    bundle = run(tmp_path, answering("41")).bundle
    rewrite(bundle / "trials.jsonl", lambda rows: forge_a_pass(rows, "q1"))
    edit(bundle, "run.json", lambda head: head.update(trace_rules=1))
    assert call_json("replay", bundle, status=1)["differences"][0]["outcome_differs"]
    edit(bundle, "run.json", claim)
    found = call_json("replay", bundle, status=4)
    (listed,) = found["corrections"]
    assert (found["identical"], listed["before"]) == (False, PASS)
    assert listed["after"]["cause"] == "answer.wrong"
    said = call("replay", bundle, status=4).stdout
    assert said.startswith("not confirmed")
    for words in ("q1 #0: passed → answer.wrong", "an edited one", "evalpact regrade"):
        assert words in said


def test_a_reworded_step_hides_no_edit_to_what_the_environment_did(tmp_path):
    bundle = unpacked("python-state", tmp_path)

    def forge(rows):
        events = rows[2]["events"]
        next(each for each in events if each.get("role") == "assistant")["text"] += " "
        next(each for each in events if each["event"] == "work")["state"] = {"items": ["a", "b"]}

    rewrite(bundle / "traces.jsonl", forge)
    reseal(bundle)
    (found,) = call_json("replay", bundle, "--trust", status=1)["differences"]
    assert found["what"].startswith("work.state")


def test_usage_that_was_edited_in_an_earlier_bundle_is_a_difference(tmp_path):
    bundle = unpacked("answers", tmp_path)
    rewrite(bundle / "trials.jsonl", lambda rows: rows[0]["usage"].update(input_tokens=1))
    reseal(bundle)
    (found,) = call_json("replay", bundle, status=1)["differences"]
    assert found["what"] == "usage.model.input_tokens"


def test_later_rules_are_refused(tmp_path):
    bundle = unpacked("answers", tmp_path)
    edit(bundle, "run.json", lambda head: head.update(grading_rules=GRADING_RULES + 1))
    assert "install a newer evalpact" in call("verify", bundle, status=2).stderr


def test_a_public_export_keeps_the_version_that_judged_it(tmp_path):
    today = run(tmp_path, answering("42")).bundle
    for bundle, version in ((ORDERS, 1), (today, GRADING_RULES)):
        call("export", bundle, "--public", "--out", tmp_path / str(version))
        assert call_json("verify", tmp_path / str(version))["grading_rules"] == version


def resumed(bundle, *flags, status=0):
    with scripted_route(answering("42")) as route:
        return call("resume", bundle, "--set", f"route.base_url={route.url}", *flags, status=status)


@pytest.mark.parametrize("fatal", ["run.json.next.partial", "traces.jsonl.next", "run.json.next"])
def test_a_resume_that_dies_while_regrading_can_be_resumed(fatal, monkeypatch, tmp_path):
    def replace(path, target):
        if path == bundle / fatal:
            raise OSError("power cut")
        return real(path, target)

    bundle, real = unpacked("halted", tmp_path), Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        resumed(bundle, status=2)
    resumed(bundle)
    assert not [path for path in snapshot(bundle) if ".next" in path.name]
    found = call_json("replay", bundle)
    assert (found["identical"], found["trials"], found["grading_rules"]) == (True, 3, GRADING_RULES)


def test_a_resume_lists_its_corrections_and_keeps_rulings_and_attempts(tmp_path):
    bundle = unpacked("halted", tmp_path)
    crashed = {
        "outcome": "unscored",
        "score": None,
        "cause": "grader.crashed",
        "component": "grader",
    }
    wrong = {"outcome": "failed", "score": 0.0, "cause": "answer.wrong", "component": "model"}

    def misjudge(rows):
        rows[1:] = [rows[1] | crashed, rows[1] | wrong | {"attempt": 2}]

    rewrite(bundle / "trials.jsonl", misjudge)
    rewrite(bundle / "traces.jsonl", lambda rows: rows.append(rows[1] | {"attempt": 2}))
    reseal(bundle)
    call("adjudicate", "export", bundle, "--task", "q2", "--out", tmp_path / "review")
    (page,) = (tmp_path / "review").glob("*.txt")
    (tmp_path / "sheet.csv").write_text(f"item,ruling,reviewer,reason\n{page.stem},fail,R1,no\n")
    call("adjudicate", "apply", bundle, "--rulings", tmp_path / "sheet.csv")
    assert "q2 #0: answer.wrong → passed" in resumed(bundle).stdout
    records = [
        (r["attempt"], r["outcome"]) for r in lines(bundle / "trials.jsonl") if r["task"] == "q2"
    ]
    assert records == [(1, "unscored"), (2, "passed")]
    assert "Adjudicated" in call("report", bundle).stdout
    assert "R1" in call("show", bundle, "q2").stdout
    assert call_json("verify", bundle)["verified"]
