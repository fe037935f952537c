"""The metrics that are sums over scored trials: what they took, and how the route behaved."""

from array import array
from collections import Counter
from operator import add
from typing import NamedTuple

from evalpact.resources import Json
from evalpact_runner.results import Spend, Trial
from evalpact_runner.stats.exact import ONE, ratio, tidy, units


class Sums(NamedTuple):
    """A `with_` field counts the trials that gave the figure after it."""

    scored: int
    passed: int
    truncated: int
    route_failed: int
    unexplained: int
    with_steps: int
    steps: int
    with_tokens: int
    tokens: int
    with_cost: int
    cost: int
    without_reply: int
    requests: int
    errors: int
    seconds: int
    with_precision: int
    precision: int
    with_accuracy: int
    accuracy: int
    diagnosed_failures: int
    clean_failures: int


def sums_of(trial: Trial) -> tuple[int, ...]:
    """One scored trial, in the order of `Sums`."""
    failed = trial.outcome == "failed"
    usage, diagnosis = trial.usage or _UNKNOWN, trial.diagnosis
    precision = diagnosis.precision if diagnosis else None
    accuracy = diagnosis.argument_accuracy if diagnosis else None
    return (
        1,
        not failed,
        trial.truncated,
        failed and trial.component == "route",
        failed and trial.component in (None, "unknown"),
        trial.steps is not None,
        trial.steps or 0,
        usage.input_tokens is not None and usage.output_tokens is not None,
        (usage.input_tokens or 0) + (usage.output_tokens or 0),
        usage.cost is not None,
        units(usage.cost) if usage.cost else 0,
        had_no_reply(usage),
        usage.requests,
        usage.errors,
        units(usage.seconds) if usage.requests else 0,
        precision is not None,
        units(precision) if precision else 0,
        accuracy is not None,
        units(accuracy) if accuracy else 0,
        failed and diagnosis is not None,
        failed and diagnosis is not None and diagnosis.ended_cleanly,
    )


def had_no_reply(usage: Spend) -> bool:
    """Then there was nothing to price, and the missing cost does not make a total unknown."""
    return usage.cost is None and usage.input_tokens == usage.output_tokens == 0


_UNKNOWN = Spend(input_tokens=None, output_tokens=None)


class Effort:
    """The scored trials of a run, or of one tag."""

    __slots__ = ("pass_totals", "pass_trials", "sums", "waits")

    def __init__(self) -> None:
        self.sums = [0] * len(Sums._fields)
        self.waits = array("d")
        self.pass_trials: Counter[int] = Counter()
        self.pass_totals: Counter[int] = Counter()

    def add(self, trial: Trial, sums: tuple[int, ...], score: int) -> None:
        self.sums = list(map(add, self.sums, sums))
        self.pass_trials[trial.trial] += 1
        self.pass_totals[trial.trial] += score
        if trial.usage and trial.usage.requests:
            self.waits.append(trial.usage.seconds)

    def over_passes(self) -> Json:
        scores = [self.pass_totals[n] / (c * ONE) for n, c in sorted(self.pass_trials.items())]
        return {
            "score_by_pass": scores,
            "pass_range": tidy(max(scores) - min(scores)) if len(scores) > 1 else None,
        }

    def metrics(self, always_passed: int) -> Json:
        sums = Sums(*self.sums)
        priced = sums.with_cost > 0 and sums.with_cost + sums.without_reply == sums.scored
        waits = sorted(self.waits)

        def per(total: int, known: bool, divisor: int) -> float | None:
            return ratio(total, divisor) if known else None

        return {
            "steps_per_success": per(sums.steps, sums.with_steps == sums.scored, sums.passed),
            "tokens_per_success": per(sums.tokens, sums.with_tokens == sums.scored, sums.passed),
            "cost_per_success": per(sums.cost, priced, sums.passed * ONE),
            "cost_per_trial": per(sums.cost, priced, sums.scored * ONE),
            "cost_per_always_passed_task": per(sums.cost, priced, always_passed * ONE),
            "latency_mean_s": ratio(sums.seconds, len(waits) * ONE),
            "latency_p50_s": _percentile(waits, 50),
            "latency_p95_s": _percentile(waits, 95),
            "truncation_rate": per(sums.truncated, self.knows_requests, sums.scored),
            "route_error_rate": ratio(sums.errors, sums.requests),
            "route_failure_rate": per(sums.route_failed, self.knows_causes, sums.scored),
            "tool_call_precision": ratio(sums.precision, sums.with_precision * ONE),
            "argument_accuracy": ratio(sums.accuracy, sums.with_accuracy * ONE),
            "clean_failure_rate": ratio(sums.clean_failures, sums.diagnosed_failures),
        }

    @property
    def knows_requests(self) -> bool:
        """False for imported trials, whose records do not say what was retried or cut off."""
        return bool(self.waits)

    @property
    def knows_causes(self) -> bool:
        return not Sums(*self.sums).unexplained


def _percentile(ordered: list[float], percent: int) -> float | None:
    """By nearest rank, so that the figure is one that was measured."""
    return ordered[(len(ordered) * percent - 1) // 100] if ordered else None
