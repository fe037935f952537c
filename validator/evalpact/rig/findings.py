"""One thing that the preflight found out."""

from typing import Literal

from attrs import frozen

from evalpact.causes import Component


@frozen
class Finding:
    component: Component
    capability: str
    verdict: Literal["supported", "unsupported", "inconclusive"]
    evidence: str
    fix: str | None = None
    required: bool = True
    role: str | None = None
    """Whose route it concerns: `model`, `judge` or `user`."""
    tasks: tuple[str, ...] | None = None
    """The tasks that it concerns. None means all of them."""
    exchanges: tuple[int, ...] = ()
    """Indexes into the report's exchanges."""
