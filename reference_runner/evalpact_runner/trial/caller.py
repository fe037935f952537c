"""One trial's requests to one model: retried, watched, counted and traced."""

import asyncio
from time import monotonic

from attrs import evolve

from evalpact.rig import Failure, Prompt, Reply, Request, Route, Usage
from evalpact.rig.retry import retrying
from evalpact_runner.results import Spend
from evalpact_runner.trial.clock import Clock
from evalpact_runner.trial.pacing import in_step
from evalpact_runner.trial.sender import Line, Sender
from evalpact_runner.trial.trace import Channel, Trace


class Caller:
    def __init__(self, line: Line, route: Route, trace: Trace, trial: int, clock: Clock) -> None:
        self._sender = Sender(line, route, trace, clock)
        model = line.endpoint.model
        self._model = model if model.seed is None else evolve(model, seed=model.seed + trial)
        self._line = line
        self._channel = Channel(trace, line.role)
        self._history = line.watch.history()
        self._usages: list[Usage] = []
        self._requests = self._retries = self._errors = 0
        self._seconds = 0.0
        self.truncated = False

    async def ask(self, prompt: Prompt) -> Reply:
        line = self._line
        request = Request(self._model, prompt, line.endpoint.route.stream)
        self._channel.request(prompt, self._model.seed)
        return await retrying(lambda: self._attempt(request), line.retries, self._retry, line.sleep)

    async def _attempt(self, request: Request) -> Reply:
        line = self._line
        await in_step()
        began, throttled_s = monotonic(), self._sender.throttled_s
        try:
            reply, seconds = await self._sender.send(request)
        except asyncio.CancelledError:  # The trial's time ran out with this request under way.
            self._requests += 1
            self._seconds += monotonic() - began - (self._sender.throttled_s - throttled_s)
            raise
        self._requests += 1
        self._seconds += seconds
        if isinstance(reply, Failure):
            self._errors += reply.cause.component == "route"
            self.truncated = self.truncated or reply.code == "budget.output-tokens"
            self._channel.error(reply, seconds)
            raise reply
        reply = line.watch.relabelled(request, reply)
        self._channel.reply(reply, seconds)
        self._usages.append(reply.usage)
        line.meter.count(reply.usage, reply.usage.cost(line.endpoint.route.price))
        self.truncated = self.truncated or reply.stop == "length"
        try:
            line.watch.check(request, reply)
            if self._history:
                self._history.check(request.prompt, reply)
        except Failure:
            self._errors += 1
            raise
        await in_step()
        return reply

    def _retry(self, failure: Failure, wait: float) -> None:
        self._retries += 1
        self._channel.retry(failure, wait)

    def spend(self) -> Spend:
        usages = self._usages
        total = usages[0] if len(usages) == 1 else _total(usages)
        return Spend(
            self._requests,
            self._retries,
            self._errors,
            total.input_tokens,
            total.output_tokens,
            total.cached_tokens,
            total.cache_write_tokens,
            total.reasoning_tokens,
            self._cost(),
            round(self._seconds, 4),
            self._sender.throttled,
            round(self._sender.throttled_s, 4),
        )

    def _cost(self) -> float | None:
        if (price := self._line.endpoint.route.price) is None:
            return None
        costs = [usage.cost(price) for usage in self._usages]
        return None if None in costs else sum(filter(None, costs), 0.0)


def _total(usages: list[Usage]) -> Usage:
    def known(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(filter(None, counts))

    return Usage(
        known([usage.input_tokens for usage in usages]),
        known([usage.output_tokens for usage in usages]),
        known([usage.cached_tokens for usage in usages]),
        known([usage.cache_write_tokens for usage in usages]),
        known([usage.reasoning_tokens for usage in usages]),
    )
