"""What a scaffold lets the runner observe of the system under test, from its `x-observes`."""

from typing import Any

from attrs import frozen

from evalpact.contract.schema.nodes import node_at


@frozen(kw_only=True)
class Observed:
    model: bool = True
    """The model's requests pass through the runner. If not, there is no `model` or `route`."""
    calls: bool = True
    """Tool calls reach the checks."""
    live: bool = True
    """The system works during the trial. If not, its work is on record before the run."""
    subject: str = "the agent"
    """What messages call the system."""

    @property
    def is_remote(self) -> bool:
        """The scaffold's own keys say how to reach the system, in place of a route's."""
        return self.live and not self.model


def observed(document: Any) -> Observed:
    """What the scaffold of a contract's document lets the runner observe."""
    return Observed(**node_at(document, ("scaffold",)).notes.get("x-observes", {}))
