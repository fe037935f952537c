import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from evalpact.contract.types import Gate
from evalpact.errors import InputError
from evalpact_runner.report.text import summary_text
from evalpact_runner.results import CheckResult, RoleUsage, Trial
from evalpact_runner.stats.intervals import score_interval
from evalpact_runner.stats.summary import Plan, gates_missed, summarise
from tests.stats.records import plan_for, trial, trials


def test_the_estimators_match_their_formulas_at_1000_trials():
    records = trials([[1] * 700 + [0] * 300, [1] * 3 + [0] * 997])
    metrics = summarise(records, plan_for(records))["metrics"]
    for k in (1, 2, 100, 700, 1000):
        ways = 2 * math.comb(1000, k)
        none, every = math.comb(300, k) + math.comb(997, k), math.comb(700, k) + math.comb(3, k)
        assert metrics["pass_at_k"][str(k)] == pytest.approx(1 - none / ways, rel=1e-9, abs=0)
        assert metrics["pass_all_k"][str(k)] == pytest.approx(every / ways, rel=1e-9, abs=0)


@pytest.mark.parametrize("tasks", [10, 50, 500])
def test_exact_coverage_of_single_trials_is_never_under_90_percent(tasks):
    intervals = [score_interval({1.0: c, 0.0: tasks - c}) for c in range(tasks + 1)]
    coverages = [
        binom.pmf(
            [c for c, (low, high) in enumerate(intervals) if low <= p <= high], tasks, p
        ).sum()
        for p in (step / 200 for step in range(10, 191))
    ]
    assert min(coverages) >= 0.90
    assert 0.93 <= sum(coverages) / len(coverages) <= 0.97


SHARES = st.floats(0, 1)
RESULTS = SHARES | st.sampled_from([1, "route.timeout", "route.unsupported", "grader.crashed"])
LABELS = st.sampled_from([None, "yes", "no"])
FIELDS = st.fixed_dictionaries(
    {
        "tags": st.lists(st.sampled_from("xy"), max_size=3).map(tuple),
        "detail": st.text(max_size=3),
        "submissions": st.lists(SHARES, max_size=3).map(tuple),
        "usage": st.none() | st.builds(RoleUsage, st.integers(0, 2), cost=SHARES, seconds=SHARES),
        "checks": st.tuples(
            st.builds(CheckResult, st.just("c"), share=SHARES, label=LABELS, predicted=LABELS)
        ),
    }
)
RECORDS = st.dictionaries(
    st.tuples(st.sampled_from("abcd"), st.integers(0, 2)), st.tuples(RESULTS, FIELDS), min_size=1
).map(lambda drawn: [trial(t, r, n, **fields) for (t, n), (r, fields) in drawn.items()])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(RECORDS, st.randoms(), st.sampled_from([0, 1]))
def test_any_records_give_one_summary_in_any_order(records, random, coverage):
    plan = plan_for(records, min_coverage=coverage, gates=(Gate(metric="score", tag="x", min=0.5),))
    summary = summarise(records, plan)
    shuffled = summarise(random.sample(records, len(records)), plan)
    assert json.dumps(shuffled, allow_nan=False) == json.dumps(summary)
    assert summary_text(json.loads(json.dumps(summary))) == summary_text(summary)
    if summary["score"] is not None:
        assert summary["bounds"][0] <= summary["score"] <= summary["bounds"][1]
        assert summary["interval"][0] <= summary["score"] <= summary["interval"][1]


def test_sums_do_not_drift_over_many_trials():
    records = trials([0.1] * 1000, usage=RoleUsage(1, cost=0.1))
    summary = summarise(records, plan_for(records, gates=(Gate(metric="score", min=0.1),)))
    assert (summary["score"], summary["usage"]["model"]["cost"]) == (0.1, 100.0)
    assert not gates_missed(summary)


def test_one_unknown_among_many_trials_makes_the_total_unknown():
    records = [trial("odd", 1, usage=RoleUsage(1, input_tokens=None))]
    records += trials([1] * 200, usage=RoleUsage(1, input_tokens=5, output_tokens=2))
    usage = summarise(records, plan_for(records))["usage"]["model"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (None, 400)


def test_only_a_judged_gate_can_be_missed():
    gates = (Gate(metric="score", min=0.9),)
    assert gates_missed(summarise(trials([1, 0]), Plan(2, 1, gates=gates)))
    assert not gates_missed(summarise(trials([1, 0]), Plan(3, 1, gates=gates)))


@pytest.mark.parametrize(
    "fields",
    [
        {"score": None},
        {"score": math.nan},
        {"score": -0.1},
        {"score": 1.0, "submissions": (2.0,)},
        {"score": 1.0, "usage": RoleUsage(cost=1e300)},
    ],
)
def test_a_record_with_an_impossible_figure_is_refused_by_name(fields):
    with pytest.raises(InputError, match="trial 0 of task 'odd'"):
        summarise([Trial(task="odd", trial=0, outcome="passed", **fields)], Plan(1, 1))


def test_statistics_import_no_heavy_library():
    code = "import sys, evalpact_runner.stats.comparison, evalpact_runner.report.text\n"
    code += "print({'numpy', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
