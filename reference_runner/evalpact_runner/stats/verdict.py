"""Pass, fail or undecided: a run against its baseline. `spec/scoring.md` gives the rules."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from statistics import NormalDist
from typing import cast

from attrs import evolve

from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.shapes import Decision
from evalpact_runner.stats.attribution import recorded_components
from evalpact_runner.stats.betting import EARLY_LEVEL, FINAL_LEVEL, Against, Baseline, Bettor
from evalpact_runner.stats.clusters import Sample, sample_of, size_of
from evalpact_runner.stats.fixed_point import tidy
from evalpact_runner.stats.intervals import difference_bound, spread
from evalpact_runner.stats.paired import ALPHA, POWER, are_alike, sign_flip
from evalpact_runner.stats.system import System

LARGE_FALL = 0.1
"""With no margin, a larger fall than this does not pass, proven or not."""
WORST_FIRST = ("fail", "undecided", "pass")
_MOST_TASKS = 10_000_000
_quantile = NormalDist().inv_cdf


def baseline_of(system: System) -> Baseline:
    return Baseline(
        name=system.name,
        run_id=system.run_id,
        scores={task: each.mean for task, each in system.tasks.items()},
        trials={task: each.scored for task, each in system.tasks.items()},
        clusters=system.clusters,
        at_best={
            task: each.assuming(1).mean
            for task, each in {**system.tasks, **system.left_out}.items()
            if each.unscored
        },
    )


def verdicts(systems: Sequence[System], margin: float | None = None) -> list[Decision]:
    """One for each system after the first. Together they raise a false alarm at most ALPHA."""
    first, *later = systems
    baseline, level = baseline_of(first), ALPHA / len(later)
    if len(later) == 1 and (plan := later[0].against) and not obstacle(first, later[0]):
        same = evolve(plan.baseline, name=first.name) == baseline and plan.margin == margin
        if same:
            return [planned_verdict(evolve(plan, baseline=baseline), later[0])]
    return [verdict(baseline, each, margin, level, obstacle(first, each)) for each in later]


def planned_verdict(against: Against, run: System) -> Decision:
    """That of a run which could stop early, and so has spent part of ALPHA on it."""
    found = verdict(against.baseline, run, against.margin, FINAL_LEVEL)
    if run.summary["score"] is not None:
        return found
    bettor = Bettor(against, run.summary["trials_per_task"], {**run.tasks, **run.left_out})
    seen = {"tasks": bettor.tasks, "clusters": bettor.clusters, "level": EARLY_LEVEL}
    return worded({**found, **seen}, "stopped") if bettor.proven else found


def obstacle(first: System, second: System) -> str | None:
    """What rules out a pass, whatever the scores."""
    a, b = first.conditions, second.conditions
    if first.summary["score"] is None:
        return "incomplete-baseline"
    if a and b and a.components["grader"] != b.components["grader"]:
        return "different-graders"
    if len({repr(each.get("grader")) for each in recorded_components([first, second])}) > 1:
        return "different-graders"
    return "same-run" if first.run_id and first.run_id == second.run_id else None


def verdict(
    baseline: Baseline, run: System, margin: float | None, level: float, barred: str | None = None
) -> Decision:
    shared = {task: each for task, each in run.tasks.items() if task in baseline.scores}
    changes = {task: each.mean - baseline.scores[task] for task, each in shared.items()}
    seen = sample_of(changes, baseline.clusters, run.clusters)
    figures: Json = {
        "baseline": baseline.name,
        "candidate": run.name,
        "margin": margin,
        "level": tidy(level),
        "tasks": len(shared),
        "baseline_tasks": len(baseline.scores),
        "clusters": seen.total(),
        **dict.fromkeys(("difference", "bounds", "p_value", "more_tasks")),
    }
    if run.summary["score"] is None or barred == "incomplete-baseline":
        return worded(figures, "incomplete" if run.summary["score"] is None else str(barred))
    if not shared:
        return worded(figures, "few-shared")
    z, gap = _quantile(1 - level), _mean(seen)
    bounds = [difference_bound(seen, z, side) for side in (-1, 1)]
    p = tidy(sign_flip(seen)[1] / 2) if gap < 0 else None
    figures |= {"difference": gap, "bounds": bounds, "p_value": p}
    counts = [(baseline.trials[t], each.scored) for t, each in shared.items() if changes[t]]
    alike = not margin and are_alike(counts)
    if p is not None and p < level and (alike or bounds[1] < -(margin or 0)):
        return worded(figures, "fall-proven")
    if barred:
        return worded(figures, barred)
    # A run's subset was asked for. An import may lack just the tasks on which it broke down.
    absent = baseline.scores.keys() - shared.keys() - run.left_out.keys() if run.imported else ()
    if not margin and not absent and 2 * len(shared) < len(baseline.scores):
        return worded(figures, "few-shared")
    if reason := _doubt(seen, margin, level):
        return worded(figures | {"more_tasks": _more_tasks(seen, reason, margin, level)}, reason)
    for reason, worst in _at_worst(baseline, run, changes, absent):
        if _doubt(sample_of(worst, baseline.clusters, run.clusters), margin, level):
            return worded(figures, reason)
    return worded(figures, "fall-ruled-out" if margin else "no-large-fall")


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
    baseline: Baseline, run: System, changes: dict[str, float], absent: Collection[str]
) -> Iterator[tuple[str, dict[str, float]]]:
    """The differences as each kind of unknown goes against the run: they are seldom typical."""
    lowest = {
        task: each._replace(scored=each.scored + each.unscored + each.unsupported).mean
        for task, each in {**run.tasks, **run.left_out}.items()
        if each.unscored or each.unsupported
    }
    before = baseline.scores
    unknowns = {
        "unscored": {task: lowest[task] - before[task] for task in lowest if task in before},
        "absent-tasks": {task: -before[task] for task in absent},
        "unscored-baseline": {
            task: lowest.get(task, run.tasks[task].mean) - highest
            for task, highest in baseline.at_best.items()
            if task in run.tasks
        },
    }
    for reason, worse in unknowns.items():
        if worse:
            changes = changes | worse
            yield reason, changes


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


_SENTENCES = {
    "fall-proven": "Fail: {candidate} is worse than {baseline}{beyond}: {seen}",
    "stopped": "Fail: {candidate} is worse than {baseline}{beyond}, as its first {count} proved",
    "no-large-fall": "Pass: {candidate} is not shown to be worse than {baseline}: {seen}{open}",
    "fall-ruled-out": "Pass: {candidate} is at most {margin:g} worse than {baseline}: {seen}",
    "fall-seen": "Undecided: {candidate} may be worse than {baseline}: {seen}, "
    "which could be chance{more}",
    "margin-open": "Undecided: {candidate} may or may not be more than {margin:g} worse than "
    "{baseline}: {seen}{more}",
    "few-tasks": "Undecided: {candidate} cannot be judged against {baseline}: {seen}, "
    "too few to prove any fall{more}",
    "few-shared": "Undecided: {candidate} scored only {tasks:,} of the {whole} of {baseline}; "
    "run at least half, or give --margin to judge by these alone",
    "absent-tasks": "Undecided: {candidate} has scores for {tasks:,} of the {whole} of {baseline}, "
    "and passes only if the rest are left out; import the same tasks on both sides",
    "unscored-baseline": "Undecided: {candidate} passes only if the unscored trials of {baseline} "
    "are left out; mend those, or run the baseline again",
    "unscored": "Undecided: {candidate} passes against {baseline} only if its unscored and "
    "unsupported trials are left out; mend those",
    "incomplete": "Undecided: {candidate} is incomplete, so it cannot be judged against {baseline}",
    "incomplete-baseline": "Undecided: {baseline} is incomplete, so {candidate} cannot be judged "
    "against it",
    "different-graders": "Undecided: {candidate} and {baseline} had different graders or gold; "
    "regrade one of them, or run the baseline again",
    "same-run": "Undecided: {candidate} and {baseline} are the same run",
}


def worded(figures: Json, reason: str) -> Decision:
    text = sentence(figures | {"reason": reason})
    head = {"verdict": text.split(":")[0].lower(), "reason": reason, "sentence": text}
    return cast(Decision, head | figures | head)


def sentence(figures: Json) -> str:
    gap, more, margin = figures["difference"] or 0, figures["more_tasks"], figures["margin"]
    count = plural(figures["tasks"], "task")
    whole = plural(figures["baseline_tasks"], "task")
    part = f"{figures['tasks']:,} of {whole}" if whole != count else count
    groups = settles = ""
    if figures["clusters"] < figures["tasks"]:
        groups = f" in {plural(figures['clusters'], 'cluster')}"
    if more:
        new = ", in new clusters," if groups else ""
        settles = f"; about {plural(more, 'more task')}{new} would settle it"
    elif figures["reason"] == "margin-open":
        settles = "; that is so near the margin that more tasks may never settle it"
    moved = f"{'fell' if gap < 0 else 'rose'} by {_size(gap)}" if gap else "did not move"
    lowest = (figures["bounds"] or [0])[0]
    return f"{_SENTENCES[figures['reason']]}.".format(
        **figures,
        count=count + groups,
        whole=whole,
        seen=f"the score {moved} on {part}{groups}",
        beyond=f" by more than {margin:g}" if margin else "",
        open=f", and a fall of up to {_size(lowest)} is not ruled out" if lowest < 0 else "",
        more=settles,
    )


def _size(change: float) -> str:
    """Two significant digits, with no exponent."""
    return format(Decimal(f"{abs(change):.2g}"), "f")


def worst_first(found: Sequence[Decision]) -> list[Decision]:
    return sorted(found, key=lambda each: WORST_FIRST.index(each["verdict"]))
