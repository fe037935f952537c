import json

import cattrs
import jsonschema
import pytest

from evalpact.errors import InputError
from evalpact.resources import SPEC, schema
from evalpact_runner.report.text import summary_text
from evalpact_runner.results import Trial
from evalpact_runner.stats.summary import Plan, summarise

CASES = sorted((SPEC / "conformance" / "scoring").glob("*.json"))


def assert_holds(found, expected, where="summary"):
    if isinstance(expected, dict):
        for key, inner in expected.items():
            assert_holds(found[key], inner, f"{where}.{key}")
    elif isinstance(expected, list):
        for n, (each, inner) in enumerate(zip(found, expected, strict=True)):
            assert_holds(each, inner, f"{where}[{n}]")
    else:
        assert found == pytest.approx(expected, abs=1e-9), where


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_records_give_the_expected_summary(path):
    case = json.loads(path.read_bytes())
    plan, trials = cattrs.structure(case["plan"], Plan), [*map(Trial.from_json, case["trials"])]
    if case["expect"] is None:
        with pytest.raises(InputError):
            summarise(trials, plan)
        return
    summary = summarise(trials, plan)
    assert_holds(summary, case["expect"])
    jsonschema.Draft202012Validator(schema("summary")).validate(summary)
    assert summary_text(summary).startswith("no score" if summary["score"] is None else "score")


def test_every_metric_is_defined_in_the_spec_and_has_a_case():
    text = (SPEC / "scoring.md").read_text(encoding="utf-8")
    expected = [json.loads(path.read_bytes())["expect"] or {} for path in CASES]
    covered = {name for expect in expected for name in expect.get("metrics", {})}
    metrics = schema("summary")["properties"]["metrics"]["properties"]
    assert covered == set(metrics)
    assert [name for name in metrics if f"`{name}`" not in text] == []


def test_a_gate_can_name_the_score_or_any_metric_that_is_a_number():
    gate = schema("contract")["properties"]["grader"]["properties"]["gates"]["items"]
    metrics = schema("summary")["properties"]["metrics"]["properties"]
    others = {"score_by_pass", "submission_curve", "tasks_short_of_k"}
    assert set(gate["properties"]["metric"]["enum"]) == {"score", *metrics} - others
