"""One trial's requests to one model: retried, watched, counted and traced."""

from time import perf_counter

from attrs import evolve, frozen

from evalpact.contract.types import Endpoint
from evalpact.preflight.watch import Watch
from evalpact.rig import Failure, Prompt, Reply, Request, Route, Usage
from evalpact.rig.retry import Sleep, retrying
from evalpact_runner.results import Spend
from evalpact_runner.trial.meter import Meter
from evalpact_runner.trial.pacing import in_step
from evalpact_runner.trial.trace import Channel, Trace


@frozen
class Line:
    """What every trial of a run shares about one role."""

    role: str
    endpoint: Endpoint
    watch: Watch
    retries: int
    meter: Meter
    sleep: Sleep


class Caller:
    def __init__(self, line: Line, route: Route, trace: Trace, trial: int) -> None:
        model = line.endpoint.model
        self._model = model if model.seed is None else evolve(model, seed=model.seed + trial)
        self._line = line
        self._route = route
        self._channel = Channel(trace, line.role)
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
        line.meter.admit()
        self._requests += 1
        started = perf_counter()
        try:
            reply = await self._send(request)
        except Failure as failure:
            self._errors += 1
            self._channel.error(failure, self._since(started))
            raise
        self._channel.reply(reply, self._since(started))
        self._usages.append(reply.usage)
        line.meter.count(reply.usage, reply.usage.cost(line.endpoint.route.price))
        self.truncated = self.truncated or reply.stop == "length"
        try:
            line.watch.check(request, reply)
        except Failure:
            self._errors += 1
            raise
        await in_step()
        return reply

    async def _send(self, request: Request) -> Reply:
        try:
            return await self._route.send(request)
        except Failure:
            raise
        except Exception as error:  # A third party's route may raise anything.
            detail = f"the route's client raised {type(error).__name__}: {error}"
            raise Failure("route.malformed-reply", detail, lasting=True) from error

    def _retry(self, failure: Failure, wait: float) -> None:
        self._retries += 1
        self._channel.retry(failure, wait)

    def _since(self, started: float) -> float:
        seconds = perf_counter() - started
        self._seconds += seconds
        return seconds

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
