"""A judge that is asked only what it has not answered before."""

from evalpact.rig import Reply, Request, Route
from evalpact_runner.routes.recorded import parse_recorded
from evalpact_runner.shapes import Event
from evalpact_runner.trial.trace import ReadBlob, exchanges


class Tally:
    """Passes requests on, and counts those that were really sent."""

    def __init__(self, live: Route) -> None:
        self._live = live
        self.requests = 0
        self.tokens: int | None = 0
        """None once a reply has come without its counts."""

    async def send(self, request: Request) -> Reply:
        self.requests += 1
        reply = await self._live.send(request)
        read, written = reply.usage.input_tokens, reply.usage.output_tokens
        if self.tokens is None or read is None or written is None:
            self.tokens = None
        else:
            self.tokens += read + written
        return reply


class KeptVerdicts:
    """Gives a trial's stored reply to the very same question, and sends any other on."""

    def __init__(self, live: Route, api: str, events: list[Event], blob: ReadBlob) -> None:
        self._live, self._api = live, api
        self._stored = [
            (each.prompt, each.answers[-1])
            for each in exchanges(events, "judge", blob)
            if each.answers and isinstance(each.answers[-1], Reply)
        ]

    async def send(self, request: Request) -> Reply:
        for place, (prompt, reply) in enumerate(self._stored):
            if prompt == request.prompt:
                del self._stored[place]
                return parse_recorded(self._api, reply, request)
        return await self._live.send(request)
