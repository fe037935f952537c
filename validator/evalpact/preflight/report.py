"""What the preflight found and decided. It is the bundle's `preflight.json`."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import cattrs
from attrs import field, frozen

from evalpact.preflight.fingerprint import Fingerprint
from evalpact.resources import Json
from evalpact.rig import Finding, Tool, Usage

Tell = Callable[[str, int, int], None]
"""Hears what is being checked, how many of its steps are done, and how many there are."""


@frozen
class Exclusion:
    """Why a task will not be sent."""

    cause: str
    detail: str


@frozen(kw_only=True)
class Exchange:
    """One attempt at one synthetic request."""

    role: str
    capability: str
    request: Json
    reply: Any = None
    """As the route sent it."""
    usage: Usage | None = None
    failure: str | None = None
    seconds: float = 0.0
    kept: bool = False
    """An earlier preflight sent it, and this one took it from that proof."""


@frozen(kw_only=True)
class Counts:
    """How far a route's input counts can be held to a conversation's growth."""

    slack: int
    """Tokens by which rounding or noise may lower a count."""
    tools_leave: bool = False
    """The tools are left out after a result, so the count then falls."""


@frozen(kw_only=True)
class RouteProfile:
    """Who answered on one route, and what the probes spent there. None means unknown."""

    models: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()
    names_stops: bool = True
    """Its replies say why they ended, so one that does not is out of the ordinary."""
    hides_cuts: bool = False
    """Its output counts are exact, and it was never seen to say that a reply was cut."""
    counts: Counts | None = None
    proven: str | None = None
    """When its proof was made, if this preflight only confirmed it. The spend is without that."""
    requests: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = None


@frozen(kw_only=True)
class PreflightReport:
    verdict: Literal["ready", "partial", "refused"]
    findings: tuple[Finding, ...] = ()
    set_aside: Mapping[str, Exclusion] = field(factory=dict)
    """By task id."""
    routes: Mapping[str, RouteProfile] = field(factory=dict)
    """By role."""
    fingerprint: Fingerprint | None = None
    """Of the model's route, if it gives log-probabilities."""
    tools: tuple[Tool, ...] = ()
    exchanges: tuple[Exchange, ...] = field(default=(), repr=False)

    def to_json(self) -> Json:
        document: Json = _converter.unstructure(self)
        return document

    @classmethod
    def from_json(cls, document: Json) -> "PreflightReport":
        return _converter.structure(document, cls)


_converter = cattrs.Converter(
    detailed_validation=False, unstruct_collection_overrides={tuple: list}
)
