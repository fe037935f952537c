"""The metrics that are sums over scored trials: what they took, and how the route behaved."""

import math
from array import array
from collections import defaultdict
from typing import NamedTuple

from evalpact.resources import Json
from evalpact_runner.results import RoleUsage, Trial
from evalpact_runner.stats.fixed_point import ONE, Totals, ratio, tidy, units


class Sums(NamedTuple):
    """A `with_` field counts the trials that gave the figure after it."""

    scored: int
    passed: int
    truncated: int
    route_failed: int
    unexplained: int
    steps: int | None
    tokens: int | None
    with_cost: int
    cost: int | None
    requests: int
    errors: int
    with_precision: int
    precision: int
    with_accuracy: int
    accuracy: int
    diagnosed_failures: int
    clean_failures: int
    throttled: int
    throttled_ms: int


def sums_of(trial: Trial) -> tuple[int | None, ...]:
    """One scored trial, in the order of `Sums`."""
    failed = trial.outcome == "failed"
    usage, diagnosis = trial.usage or UNKNOWN, trial.diagnosis
    read, written = usage.input_tokens, usage.output_tokens
    precision = diagnosis.precision if diagnosis else None
    accuracy = diagnosis.argument_accuracy if diagnosis else None
    throttled, throttled_s = usage.throttled, usage.throttled_s
    for side in trial.side_usage.values():
        throttled, throttled_s = throttled + side.throttled, throttled_s + side.throttled_s
    return (
        1,
        not failed,
        trial.truncated,
        failed and trial.component == "route",
        failed and trial.component in (None, "unknown"),
        trial.steps,
        None if read is None or written is None else read + written,
        usage.cost is not None,
        cost_of(usage),
        usage.requests,
        usage.errors,
        precision is not None,
        units(precision) if precision else 0,
        accuracy is not None,
        units(accuracy) if accuracy else 0,
        failed and diagnosis is not None,
        failed and diagnosis is not None and diagnosis.ended_cleanly,
        throttled,
        round(1000 * throttled_s),
    )


def cost_of(usage: RoleUsage) -> int | None:
    if usage.cost is not None:
        return units(usage.cost)
    # With no reply there was nothing to price, so a total stays known.
    return 0 if usage.input_tokens == usage.output_tokens == 0 else None


UNKNOWN = RoleUsage(0, 0, 0, None, None, None, None, None)


class Effort:
    """The scored trials of a run, or of one tag."""

    __slots__ = ("_pass_totals", "_pass_trials", "_totals", "_waits")

    def __init__(self) -> None:
        self._totals = Totals(len(Sums._fields))
        self._waits = array("d")
        self._pass_trials: defaultdict[int, int] = defaultdict(int)
        self._pass_totals: defaultdict[int, int] = defaultdict(int)

    def add(self, trial: Trial, sums: tuple[int | None, ...], score: int) -> None:
        self._totals.add(sums)
        self._pass_trials[trial.trial] += 1
        self._pass_totals[trial.trial] += score
        if trial.usage and trial.usage.requests:
            self._waits.append(trial.usage.seconds)

    def over_passes(self) -> Json:
        scores = [self._pass_totals[n] / (c * ONE) for n, c in sorted(self._pass_trials.items())]
        return {
            "score_by_pass": scores,
            "pass_range": tidy(max(scores) - min(scores)) if len(scores) > 1 else None,
        }

    def metrics(self, always_passed: int) -> Json:
        sums = Sums(*self._totals.sums())
        cost = sums.cost if sums.with_cost else None
        truncated = sums.truncated if self.knows_requests else None
        route_failed = sums.route_failed if self.knows_causes else None
        waits = sorted(self._waits)
        return {
            "steps_per_success": ratio(sums.steps, sums.passed),
            "tokens_per_success": ratio(sums.tokens, sums.passed),
            "cost_per_success": ratio(cost, sums.passed * ONE),
            "cost_per_trial": ratio(cost, sums.scored * ONE),
            "cost_per_always_passed_task": ratio(cost, always_passed * ONE),
            "latency_mean_s": tidy(math.fsum(waits) / len(waits)) if waits else None,
            "latency_p50_s": _percentile(waits, 50),
            "latency_p95_s": _percentile(waits, 95),
            "truncation_rate": ratio(truncated, sums.scored),
            "route_error_rate": ratio(sums.errors, sums.requests),
            "route_failure_rate": ratio(route_failed, sums.scored),
            "throttled_requests": sums.throttled if self.knows_requests else None,
            "throttled_s": sums.throttled_ms / 1000 if self.knows_requests else None,
            "tool_call_precision": ratio(sums.precision, sums.with_precision * ONE),
            "argument_accuracy": ratio(sums.accuracy, sums.with_accuracy * ONE),
            "clean_failure_rate": ratio(sums.clean_failures, sums.diagnosed_failures),
        }

    @property
    def knows_requests(self) -> bool:
        """False for imported trials, whose records do not say what was retried or cut off."""
        return bool(self._waits)

    @property
    def knows_causes(self) -> bool:
        return not Sums(*self._totals.sums()).unexplained


def _percentile(ordered: list[float], percent: int) -> float | None:
    """By nearest rank, so that the figure is one that was measured."""
    return ordered[(len(ordered) * percent - 1) // 100] if ordered else None
