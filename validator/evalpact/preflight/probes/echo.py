"""Is a slot counted and still unseen? A gateway may count tokens itself, before it drops them."""

from evalpact.preflight.prober import Findings, Prober, inconclusive, probe
from evalpact.preflight.wording import listed

_ABLE = 3
"""Slots that a model must have echoed before its silence on another means anything."""


@probe("counted-but-unseen", fix="send the same request to the model's server, past the gateway")
async def echo(route: Prober) -> Findings:
    seen = [slot for slot, echoed in route.echoes.items() if echoed]
    unseen = [slot for slot, echoed in route.echoes.items() if not echoed]
    if route.scale and unseen and len(seen) >= _ABLE:
        yield inconclusive(
            f"the model repeated codes from {listed(seen)}, but none from {listed(unseen)}",
            fix="check whether a gateway drops that part after counting it",
        )
