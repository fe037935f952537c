"""Pass, fail or undecided: a run against its baseline. `spec/scoring.md` gives the rules."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from statistics import NormalDist

from attrs import evolve

from evalpact.resources import Json
from evalpact_runner.shapes import Decision
from evalpact_runner.stats.attribution import recorded_components
from evalpact_runner.stats.baseline import (
    MOST_ROUTE_LOSS,
    aligned,
    baseline_of,
    changed_tasks,
    newly_failing,
    route_loss,
)
from evalpact_runner.stats.betting import EARLY_LEVEL, FINAL_LEVEL, Against, Baseline, Bettor
from evalpact_runner.stats.clusters import Sample, size_of
from evalpact_runner.stats.falls import Change, Changes, Falls, falls
from evalpact_runner.stats.fixed_point import tidy
from evalpact_runner.stats.intervals import difference_bound, spread
from evalpact_runner.stats.matching import Matching, matched, same_grader
from evalpact_runner.stats.paired import ALPHA, POWER
from evalpact_runner.stats.system import System
from evalpact_runner.stats.tasks import NO_TRIALS
from evalpact_runner.stats.verdict_words import worded

LARGE_FALL = 0.1
"""With no margin, a larger fall than this does not pass, proven or not."""
WORST_FIRST = ("fail", "undecided", "pass")
_MOST_TASKS = 10_000_000
_quantile = NormalDist().inv_cdf


def verdicts(systems: Sequence[System], margin: float | None = None) -> list[Decision]:
    """One for each system after the first. Together they raise a false alarm at most ALPHA."""
    first, *later = systems
    if len(later) == 1 and (plan := later[0].against) and _was_planned(plan, first, margin):
        baseline = evolve(plan.baseline, name=first.name)
        if len({each.conditions.grading_rules for each in systems if each.conditions}) < 2:
            return [planned_verdict(evolve(plan, baseline=baseline), later[0])]
    whole, found = baseline_of(first), []
    for each in later:
        matching = matched(first.conditions, each.conditions)
        baseline, barred = aligned(whole, matching), _obstacle(first, each, matching)
        found.append(verdict(baseline, each, margin, ALPHA / len(later), barred))
    return found


def _was_planned(plan: Against, first: System, margin: float | None) -> bool:
    """Whether this is the baseline, and the margin, that the run was made against."""
    kept = plan.baseline
    scores = {kept.renamed.get(task, task): score for task, score in kept.scores.items()}
    scores |= {each.task: each.score for each in kept.gone}
    same_scores = scores == {task: each.mean for task, each in first.tasks.items()}
    return same_scores and (kept.run_id, plan.margin) == (first.run_id, margin)


def planned_verdict(against: Against, run: System) -> Decision:
    """That of a run which could stop early, and so has spent part of ALPHA on it."""
    barred = "different-graders" if against.baseline.other_grader else None
    found = verdict(against.baseline, run, against.margin, FINAL_LEVEL, barred)
    if against.differing_components is not None:
        found["differing_components"] = list(against.differing_components)
        found["edits"] = list(against.edits)
    if run.summary["score"] is not None:
        return found
    bettor = Bettor(against, run.summary["trials_per_task"], {**run.tasks, **run.left_out})
    seen = {"tasks": bettor.tasks, "clusters": bettor.clusters, "level": EARLY_LEVEL}
    return worded({**found, **seen}, "stopped") if bettor.proven else found


def _obstacle(first: System, second: System, matching: Matching) -> str | None:
    """What rules out a pass, whatever the scores."""
    if first.summary["score"] is None:
        return "incomplete-baseline"
    if not same_grader(first.conditions, second.conditions, matching):
        return "different-graders"
    if len({repr(each.get("grader")) for each in recorded_components([first, second])}) > 1:
        return "different-graders"
    return "same-run" if first.run_id and first.run_id == second.run_id else None


def verdict(
    baseline: Baseline, run: System, margin: float | None, level: float, barred: str | None = None
) -> Decision:
    shared = {
        task: _change(baseline, run, task, each.mean)
        for task, each in run.tasks.items()
        if task in baseline.scores
    }
    figures: Json = {
        "baseline": baseline.name,
        "candidate": run.name,
        "margin": margin,
        "level": tidy(level),
        "tasks": len(shared),
        "baseline_tasks": len(baseline.scores) + len(baseline.gone),
        "clusters": 0,
        **dict.fromkeys(("difference", "bounds", "p_value", "more_tasks", "gain")),
        "newly_failing": newly_failing(baseline, run),
        "fallen_tags": [],
        "changed_tasks": changed_tasks(baseline, run),
        "renamed": dict(baseline.renamed),
    }
    changes = Changes(shared, (baseline.clusters, run.clusters)) if shared else None
    figures["clusters"] = changes.sample.total() if changes else 0
    if run.summary["score"] is None or barred == "incomplete-baseline":
        return worded(figures, "incomplete" if run.summary["score"] is None else str(barred))
    if changes is None:
        return worded(figures, barred or ("changed-tasks" if baseline.gone else "few-shared"))
    fallen = falls(changes, margin, level)
    figures |= _measured(changes, fallen, level)
    if fallen.whole or fallen.tags:
        return worded(figures, "fall-proven" if fallen.whole else "tag-fall-proven")
    if barred or route_loss(baseline) > MOST_ROUTE_LOSS:
        return worded(figures, barred or "route-baseline")
    # A run's subset was asked for. An import may lack just the tasks on which it broke down.
    absent = baseline.scores.keys() - shared.keys() - run.left_out.keys() if run.imported else ()
    if not margin and not absent and 2 * len(shared) < len(baseline.scores):
        return worded(figures, "few-shared")
    if reason := _doubt(changes.sample, margin, level):
        more = _more_tasks(changes.sample, reason, margin, level)
        return worded(figures | {"more_tasks": more}, reason)
    for reason, worst in _at_worst(baseline, run, changes, absent):
        would = falls(worst, margin, level)
        # A task that was edited or removed could have been kept, so it gets no benefit of doubt.
        would_fail = would.tags or (would.whole and reason == "changed-tasks")
        if would_fail or _doubt(worst.sample, margin, level):
            return worded(figures, reason)
    return worded(figures, "fall-ruled-out" if margin else "no-large-fall")


def _change(baseline: Baseline, run: System, task: str, after: float) -> Change:
    """The tags are the baseline's, so that changing them hides no fall. Without any, the run's."""
    now, trials = run.tasks.get(task, NO_TRIALS), baseline.trials.get(task, 0)
    tags = baseline.tags.get(task, ()) if baseline.tags else now.tags
    return Change(baseline.scores.get(task, 0.0), after, (trials, now.scored or trials), tags)


def _measured(changes: Changes, fallen: Falls, level: float) -> Json:
    z, gap = _quantile(1 - fallen.level), changes.mean
    gain = "proven" if changes.proves(1, None, level / 2) else "seen"
    return {
        "level": tidy(fallen.level),
        "difference": gap,
        "bounds": [difference_bound(changes.sample, z, side) for side in (-1, 1)],
        "p_value": changes.p_value() if gap < 0 else None,
        "gain": gain if gap > 0 else None,
        "fallen_tags": fallen.tags,
    }


def _mean(differences: Sample) -> float:
    return round(spread(differences)[1], 12) + 0.0


def _fewest(level: float) -> int:
    """With fewer independent units, no outcome at all proves a fall."""
    return math.floor(math.log2(1 / level)) + 1


def _doubt(differences: Sample, margin: float | None, level: float) -> str | None:
    if margin:
        ruled_out = difference_bound(differences, _quantile(1 - level), -1) >= -margin
        return None if ruled_out else "margin-open"
    if differences.total() < _fewest(level):
        return "few-tasks"
    return "fall-seen" if _mean(differences) < -LARGE_FALL else None


def _at_worst(
    baseline: Baseline, run: System, changes: Changes, absent: Collection[str]
) -> Iterator[tuple[str, Changes]]:
    """The changes as each kind of unknown goes against the run: they are seldom typical."""
    lowest = {
        task: each._replace(scored=each.scored + each.unscored + each.unsupported).mean
        for task, each in {**run.tasks, **run.left_out}.items()
        if each.unscored or each.unsupported
    }

    def had_scored(task: str, before: float) -> Change:
        after = lowest.get(task, run.tasks[task].mean)
        return _change(baseline, run, task, after)._replace(before=min(before, 1.0))

    # A removed task's id may now be another task's.
    gone = {f"\0{each.task}": each for each in baseline.gone}
    clusters = {
        **baseline.clusters,
        **{t: each.cluster for t, each in gone.items() if each.cluster},
    }
    failed = {t: Change(each.score, 0.0, (1, 1), each.tags) for t, each in gone.items()}
    if any(task in run.tasks for task in baseline.added):  # They may have pushed some past a limit.
        not_run = baseline.scores.keys() - run.tasks.keys() - run.left_out.keys()
        failed |= {task: _change(baseline, run, task, 0.0) for task in not_run}
    unknowns = {
        "unscored": {
            task: _change(baseline, run, task, score)
            for task, score in lowest.items()
            if task in baseline.scores
        },
        "absent-tasks": {task: _change(baseline, run, task, 0.0) for task in absent},
        "unscored-baseline": {
            task: had_scored(task, highest)
            for task, highest in baseline.at_best.items()
            if task in run.tasks
        },
        "route-failed-baseline": {
            task: had_scored(task, baseline.at_best.get(task, baseline.scores[task]) + lost)
            for task, lost in baseline.route_failed.items()
            if task in run.tasks
        },
        "changed-tasks": failed,
    }
    for reason, worse in unknowns.items():
        if worse:
            changes = Changes({**changes.tasks, **worse}, (clusters, run.clusters))
            yield reason, changes
    # Lost tasks that the run puts in one cluster would otherwise count as one.
    if run.clusters and (apart := Changes(changes.tasks, (clusters,))).sample != changes.sample:
        yield "changed-tasks", apart


def _more_tasks(seen: Sample, reason: str, margin: float | None, level: float) -> int | None:
    """How many more, if they are like these, would settle it four times in five."""
    tasks, gap, variance = size_of(seen), _mean(seen), spread(seen)[2]
    z, z_power = _quantile(1 - level), _quantile(POWER)
    needed = _fewest(level) * tasks / seen.total()
    if margin:
        side = -1 if gap > -margin else 1

        def settles(size: int) -> bool:
            return side * (difference_bound(seen, z + z_power, side, size / tasks) + margin) < 0

        needed = bisect_left(range(_MOST_TASKS), True, lo=tasks, key=settles)
    elif reason == "fall-seen":
        if_equal = variance + gap * gap * tasks / seen.total()
        reach = z * math.sqrt(if_equal) + z_power * math.sqrt(variance)
        needed = max(needed, (reach / gap) ** 2)
    return max(math.ceil(needed) - tasks, 1) if needed < _MOST_TASKS else None


def worst_first(found: Sequence[Decision]) -> list[Decision]:
    return sorted(found, key=lambda each: WORST_FIRST.index(each["verdict"]))
