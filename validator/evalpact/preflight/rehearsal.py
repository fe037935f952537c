"""Trying an outside agent's own requests on the route, before any trial."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from attrs import evolve, frozen

from evalpact.contract.types import Endpoint, Model, Task
from evalpact.preflight.report import Exchange
from evalpact.preflight.sending import ProbeSender
from evalpact.rig import Finding, Prompt, Reply, Request, Route, Tool, Usage

CAPABILITY = "agent-request"
_STAND_IN_CAP = 4096
"""For the probes, on an API that takes no request without a cap."""


class AgentRequests:
    """Sends requests as a trial would, and records them with the probes'."""

    def __init__(self, route: Route, endpoint: Endpoint, exchanges: list[Exchange]) -> None:
        self.spent: list[tuple[Usage, float | None]] = []
        """What each reply used, and its cost."""
        self._endpoint, self._exchanges = endpoint, exchanges
        self._sender = ProbeSender(route, "model", exchanges)
        self._sender.capability = CAPABILITY

    async def send(self, prompt: Prompt) -> Reply:
        """Raises Rejected, Unanswered or RouteDown."""
        model = prompt.chosen.model if prompt.chosen else self._endpoint.model
        forced = prompt.controls.tool if prompt.controls else None
        reply = await self._sender.send(Request(model, prompt, self._endpoint.route.stream, forced))
        price = self._endpoint.price_of(model.id)
        self.spent.append((reply.usage, reply.usage.known_cost(price)))
        if prompt.forwarded and prompt.forwarded.is_side:
            self._exchanges[-1] = evolve(self._exchanges[-1], reply=None)  # Vectors are large.
        return reply


@frozen
class Rehearsal:
    findings: Sequence[Finding]
    model: Model | None = None
    """The model of the agent's first request, as it would be sent."""
    converses: bool = True
    """False if it holds no conversation, which is all that the probes can try."""


@runtime_checkable
class SendsOwnRequests(Protocol):
    """A scaffold whose requests are another program's, so that only starting it shows them."""

    async def try_out(
        self, task: Task, tools: tuple[Tool, ...], route: AgentRequests | None
    ) -> Rehearsal:
        """With no `route`, nothing is sent."""


def probed_endpoint(endpoint: Endpoint, first: Model | None) -> Endpoint:
    """The contract's endpoint, with what it leaves to the agent filled in for the probes."""
    name = endpoint.model.id or (first.id if first else "")
    cap = endpoint.model.max_output_tokens
    if not cap and endpoint.route.api not in ("openai-chat", "openai-responses"):
        cap = min(first.max_output_tokens or _STAND_IN_CAP, _STAND_IN_CAP) if first else 0
    model = evolve(endpoint.model, id=name, max_output_tokens=cap)
    return Endpoint(model, evolve(endpoint.route, price=endpoint.price_of(name)))
