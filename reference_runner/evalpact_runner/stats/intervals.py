"""Intervals for a mean over tasks.

Each is a normal interval taken after a few made-up tasks are added at both ends of the scale.
That keeps it sound for few tasks, and stops it from closing when all scores are equal.
"""

import math
from collections.abc import Mapping

from evalpact_runner.stats.fixed_point import tidy

Z_95 = 1.959963984540054


def score_interval(means: Mapping[float, int]) -> list[float]:
    """The 95% interval, given how many tasks had each mean. It is Agresti and Coull's."""
    return _padded(means, Z_95, lowest=0.0, padding=Z_95 * Z_95 / 2)


def difference_interval(differences: Mapping[float, int], z: float = Z_95) -> list[float]:
    """The interval for paired differences from -1 to 1. It is Bonett and Price's."""
    return _padded(differences, z, lowest=-1.0, padding=1.0)


def standard_error(means: Mapping[float, int]) -> float | None:
    count, _, variance = moments(list(means.items()))
    return tidy(math.sqrt(variance / (count - 1))) if count > 1 else None


def moments(weighted: list[tuple[float, float]]) -> tuple[float, float, float]:
    """The total weight, the mean, and the mean squared distance from it."""
    count = math.fsum(weight for _, weight in weighted)
    mean = math.fsum(value * weight for value, weight in weighted) / count
    squares = math.fsum((value - mean) * (value - mean) * weight for value, weight in weighted)
    return count, mean, squares / count


def _padded(values: Mapping[float, int], z: float, lowest: float, padding: float) -> list[float]:
    count, mean, variance = moments([*values.items(), (lowest, padding), (1.0, padding)])
    reach = z * math.sqrt(variance / count)
    return [tidy(max(lowest, mean - reach)), tidy(min(1.0, mean + reach))]
