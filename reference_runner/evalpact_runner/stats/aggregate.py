"""A weighted mean of benchmarks, with its interval and its paired test.

Each benchmark is a sample of its own. The made-up tasks of `intervals.py` are shared out among
them, by how much each can move the mean.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

from evalpact.resources import Json
from evalpact_runner.stats.clusters import Sample
from evalpact_runner.stats.fixed_point import tidy
from evalpact_runner.stats.intervals import Z_95, spread
from evalpact_runner.stats.paired import ALPHA, holm

Parts = Sequence[tuple[float, Sample]]
"""Each benchmark's weight, with its tasks' scores or their differences between two systems."""


def aggregate_score(parts: Parts) -> tuple[float, list[float]]:
    """The weighted mean and its 95% interval."""
    mean = _mean(parts)
    centre, error = _padded(parts, lowest=0.0, padding=Z_95 * Z_95 / 2)
    return mean, _interval(mean, centre, Z_95 * error, lowest=0.0)


def aggregates_tested(family: Sequence[Parts]) -> list[Json]:
    """A paired test of each member. The chance of any false alarm among them is at most ALPHA."""
    found = [_padded(parts, lowest=-1.0, padding=1.0) for parts in family]
    adjusted = holm([math.erfc(abs(centre) / error / math.sqrt(2)) for centre, error in found])
    z = NormalDist().inv_cdf(1 - ALPHA / max(len(family), 1) / 2)
    return [
        {
            "difference": _mean(parts),
            "interval": _interval(_mean(parts), centre, z * error, lowest=-1.0),
            "p_value": tidy(p),
            "significant": tidy(p) < ALPHA,
        }
        for parts, (centre, error), p in zip(family, found, adjusted, strict=True)
    ]


def _mean(parts: Parts) -> float:
    whole = math.fsum(weight for weight, _ in parts)
    return tidy(math.fsum(weight / whole * spread(sample)[1] for weight, sample in parts))


def _padded(parts: Parts, lowest: float, padding: float) -> tuple[float, float]:
    """The mean and its standard error, with the made-up tasks."""
    whole = math.fsum(weight for weight, _ in parts)
    sways = [(weight / whole) ** 2 / sample.total() for weight, sample in parts]
    centre = variance = 0.0
    for (weight, sample), sway in zip(parts, sways, strict=True):
        made_up = dict.fromkeys((lowest, 1.0), padding * sway / sum(sways))
        count, mean, scatter = spread(sample, made_up)
        units = sample.total()
        # One task or cluster shows no spread, so it is given the most that there can be.
        own = scatter / count * units / (units - 1) if units > 1 else (1 - lowest) ** 2 / 4
        centre += weight / whole * mean
        variance += (weight / whole) ** 2 * own
    return centre, math.sqrt(variance)


def _interval(mean: float, centre: float, reach: float, lowest: float) -> list[float]:
    low, high = min(mean, centre - reach), max(mean, centre + reach)
    return [tidy(max(lowest, low)), tidy(min(1.0, high))]
