"""What each model used in one trial, and the sums."""

from collections.abc import Iterable
from typing import TypeVar

import orjson
from attrs import define, field

from evalpact.contract.types import Price
from evalpact.resources import Json
from evalpact.rig import Usage
from evalpact_runner.results import ModelUsage

N = TypeVar("N", int, float)

_MOST_SETTINGS = 20


@define
class Spend:
    """One model's."""

    price: Price | None
    requests: int = 0
    usages: list[Usage] = field(factory=list)
    settings: list[Json] = field(factory=list)

    def sent_with(self, settings: Json) -> None:
        if len(self.settings) < _MOST_SETTINGS and settings not in self.settings:
            self.settings.append(settings)

    @property
    def cost(self) -> float | None:
        if not self.price:
            return None
        return total((usage.known_cost(self.price) for usage in self.usages), 0.0)

    def as_recorded(self) -> ModelUsage:
        return ModelUsage(
            requests=self.requests,
            input_tokens=total((usage.input_tokens for usage in self.usages), 0),
            output_tokens=total((usage.output_tokens for usage in self.usages), 0),
            cost=self.cost,
            settings=sorted(self.settings, key=orjson.dumps),
        )


def total(figures: Iterable[N | None], start: N) -> N | None:
    """The sum, which is unknown if any figure is."""
    for figure in figures:
        if figure is None:
            return None
        start += figure
    return start


def charged(spent: Json, price: Price | None) -> float:
    """What a limit counts of a stored usage, whose cost may be unknown."""
    kinds = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
    return spent.get("cost") or Usage(*map(spent.get, kinds)).cost(price) or 0.0
