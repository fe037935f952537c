"""What the `http` scaffold hands to the transport that reaches its service."""

import uuid
from http.cookies import SimpleCookie

from attrs import define, field, frozen

from evalpact.rig import Prompt


@define(eq=False)
class ServiceSession:
    """One trial's conversation, as the service knows it."""

    id: str | int | None = field(factory=lambda: str(uuid.uuid4()))
    cookies: SimpleCookie = field(factory=SimpleCookie, repr=False)
    begun: bool = False
    """The service has answered a turn."""
    taken: int = 0
    """The length of the conversation at the last turn that the service may have acted on."""


@frozen(slots=False, kw_only=True)
class Turn(Prompt):
    answer: str
    """Where the answer is in the reply."""
    session: ServiceSession = field(factory=ServiceSession)
