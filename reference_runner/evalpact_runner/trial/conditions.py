"""The conditions under which a trial counts, as `spec/README.md` lists them.

Those that a trace can show are checked here. A trial that missed one of the others never gets
this far: it is run again, or the run halts.
"""

from collections.abc import Sequence
from itertools import pairwise

from attrs import frozen

from evalpact.contract.observed import observed
from evalpact.contract.schema.nodes import has_trait
from evalpact.contract.types import Contract
from evalpact.rig import Failure
from evalpact_runner.shapes import Event


@frozen
class Counting:
    """Which conditions a contract's trials can miss."""

    needs_model: bool
    has_gateway: bool

    @classmethod
    def of(cls, contract: Contract) -> "Counting":
        may_skip = contract.scaffold.options.get("may_skip_model", False)
        return cls(
            needs_model=observed(contract.resolved).model and not may_skip,
            has_gateway=has_trait(contract.resolved, "outside", "scaffold"),
        )

    def missed(self, events: Sequence[Event], ended: Failure | None) -> Failure | None:
        """Return why the trial does not count, or None. `ended` is how the agent stopped."""
        if ended and ended.cause.outcome != "failed":
            return None
        refusal = _first_refusal(events) if self.has_gateway else None
        if refusal:
            return Failure("run.request-refused", refusal)
        # An agent that crashes has failed by itself, whichever model it would have asked.
        has_crashed = ended is not None and ended.cause.component == "scaffold"
        if self.needs_model and not has_crashed and not _reached_model(events):
            how = f", and then: {ended.detail}" if ended else ""
            return Failure("scaffold.model-not-reached", f"the agent {_sent(events)}{how}")
        return None


def _reached_model(events: Sequence[Event]) -> bool:
    """Say whether the model under test was asked. Embeddings and other models do not count."""
    for event in events:
        is_request = event["event"] in ("request", "side-call")
        if is_request and event["to"] == "model" and event.get("under_test", True):
            return True
    return False


def _sent(events: Sequence[Event]) -> str:
    asked = (event for event in events if event["event"] in ("request", "side-call"))
    others = sorted({event["model"] for event in asked if event.get("model")})
    if others:
        return f"asked for no reply of the model under test, and used only {', '.join(others)}"
    return "sent no request"


def _first_refusal(events: Sequence[Event]) -> str | None:
    """Return what the gateway first refused. Older traces note an overflow as a refusal too."""
    for before, event in pairwise([Event(event="start"), *events]):
        is_refusal = event["event"] == "note" and event["kind"] == "refused-request"
        if is_refusal and before.get("cause") != "route.context-overflow":
            return str(event["details"]["message"])
    return None
