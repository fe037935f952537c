"""A summary's further figures as labelled text. One that is unknown is left out."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from evalpact.resources import Json
from evalpact_runner.report.text import share

Rows = list[tuple[str, str]]

_POINTS = 40


def amount(value: float) -> str:
    """Three significant digits or more, and never an exponent."""
    digits = max(0, 2 - int(f"{value:e}".partition("e")[2])) if value else 0
    return f"{value:,.{digits}f}"


def ceiling(value: float) -> float:
    """A round number at which an axis that must hold `value` can end."""
    power = 10.0 ** math.floor(math.log10(value)) if value > 0 else 1.0
    return next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power > value)


def _percent(value: float) -> str:
    return f"{amount(100 * value)}%"


def _seconds(value: float) -> str:
    return f"{amount(value)} s"


_count = "{:,}".format

_GROUPS: dict[str, dict[str, tuple[str, Callable[[Any], str]]]] = {
    "Reliability": {
        "tasks_always_passed": ("Tasks always passed", _count),
        "tasks_never_passed": ("Tasks never passed", _count),
        "pass_range": ("Range of the score over passes", share),
        "score_without_retries": ("Score with no retries", share),
        "score_without_route_failures": ("Score with route failures left out", share),
        "first_submission_score": ("Score at the first submission", share),
        "route_error_rate": ("Requests with a route error", _percent),
        "throttled_requests": ("Requests throttled, and sent again", _count),
        "truncation_rate": ("Trials with a reply cut off", _percent),
    },
    "Effort": {
        "steps_per_success": ("Steps per success", amount),
        "tokens_per_success": ("Tokens per success", amount),
        "cost_per_trial": ("Cost per trial", amount),
        "cost_per_success": ("Cost per success", amount),
        "cost_per_always_passed_task": ("Cost per always-passed task", amount),
        "latency_p50_s": ("Wait for the model, median", _seconds),
        "latency_p95_s": ("Wait, 95th percentile", _seconds),
    },
    "Tool use": {
        "tool_call_precision": ("Call precision", share),
        "argument_accuracy": ("Argument accuracy", share),
        "clean_failure_rate": ("Failures that looked like success", _percent),
    },
}
_OF_CHECK = {
    "pass_rate": "held",
    "mean_share": "mean share",
    "macro_pass_rate": "mean over classes",
    "macro_f1": "Macro-F1",
}


def figure_groups(summary: Json) -> dict[str, Rows]:
    metrics = summary["metrics"]
    groups = {
        title: [
            (label, form(metrics[k])) for k, (label, form) in rows.items() if metrics[k] is not None
        ]
        for title, rows in _GROUPS.items()
    }
    groups["Effort"] += _totals(summary["usage"])
    if diagnosis := summary["diagnosis"]:
        for key, noun in (("calls", "Calls"), ("signatures", "Signature")):
            counts = diagnosis[key].items()
            groups["Tool use"] += [(f"{noun}: {name}", _count(n)) for name, n in counts if n]
    groups["Checks"] = [
        (f"{name}: {label}", share(check[key]))
        for name, check in summary["checks"].items()
        for key, label in _OF_CHECK.items()
        if check[key] is not None
    ]
    return {title: rows for title, rows in groups.items() if rows}


def _totals(usage: Json) -> Iterator[tuple[str, str]]:
    for role, spend in usage.items():
        if spend["input_tokens"] is not None and spend["output_tokens"] is not None:
            tokens = f"{spend['input_tokens']:,} / {spend['output_tokens']:,}"
            yield f"Tokens in / out, {role}", tokens
        if spend["cost"] is not None:
            yield f"Cost in all, {role}", amount(spend["cost"])


def curve(values: dict[str, float | None] | list[float]) -> list[tuple[int, float]]:
    """Each k with its value. A long curve keeps evenly spread points, with both of its ends."""
    by_k = values.items() if isinstance(values, dict) else enumerate(values, 1)
    points = sorted((int(k), value) for k, value in by_k if value is not None)
    if len(points) <= _POINTS:
        return points
    return [points[n * (len(points) - 1) // (_POINTS - 1)] for n in range(_POINTS)]
