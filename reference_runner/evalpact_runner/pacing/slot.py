"""What a route can learn about the request that it is sending, from the run that sent it."""

from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar


class RequestSlot:
    """Outside a trial, a request has the route to itself."""

    share = 1.0
    """The part of the route's rate limit that this process may use."""

    def overtime(self, limit_s: float) -> float:
        """The time limit has come. How much longer to wait before asking again, if at all."""
        return 0.0

    def waiting(self) -> AbstractContextManager[None]:
        """Surrounds a wait that is the runner's own, and that no trial is charged for."""
        return nullcontext()


current_slot: ContextVar[RequestSlot] = ContextVar("turn", default=RequestSlot())  # noqa: B039
