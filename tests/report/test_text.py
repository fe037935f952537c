import pytest

from evalpact.contract.types import Gate
from evalpact_runner.report.text import contrasted, share, summary_text
from evalpact_runner.results import RoleUsage
from evalpact_runner.stats.summary import Plan, summarise
from tests.stats.records import plan_for, trial, trials


def text_of(records, **settings):
    return summary_text(summarise(records, plan_for(records, **settings)))


def test_the_score_comes_first_and_then_what_to_mend():
    records = trials([[1, 1], [0, "budget.steps"], [1, 0]], detail="expected\n42")
    assert text_of(records).splitlines()[:4] == [
        "score 0.50 [0.15, 0.85]   3 of 6 trials passed   all 2 trials: 1 of 3 tasks",
        "  2  model   answer.wrong  t1 #0: expected 42",
        "  1  budget  budget.steps  t1 #1: expected 42",
        '  (component "model" means that no other cause was found)',
    ]


def test_the_headline_counts_the_trials_that_the_score_leaves_out():
    headline = text_of(trials([1, "grader.crashed", "route.unsupported"])).splitlines()[0]
    assert headline.endswith("1 of 1 trial passed, 1 unsupported, 1 unscored")


def test_an_incomplete_run_says_why_it_has_no_score():
    assert "no score: 3 of 4 trials pending" in summary_text(summarise(trials([1]), Plan(4, 1)))
    text = text_of(trials([1, "grader.crashed"]), gates=(Gate(metric="score", min=0.1),))
    assert "no score: coverage 0.50 is below grader.min_coverage" in text
    assert "they would put the score between 0.50 and 1.00" in text
    assert "gate not judged" in text


def test_the_other_scores_and_the_side_costs_are_labelled():
    records = [
        trial(
            "a", 1, usage=RoleUsage(2, 1, 1, cost=0.5), side_usage={"judge": RoleUsage(1, cost=2.0)}
        ),
        trial("b", "route.timeout", usage=RoleUsage(2, 1, 2, cost=0.0)),
    ]
    text = text_of(records, gates=(Gate(metric="cost_per_success", max=0.25),))
    assert "With no retries, the score would be 0.00." in text
    assert "With route failures left out, the score would be 1.00." in text
    assert "judge 2; model 0.5" in text
    assert "gate MISSED: cost_per_success is 0.5, and must be at most 0.25" in text


def test_many_trials_tags_and_submissions_stay_short():
    tags, submissions = tuple(f"tag{n}" for n in range(50)), (0.0,) * 300
    lines = text_of(trials([[1, 0] * 100], tags=tags, submissions=submissions)).splitlines()
    assert len(lines) < 25
    assert max(map(len, lines)) < 130
    assert "  and 38 more: see --json" in lines


def test_a_checks_own_names_follow_their_cause():
    records = trials([0, 0])
    summary = summarise(records, plan_for(records))
    summary["failures"][0]["names"] = {"too\nrude": 2}
    assert summary_text(summary).splitlines()[2] == "     the check calls them: too rude (2)"


def test_a_name_cannot_forge_a_line():
    records = [trial("a\nscore 1.00", 0, tags=("b\nscore 1.00",))]
    gates = (Gate(metric="score", tag="b\nscore 1.00", min=0),)
    assert "\nscore" not in text_of(records, gates=gates)


@pytest.mark.parametrize(
    ("value", "text"), [(1, "1.00"), (0, "0.00"), (0.9995, "0.9995"), (0.004, "0.004")]
)
def test_a_share_is_not_rounded_to_all_or_nothing(value, text):
    assert share(value) == text


def test_long_values_are_shown_where_they_part():
    launch = "llama-server -m models/smol.gguf --host 127.0.0.1 --cache-type-k "
    assert contrasted([launch + "f16", launch + "q4_0"], 40) == [
        "...--cache-type-k f16",
        "...--cache-type-k q4_0",
    ]
    assert contrasted(["x" * 99 + "a", "x" * 99 + "b"], 10) == ["...xxxxxa", "...xxxxxb"]
    assert contrasted(["small", "smaller"], 40) == ["small", "smaller"]
