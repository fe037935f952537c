"""The summary of a run, from its trial records alone. `spec/scoring.md` defines each figure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from sys import intern
from typing import cast

from attrs import asdict, frozen

from evalpact.contract.compact import Numbering
from evalpact.contract.types import Gate
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Summary
from evalpact_runner.stats import breakdown
from evalpact_runner.stats.clusters import Sample, size_of
from evalpact_runner.stats.effort import Effort, sums_of
from evalpact_runner.stats.fixed_point import ratio
from evalpact_runner.stats.intervals import score_interval, standard_error
from evalpact_runner.stats.models import Models
from evalpact_runner.stats.tasks import (
    NO_TRIALS,
    Counted,
    Tasks,
    TaskTally,
    assuming,
    joined,
    score,
    tally_of,
    task_means,
    task_metrics,
)


@frozen
class Plan:
    planned: int
    """Trials in all."""
    trials: int
    """For each task."""
    min_coverage: float = 1.0
    gates: tuple[Gate, ...] = ()
    counted: Counted = "best"
    """Which of a trial's submissions gives its score."""
    rerun: bool = False
    """The tasks were chosen because they had failed, so no figure of theirs is a score."""
    service: bool = False
    """Nothing shows whether a reply was cut off."""


class Tally:
    """Takes the current record of each trial once, in any order."""

    def __init__(self, plan: Plan, places: Numbering | None = None) -> None:
        """With the `places` of the planned tasks, their ids are not held a second time."""
        self.plan = plan
        self._places = Numbering() if places is None else places
        self._tallies = [NO_TRIALS] * len(self._places)
        self._clusters: list[str | None] = [None] * len(self._places)
        """Apart from the tallies, so that tasks which fared alike still share one."""
        self._records = 0
        self._effort = Effort()
        self._effort_by_tag: defaultdict[str, Effort] = defaultdict(Effort)
        self._parts = (
            breakdown.Failures(),
            breakdown.Funnel(),
            breakdown.Checks(),
            breakdown.Wording(),
            breakdown.Calls(),
            breakdown.Usage(),
            breakdown.Overridden(),
            Models(),
        )

    def tasks(self) -> Iterator[tuple[str, TaskTally]]:
        """Each task that has a record."""
        for task, each, cluster in zip(self._places, self._tallies, self._clusters, strict=True):
            if each is not NO_TRIALS:
                yield task, each._replace(cluster=cluster) if cluster else each

    def add(self, trial: Trial) -> None:
        try:
            self._add(trial)
        except (OverflowError, ValueError) as error:
            raise InputError(
                f"trial {trial.trial} of task {trial.task!r} has an impossible figure: {error}",
                "correct the record where it came from; a score must lie between 0 and 1",
            ) from None

    def _add(self, trial: Trial) -> None:
        tally = tally_of(trial, self.plan.counted)
        if (place := self._places.add(trial.task)) == len(self._tallies):
            self._tallies.append(NO_TRIALS)
            self._clusters.append(None)
        if cluster := trial.cluster:
            self._clusters[place] = intern(min(cluster, self._clusters[place] or cluster))
            tally = tally._replace(cluster=None)
        self._tallies[place] = joined(self._tallies[place], tally)
        self._records += 1
        if tally.scored:
            sums = sums_of(trial)
            self._effort.add(trial, sums, tally.total)
            for tag in set(trial.tags):
                self._effort_by_tag[tag].add(trial, sums, tally.total)
        for part in self._parts:
            part.add(trial)

    def summary(self) -> Summary:
        plan = self.plan
        pending = plan.planned - self._records
        if pending < 0:
            raise InputError(
                f"there are {self._records} trial records, and the run planned {plan.planned}",
                "keep one record for each planned trial; evalpact verify says what changed",
            )
        tasks = Counter(self._tallies)
        del tasks[NO_TRIALS]
        tagged: defaultdict[str, Tasks] = defaultdict(Counter)
        for task, count in tasks.items():
            for tag in task.tags:
                tagged[tag][task] = count
        means = task_means(zip(self._tallies, self._clusters, strict=True))
        whole = _Scope(tasks, means[None], self._effort, plan, pending)
        tags = {
            t: _Scope(tagged[t], means[t], self._effort_by_tag[t], plan, pending)
            for t in sorted(tagged)
        }
        summary = dict(whole.figures)
        summary["counts"] = {"planned": plan.planned, "pending": pending, **summary["counts"]}
        summary |= {"min_coverage": plan.min_coverage, "trials_per_task": plan.trials}
        for part in self._parts:
            summary |= part.to_json()
        summary["tags"] = {tag: scope.figures for tag, scope in tags.items()}
        summary["gates"] = [
            _judged(gate, whole if gate.tag is None else tags.get(gate.tag), whole.complete)
            for gate in plan.gates
        ]
        if plan.rerun:
            summary["rerun"] = {
                "now_pass": sorted(k for k, t in self.tasks() if t.passed == plan.trials),
                "still_fail": sorted(k for k, t in self.tasks() if t.passed < t.scored),
            }
        return cast(Summary, summary)


def summarise(trials: Iterable[Trial], plan: Plan, places: Numbering | None = None) -> Summary:
    tally = Tally(plan, places)
    for trial in trials:
        tally.add(trial)
    return tally.summary()


def gates_missed(summary: Summary) -> bool:
    """False for an incomplete run, whose gates are not judged."""
    return any(gate["met"] is False for gate in summary["gates"])


class _Scope:
    """The figures of a whole run, or of one tag."""

    def __init__(
        self, tasks: Tasks, means: Sample, effort: Effort, plan: Plan, pending: int
    ) -> None:
        self._means = means
        self._tasks, self._effort, self._plan, self._pending = tasks, effort, plan, pending
        scored, passed, unsupported, unscored = (
            sum(getattr(task, name) * count for task, count in tasks.items())
            for name in ("scored", "passed", "unsupported", "unscored")
        )
        self._counts = {
            "passed": passed,
            "failed": scored - passed,
            "unsupported": unsupported,
            "unscored": unscored,
        }
        self._coverage = ratio(scored, scored + unscored)
        covered = scored > 0 and (self._coverage or 0) >= plan.min_coverage
        self.complete = covered and not (pending or plan.rerun)

    @cached_property
    def figures(self) -> Json:
        means = self._means
        outcomes = self._outcomes(self._tasks) | self._effort.over_passes()
        if not self.complete:
            # Any of these would be read as the score that is being withheld.
            outcomes = {
                name: dict.fromkeys(value) if isinstance(value, dict) else None
                for name, value in outcomes.items()
            }
        bounded = not (self._pending or self._plan.rerun) and self._coverage is not None
        effort = self._effort.metrics(outcomes["tasks_always_passed"] or 0)
        if self._plan.service:
            effort["truncation_rate"] = None
        return {
            "score": outcomes.pop("score"),
            "interval": score_interval(means) if self.complete else None,
            "standard_error": standard_error(means) if self.complete else None,
            "bounds": [score(each) for each in self._extremes] if bounded else None,
            "coverage": self._coverage,
            "tasks": size_of(means),
            **({"clusters": means.total()} if means.total() < size_of(means) else {}),
            "counts": self._counts,
            "metrics": outcomes | effort,
        }

    @cached_property
    def gated(self) -> list[Json]:
        """The figures if every unscored trial had failed, and if every one had passed."""
        return [self.figures["metrics"] | self._outcomes(each) for each in self._extremes]

    @cached_property
    def _extremes(self) -> list[Tasks]:
        if not self._counts["unscored"]:
            return [self._tasks, self._tasks]
        return [assuming(self._tasks, 0), assuming(self._tasks, 1)]

    def _outcomes(self, tasks: Tasks) -> Json:
        figures = {"score": score(tasks), **task_metrics(tasks, self._plan.trials)}
        if not self._effort.knows_requests:
            figures["score_without_retries"] = None
        if not self._effort.knows_causes:
            figures["score_without_route_failures"] = None
        return figures


def _judged(gate: Gate, scope: _Scope | None, complete: bool) -> Json:
    if not complete:
        return asdict(gate) | {"value": None, "met": None}
    values = [figures.get(gate.metric) for figures in scope.gated] if scope else [None]
    values = [each.get(str(gate.k)) if isinstance(each, dict) else each for each in values]
    known = [each for each in values if isinstance(each, int | float)]
    if len(known) < len(values):
        return asdict(gate) | {"value": None, "met": False}
    too_low = gate.min is not None and min(known) < gate.min
    too_high = gate.max is not None and max(known) > gate.max
    value = max(known) if gate.min is None or (too_high and not too_low) else min(known)
    return asdict(gate) | {"value": value, "met": not (too_low or too_high)}
