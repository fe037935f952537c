"""A test for a fall that stays valid however often it is looked at.

Bets are placed on each task doing worse than in the baseline. With no true fall, the chance that
their wealth ever grows to 1 / level is at most the level (Ville's inequality).
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Literal

from attrs import field, frozen

from evalpact_runner.results import Trial
from evalpact_runner.shapes import Edit
from evalpact_runner.stats.clusters import Names, related
from evalpact_runner.stats.fixed_point import ONE
from evalpact_runner.stats.tasks import NO_TRIALS, TaskTally, joined, tally_of

EARLY_LEVEL, FINAL_LEVEL = 0.01, 0.04
STAKES = (0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 0.95)


@frozen(kw_only=True)
class Gone:
    """A task of the baseline that the later run does not have as it was."""

    task: str
    change: Literal["edited", "removed"]
    score: float
    tags: Sequence[str] = ()
    cluster: str | None = None


@frozen(kw_only=True)
class Baseline:
    """All that a verdict needs of the earlier run."""

    name: str
    run_id: str | None = None
    scores: Mapping[str, float]
    trials: Mapping[str, int]
    """How many scored trials are behind each score."""
    clusters: Mapping[str, str] = field(factory=dict)
    at_best: Mapping[str, float] = field(factory=dict)
    """For each task with unscored trials, its mean had they passed."""
    tags: Mapping[str, Sequence[str]] = field(factory=dict)
    passing: Sequence[str] | None = None
    """The tasks that passed in most trials, if that was recorded."""
    route_failed: Mapping[str, float] = field(factory=dict)
    """For each task with route failures, their share of its trials."""
    gone: Sequence[Gone] = ()
    added: Sequence[str] = ()
    renamed: Mapping[str, str] = field(factory=dict)
    """The id that a task had, by the one that it has in the later run."""
    other_grader: bool = False


@frozen(kw_only=True)
class Against:
    """How a run is to be judged, fixed before its first trial. It is `baseline.json`."""

    baseline: Baseline
    margin: float | None = None
    order: Sequence[Sequence[str]]
    """The shared tasks as they are to run, a cluster at a time."""
    differing_components: Sequence[str] | None = None
    edits: Sequence[Edit] = ()


def shuffled(baseline: Baseline, clusters: Names, seed: int) -> list[list[str]]:
    """`clusters` has each task of the new run."""
    shared = (task for task in clusters if task in baseline.scores)
    groups = related(shared, baseline.clusters, clusters)
    return sorted(groups, key=lambda g: hashlib.sha256(f"{seed}:{min(g)}".encode()).digest())


class Bettor:
    """It settles bets in the planned order. Failures may end sooner, so another would mislead."""

    def __init__(self, against: Against, trials: int, ended: Mapping[str, TaskTally] = {}) -> None:
        self.proven = False
        self.tasks = self.clusters = 0
        """How many bets have been settled on."""
        self._against, self._trials, self._ended = against, trials, dict(ended)
        self._wealth = [1.0] * len(STAKES)
        self._worst = max(map(len, against.order), default=1) * (1 + (against.margin or 0))
        self._settle()

    def add(self, trial: Trial) -> None:
        self._ended[trial.task] = joined(self._ended.get(trial.task, NO_TRIALS), tally_of(trial))
        self._settle()

    def _settle(self) -> None:
        order, before = self._against.order, self._against.baseline.scores
        while not self.proven and self.clusters < len(order):
            falls = []
            for task in reversed(order[self.clusters]):
                now = self._ended.get(task, NO_TRIALS)
                if now.scored + now.unscored + now.unsupported < self._trials:
                    return
                # A trial with no score counts as a pass, so that it is no evidence of a fall.
                at_best = (now.total / ONE + now.unscored + now.unsupported) / self._trials
                falls.append(before[task] - at_best - (self._against.margin or 0))
            gain = math.fsum(falls) / self._worst
            self._wealth = [w * (1 + s * gain) for w, s in zip(self._wealth, STAKES, strict=True)]
            self.proven = sum(self._wealth) / len(STAKES) >= 1 / EARLY_LEVEL
            self.tasks += len(falls)
            self.clusters += 1
