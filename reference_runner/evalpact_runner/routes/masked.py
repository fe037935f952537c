"""A route that is sent none of the agent's secrets, as a judge's and a simulated user's must be."""

from collections.abc import Callable

from attrs import evolve, frozen

from evalpact.rig import Reply, Request, Revealing, Route, RouteFacts


@frozen
class MaskedRoute:
    route: Route
    masked: Callable[[str], str]

    async def send(self, request: Request) -> Reply:
        messages = tuple(evolve(m, text=self.masked(m.text)) for m in request.prompt.messages)
        prompt = evolve(request.prompt, messages=messages)
        return await self.route.send(evolve(request, prompt=prompt))

    async def facts(self) -> RouteFacts:
        return await self.route.facts() if isinstance(self.route, Revealing) else RouteFacts()
