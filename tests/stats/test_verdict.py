import pytest
from attrs import evolve

from evalpact_runner.report.comparison_text import comparison_text
from evalpact_runner.stats.baseline import baseline_of
from evalpact_runner.stats.betting import Against, Bettor
from evalpact_runner.stats.comparison import compare
from evalpact_runner.stats.correction import Judged, corrected
from evalpact_runner.stats.system import system_of
from evalpact_runner.stats.verdict import verdicts
from tests.benchmarks import decisions
from tests.benchmarks.decisions import DESIGNS
from tests.stats.records import plan_for, system, trial, trials


def judged(before, after, margin=None):
    return verdicts([system("old", before), system("new", after)], margin)[0]


def changed(lost, gained, tasks):
    same = [1] * (tasks - lost - gained)
    return [1] * lost + [0] * gained + same, [0] * lost + [1] * gained + same


def clustered(name, results, size):
    records = [evolve(each, cluster=f"c{n // size}") for n, each in enumerate(trials(results))]
    return system_of(name, records, plan_for(records))


@pytest.mark.parametrize(
    ("lost", "gained", "tasks", "margin", "outcome", "reason"),
    [
        (5, 0, 20, None, "fail", "fall-proven"),
        (7, 2, 20, None, "undecided", "fall-seen"),
        (3, 0, 20, None, "undecided", "fall-seen"),
        (2, 0, 20, None, "pass", "no-large-fall"),
        (0, 9, 20, None, "pass", "no-large-fall"),
        (0, 0, 4, None, "undecided", "few-tasks"),
        (0, 0, 20, 0.05, "undecided", "margin-open"),
        (0, 0, 100, 0.05, "pass", "fall-ruled-out"),
        (10, 0, 1000, None, "fail", "fall-proven"),
        (10, 0, 1000, 0.05, "pass", "fall-ruled-out"),
        (50, 0, 1000, 0.05, "undecided", "margin-open"),
        (90, 0, 1000, 0.05, "fail", "fall-proven"),
    ],
)
def test_each_rule_gives_its_verdict(lost, gained, tasks, margin, outcome, reason):
    found = judged(*changed(lost, gained, tasks), margin)
    assert (found["verdict"], found["reason"]) == (outcome, reason)


@pytest.mark.parametrize(("lost", "gained", "margin"), [(7, 2, None), (1, 1, 0.05), (4, 0, 0.1)])
def test_the_tasks_that_are_asked_for_settle_it(lost, gained, margin):
    times = 2 + judged(*changed(lost, gained, 20), margin)["more_tasks"] // 20
    found = judged(*changed(lost * times, gained * times, 20 * times), margin)
    assert found["verdict"] != "undecided"
    assert times < 10 or margin == 0.05


@pytest.mark.parametrize("cause", ["route.unsupported", "grader.crashed"])
def test_leaving_trials_out_earns_no_pass(cause):
    records = trials([1] * 16 + [cause] * 4)
    new = system_of("new", records, plan_for(records, min_coverage=0.0))
    assert verdicts([system("old", [1] * 20), new])[0]["reason"] == "unscored"


def test_a_lucky_single_trial_does_not_condemn_a_run_of_several():
    found = judged([1] * 20, [[1] * 7 + [0]] * 12 + [[1] * 8] * 8)
    assert (found["p_value"] < 0.001, found["verdict"]) == (True, "pass")
    systems = system("old", [1] * 20), system("new", [[1] * 7 + [0]] * 12 + [[1] * 8] * 8)
    assert not compare(systems)["pairs"][0]["significant"]


def test_one_unscored_trial_does_not_hide_a_steady_fall():
    records = trials([[1] * 7 + [0]] * 12 + [[1] * 8] * 7 + [[1] * 6 + [0, "grader.crashed"]])
    new = system_of("new", records, plan_for(records, min_coverage=0.0))
    result = compare([system("old", [[1] * 8] * 20), new])
    assert (result["verdict"], result["pairs"][0]["significant"]) == ("fail", True)


@pytest.mark.parametrize(("kept", "margin"), [(150, None), (50, None), (150, 0.05)])
def test_an_import_earns_no_pass_by_lacking_tasks(kept, margin):
    old, new = system("old", [1] * 200), system("new", [1] * kept)
    assert verdicts([old, evolve(new, imported={"tool": "csv"})], margin)[0]["reason"] == (
        "absent-tasks"
    )


def test_a_pass_on_a_subset_says_how_large_a_part_it_was():
    found = judged([1] * 200, [1] * 150)
    assert (found["verdict"], "on 150 of 200 tasks" in found["sentence"]) == ("pass", True)


@pytest.mark.parametrize(("now", "reason"), [(0, "unscored-baseline"), (1, "no-large-fall")])
def test_a_failure_is_not_excused_by_an_unscored_baseline(now, reason):
    records = trials([1] * 12 + ["grader.crashed"] * 8)
    old = system_of("old", records, plan_for(records, min_coverage=0.0))
    assert verdicts([old, system("new", [1] * 12 + [now] * 8)])[0]["reason"] == reason


def test_the_statistics_do_not_contradict_the_verdict():
    def said(lost, gained):
        before, after = changed(lost, gained, 20)
        return comparison_text(compare([system("old", before), system("new", after)]))

    assert "that one-sided test proves it: p = 0.031, below 0.05" in said(5, 0)
    assert ["would need about" in said(*n) for n in ((5, 0), (6, 1), (0, 3))] == [0, 0, 1]


def test_one_lost_cluster_is_one_piece_of_evidence_whichever_run_names_it():
    before, after = changed(10, 0, 60)
    assert judged(before, after)["verdict"] == "fail"
    result = compare([clustered("old", before, 10), system("new", after)])
    assert (result["verdict"], result["pairs"][0]["p_value"]) == ("undecided", 1)
    assert "60 tasks in 6 clusters" in result["verdicts"][0]["sentence"]


def test_exact_copies_count_as_one_task():
    once, copies = system("a", [1, 1, 1, 0]), clustered("b", [1] * 15 + [0] * 5, 5)
    for key in ("score", "interval", "standard_error"):
        assert copies.summary[key] == pytest.approx(once.summary[key])


def test_failures_that_end_first_prove_nothing_until_their_turn():
    plan = Against(
        baseline=baseline_of(system("old", [1] * 40)), order=[[f"t{n}"] for n in range(40)]
    )
    bettor = Bettor(plan, 1)
    for n in range(1, 40):
        bettor.add(trial(f"t{n}", 0))
    assert not bettor.proven
    bettor.add(trial("t0", "grader.crashed"))
    assert (bettor.proven, bettor.tasks) == (True, 10)


def test_with_every_trial_labelled_the_corrected_score_is_the_reviewers():
    labels = [1.0] * 21 + [0.0] * 9
    found = corrected([Judged(f"t{n}", float(n < 26), label) for n, label in enumerate(labels)])
    own = system("reviewers", labels).summary
    assert [found["score"], *found["interval"]] == pytest.approx([0.7, *own["interval"]])


@pytest.mark.parametrize("name", ["1 trial against 8", "clusters of 1 to 20"])
def test_a_run_that_may_stop_early_raises_few_false_alarms(name):
    assert decisions.stopping(DESIGNS[name], 60, 150)[0].mean() <= 0.05


def test_a_fall_of_25_points_on_500_tasks_stops_within_150():
    failed, used = decisions.stopping(DESIGNS["1 trial"], 500, 20, fall=0.25)
    assert (failed.all(), used.max() <= 150) == (True, True)


def test_intervals_cover_only_if_clusters_and_a_judges_errors_are_counted():
    design = DESIGNS["clusters of 1 to 20"]
    assert decisions.cluster_coverage(design, 200, 150).min() >= 0.93
    assert decisions.cluster_coverage(design, 200, 50, counted=False).max() < 0.8
    held, _, uncorrected = decisions.judge_coverage(DESIGNS["1 trial"], 50, 100)
    assert (held >= 0.93, uncorrected < 0.8) == (True, True)


def test_tags_raise_few_false_alarms_together_with_the_whole():
    design = decisions.Design(score=0.5, correlation=0, tags=5)
    assert decisions.share_of("fail", design, 100, 400) <= 0.05


def test_a_gain_is_called_a_gain():
    assert judged(*changed(2, 18, 100))["sentence"].startswith("Pass: new is better than old")
    assert judged(*changed(1, 3, 100))["sentence"].startswith("Pass: new gained on old")


def test_a_few_route_failures_in_the_baseline_hide_no_fall():
    found = judged([1] * 18 + ["route.timeout"] * 2, [0] * 2 + [1] * 16 + [0] * 2)
    assert found["reason"] == "route-failed-baseline"


def test_putting_the_lost_tasks_in_one_cluster_earns_no_pass():
    before, after = changed(6, 0, 120)
    found = verdicts([system("old", before), clustered("new", after, 6)])[0]
    assert (found["verdict"], found["reason"]) == ("undecided", "changed-tasks")
