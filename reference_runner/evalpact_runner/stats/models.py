"""The models that an outside agent used: what each took, and the settings that it was sent."""

from collections import defaultdict
from typing import Any

import orjson

from evalpact.resources import Json
from evalpact_runner.results import Trial
from evalpact_runner.shapes import ModelSpent
from evalpact_runner.stats.fixed_point import ONE, Totals, ratio, units

MOST_VALUES = 8
"""A setting with more values than this, such as a random seed, is said to vary."""
VARIES = "varies"
_COUNTS = ("requests", "input_tokens", "output_tokens")


class Models:
    """Sums over all records, by the name that was sent."""

    def __init__(self) -> None:
        self._totals: defaultdict[str, Totals] = defaultdict(lambda: Totals(len(_COUNTS) + 2))
        self._values: defaultdict[str, dict[str, set[bytes]]] = defaultdict(dict)

    def add(self, trial: Trial) -> None:
        for name, used in trial.models.items():
            is_priced = used.cost is not None
            # With no reply there was nothing to price, so the total stays known.
            unpriced = 0 if used.input_tokens == used.output_tokens == 0 else None
            cost = unpriced if used.cost is None else units(used.cost)
            counts = (used.requests, used.input_tokens, used.output_tokens)
            self._totals[name].add((*counts, cost, is_priced))
            for key, value in (pair for each in used.settings for pair in each.items()):
                seen = self._values[name].setdefault(key, set())
                if len(seen) <= MOST_VALUES:
                    seen.add(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))

    def to_json(self) -> Json:
        models = {}
        for name, totals in sorted(self._totals.items()):
            *counts, cost, priced = totals.sums()
            models[name] = dict(zip(_COUNTS, counts, strict=True)) | {
                "cost": ratio(cost, ONE) if priced else None,
                "settings": {k: _listed(seen) for k, seen in sorted(self._values[name].items())},
            }
        return {"models": models} if models else {}


def _listed(values: set[bytes]) -> list[Any] | str:
    return VARIES if len(values) > MOST_VALUES else [orjson.loads(each) for each in sorted(values)]


def settings_of(used: ModelSpent) -> Json:
    """A model's settings in a summary, with a lone value out of its list."""
    return {
        key: values[0] if isinstance(values, list) and len(values) == 1 else values
        for key, values in used["settings"].items()
    }
