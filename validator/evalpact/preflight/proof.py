"""What the probes found on one route, in a form that a later preflight can build on."""

from datetime import UTC, datetime, timedelta
from typing import Protocol

from attrs import define, field, frozen

from evalpact.contract.types import Endpoint
from evalpact.preflight.fingerprint import Fingerprint
from evalpact.preflight.prober import TokenScale
from evalpact.preflight.report import Counts, Exchange
from evalpact.rig import Finding, Reply, RouteFacts

LASTS = timedelta(days=1)


@frozen
class Step:
    """One probe, or one question to a judge."""

    findings: tuple[Finding, ...]
    """They name exchanges by their place in this step."""
    exchanges: tuple[Exchange, ...]
    replies: tuple[Reply, ...]
    tools: str = ""
    """The digest of the tools of the contract for which it was sent."""

    @property
    def is_supported(self) -> bool:
        return all(finding.verdict == "supported" for finding in self.findings)


@define(kw_only=True)
class Proof:
    """It holds no probe that found against the route. The rest is what the probes learnt."""

    made: str = field(factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    steps: dict[str, Step] = field(factory=dict)
    """By capability."""
    questions: dict[str, Step] = field(factory=dict)
    """What a judge was asked, by the digest of the prompt."""
    facts: RouteFacts = field(factory=RouteFacts)
    lowers_cap: bool = True
    scale: TokenScale | None = None
    can_echo: bool = False
    counts: Counts | None = None
    output_tokens: int = 0
    """The length of reply that was tried."""
    fingerprint: Fingerprint | None = None

    @property
    def has_expired(self) -> bool:
        age = datetime.now(UTC) - datetime.fromisoformat(self.made)
        return not timedelta(0) <= age < LASTS


class Proofs(Protocol):
    """Where proofs are kept between runs."""

    def load(self, endpoint: Endpoint) -> Proof | None: ...

    def save(self, endpoint: Endpoint, proof: Proof) -> None: ...
