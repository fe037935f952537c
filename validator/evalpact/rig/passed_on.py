"""Which of a route's errors a scaffold may answer. Any other ends the trial."""

from evalpact.rig.failure import Failure
from evalpact.rig.messages import Prompt

_OF_THE_REQUEST = ("route.rejected", "route.content-filter")


def is_passed_on(failure: Failure, prompt: Prompt) -> bool:
    """An agent's own request may be rejected, and the agent may have another way to ask."""
    if failure.code == "route.context-overflow":
        return True
    if prompt.forwarded is None or failure.status is None:
        return False
    return failure.code in _OF_THE_REQUEST or (prompt.is_side and failure.status == 501)
