"""An earlier run, set out under the task ids of a later one."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from attrs import evolve

from evalpact_runner.shapes import ChangedTask, FlippedTask
from evalpact_runner.stats.betting import Baseline, Gone
from evalpact_runner.stats.matching import Matching
from evalpact_runner.stats.system import System

T = TypeVar("T")
MOST_ROUTE_LOSS = 0.1
"""A run that lost more of its score than this to its route is no baseline."""


def baseline_of(system: System) -> Baseline:
    tasks = system.tasks
    return Baseline(
        name=system.name,
        run_id=system.run_id,
        scores={task: each.mean for task, each in tasks.items()},
        trials={task: each.scored for task, each in tasks.items()},
        clusters=system.clusters,
        at_best={
            task: each.assuming(1).mean
            for task, each in {**tasks, **system.left_out}.items()
            if each.unscored
        },
        tags={task: each.tags for task, each in tasks.items() if each.tags},
        passing=[task for task, each in tasks.items() if 2 * each.passed > each.scored],
        route_failed={t: e.route_failed / e.scored for t, e in tasks.items() if e.route_failed},
    )


def aligned(baseline: Baseline, matching: Matching) -> Baseline:
    """Keep the tasks that the later run has unchanged, and list the rest."""

    def moved(values: Mapping[str, T]) -> dict[str, T]:
        return {new: value for old, value in values.items() if (new := matching.later_id(old))}

    gone = [
        Gone(
            task=task,
            change="edited" if task in matching.edited else "removed",
            score=score,
            tags=baseline.tags.get(task, ()),
            cluster=baseline.clusters.get(task),
        )
        for task, score in baseline.scores.items()
        if matching.later_id(task) is None
    ]
    return evolve(
        baseline,
        scores=moved(baseline.scores),
        trials=moved(baseline.trials),
        clusters=moved(baseline.clusters),
        at_best=moved(baseline.at_best),
        tags=moved(baseline.tags),
        passing=list(moved(dict.fromkeys(passing(baseline)))),
        route_failed=moved(baseline.route_failed),
        gone=[*baseline.gone, *gone],
        added=sorted({*baseline.added, *matching.added}),
        renamed={**baseline.renamed, **{new: old for old, new in matching.renamed.items()}},
    )


def passing(baseline: Baseline) -> Sequence[str]:
    if baseline.passing is None:
        return [task for task, score in baseline.scores.items() if score > 0.5]
    return baseline.passing


def route_loss(baseline: Baseline) -> float:
    """The most that the route's failures can have taken from its score."""
    return round(sum(baseline.route_failed.values()) / max(len(baseline.scores), 1), 12)


def newly_failing(baseline: Baseline, run: System) -> list[FlippedTask]:
    """The tasks that passed in most trials, and now fail in most. The route's come last."""
    tasks = [
        task
        for task in passing(baseline)
        if task in run.tasks and 2 * run.tasks[task].passed < run.tasks[task].scored
    ]
    tasks.sort(key=lambda task: (run.tasks[task].route_failed > 0, task))
    return [
        flip(task, baseline.scores[task], run.tasks[task].mean, run.causes.get(task, []))
        for task in tasks
    ]


def flip(task: str, first: float, second: float, causes: list[str]) -> FlippedTask:
    found: FlippedTask = {"task": task, "first": first, "second": second}
    if causes:
        found["cause"] = max(sorted(causes), key=causes.count)
    return found


def changed_tasks(baseline: Baseline, run: System) -> list[ChangedTask]:
    """The tasks that are not compared, with their results. Those that scored before lead."""
    rows: list[ChangedTask] = []
    for each in sorted(baseline.gone, key=lambda each: (-each.score, each.task)):
        now = run.tasks.get(each.task) if each.change == "edited" else None
        second = now.mean if now else None
        rows.append(
            {"task": each.task, "change": each.change, "first": each.score, "second": second}
        )
    added = [task for task in baseline.added if task in run.tasks]
    for task in sorted(added, key=lambda task: run.tasks[task].mean):
        rows.append(
            {"task": task, "change": "added", "first": None, "second": run.tasks[task].mean}
        )
    return rows
