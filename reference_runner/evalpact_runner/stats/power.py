"""The smallest fall that a run of some size would prove.

With k trials of each task, G effective units and a variance v between one task's trials, it is the
least d with d >= (1.6449 + 0.8416) * sqrt((2v(1 - d)/k + d) / G) + 1/(2G). That takes the fall to
be the loss of whole units, which is the hardest kind to prove.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean, variance

from evalpact.contract.types import Task
from evalpact_runner.results import Trial
from evalpact_runner.stats.paired import ALPHA, POWER

COIN_TOSS = 0.25
"""The most that a task's score can vary from trial to trial."""
_STEPS = 10_000
_Z = NormalDist().inv_cdf(1 - ALPHA) + NormalDist().inv_cdf(POWER)


def smallest_gap(units: float, trials: float, noise: float) -> float | None:
    """`units` is `effective_units`, and `noise` the variance of a task's trials. None if even a
    fall from 1 to 0 might go unproven."""

    def is_found(step: int) -> bool:
        gap = step / _STEPS
        error = math.sqrt((2 * noise * (1 - gap) / trials + gap) / units)
        return gap >= _Z * error + 0.5 / units

    step = bisect_left(range(_STEPS + 1), True, key=is_found)
    return step / _STEPS if step <= _STEPS else None


def effective_units(tasks: Sequence[Task]) -> float:
    """How many clusters of one size these tasks are worth."""
    sizes = Counter(task.cluster for task in tasks if task.cluster)
    alone = len(tasks) - sizes.total()
    return len(tasks) ** 2 / (alone + sum(size * size for size in sizes.values()))


def trial_noise(trials: Iterable[Trial]) -> float | None:
    """The mean variance of a task's trials. None if no task was scored twice."""
    scores = defaultdict(list)
    for trial in trials:
        if trial.score is not None:
            scores[trial.task].append(trial.score)
    variances = [variance(each) for each in scores.values() if len(each) > 1]
    return min(fmean(variances), COIN_TOSS) if variances else None
