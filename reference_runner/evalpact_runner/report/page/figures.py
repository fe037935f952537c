"""A summary's further figures as labelled text. One that is unknown is left out."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from evalpact.resources import metrics
from evalpact_runner.report.text import model_use, share
from evalpact_runner.shapes import Summary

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


_count = "{:,}".format
_BY_UNIT: dict[str, Callable[[Any], str]] = {
    "count": _count,
    "amount": amount,
    "share": share,
    "percent": lambda value: f"{amount(100 * value)}%",
    "seconds": lambda value: f"{amount(value)} s",
}
_OF_CHECK = {
    "pass_rate": "held",
    "mean_share": "mean share",
    "mean_reward": "mean reward",
    "macro_pass_rate": "mean over classes",
    "macro_f1": "Macro-F1",
}


def figure_groups(summary: Summary) -> dict[str, Rows]:
    groups: defaultdict[str, Rows] = defaultdict(list)
    for key, metric in metrics().items():
        if "x-group" in metric:
            value, form = summary["metrics"].get(key), _BY_UNIT[metric["x-unit"]]
            groups[metric["x-group"]] += [] if value is None else [(metric["title"], form(value))]
    groups["Effort"] += _totals(summary["usage"])
    if diagnosis := summary["diagnosis"]:
        for noun, counts in (("Calls", diagnosis["calls"]), ("Signature", diagnosis["signatures"])):
            groups["Tool use"] += [(f"{noun}: {k}", _count(n)) for k, n in counts.items() if n]
    groups["Models"] = [
        (name, "; ".join(model_use(used))) for name, used in summary.get("models", {}).items()
    ]
    groups["Checks"] = [
        (f"{name}: {label}", share(value))
        for name, check in summary["checks"].items()
        for key, label in _OF_CHECK.items()
        if isinstance(value := check.get(key), int | float)
    ]
    return {title: rows for title, rows in groups.items() if rows}


def _totals(usage: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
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
