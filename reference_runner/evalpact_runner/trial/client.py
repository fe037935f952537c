"""One trial's requests to one model: retried, watched, counted and traced."""

import asyncio
from operator import attrgetter
from time import monotonic
from typing import Any

from attrs import evolve, fields_dict

from evalpact.contract.types import UNOBSERVED_MODEL
from evalpact.rig import Failure, Prompt, Reply, Request, Route, Usage
from evalpact.rig.retry import wait_after
from evalpact_runner.load.clock import Clock
from evalpact_runner.load.sender import RoleConfig, Sender
from evalpact_runner.results import RoleUsage
from evalpact_runner.trial.trace import ModelTrace, Trace

_NONE = Usage(0, 0, 0, 0, 0)
_counts = attrgetter(*fields_dict(Usage))


class ModelClient:
    def __init__(
        self, config: RoleConfig, route: Route, trace: Trace, trial: int, clock: Clock
    ) -> None:
        self._route, self._trace, self._clock = route, trace, clock
        self._senders: list[Sender] = []
        self._idle: list[Sender] = []
        """Each request that is under way has a sender to itself."""
        self._asked = 0
        model = config.endpoint.model
        self._model = model if model.seed is None else evolve(model, seed=model.seed + trial)
        self._config = config
        self._model_trace = ModelTrace(trace, config.role)
        self._history = config.monitor.history()
        self._usages: list[Usage] = []
        self._requests = self._retries = self._errors = 0
        self._seconds = 0.0
        self.truncated = False

    async def ask(self, prompt: Prompt) -> Reply:
        config = self._config
        forced = prompt.controls.tool if prompt.controls else None
        request = Request(self._model, prompt, config.endpoint.route.stream, forced)
        if not self._idle:
            self._idle.append(Sender(config, self._route, self._trace.note, self._clock))
            self._senders += self._idle
        sender = self._idle.pop()
        order, self._asked, used = self._asked, self._asked + 1, 0
        try:
            while True:
                try:
                    return await self._attempt(request, sender, order)
                except Failure as failure:
                    if used == config.retries or not failure.transient:
                        raise
                    self._retry(failure, wait := wait_after(failure, used))
                await config.sleep(wait)
                used += 1
        finally:
            self._idle.append(sender)

    async def _attempt(self, request: Request, sender: Sender, order: int) -> Reply:
        config = self._config
        began, throttled_s = monotonic(), sender.throttled_s
        try:
            # Other ready trials catch up, here and below. Each stretch of code then runs for all
            # of them while it is in the processor's cache, which saves a fifth of the CPU time.
            await asyncio.sleep(0)
            began = monotonic()
            reply, seconds = await sender.send(request)
        except asyncio.CancelledError:  # The trial's time ran out with this request under way.
            self._requests += 1
            self._seconds += monotonic() - began - (sender.throttled_s - throttled_s)
            raise
        finally:
            self._model_trace.request(request.prompt, self._model.seed, order)
        self._requests += 1
        self._seconds += seconds
        if isinstance(reply, Failure):
            self._errors += reply.cause.component == "route"
            self.truncated = self.truncated or reply.code == "budget.output-tokens"
            self._model_trace.error(reply, seconds)
            raise reply
        reply = config.monitor.with_true_stop(request, reply)
        self._model_trace.reply(reply, seconds)
        self._usages.append(reply.usage)
        config.run_budget.count(reply.usage, reply.usage.cost(config.endpoint.route.price))
        self.truncated = self.truncated or reply.stop == "length"
        try:
            config.monitor.check(request, reply)
            if self._history:
                self._history.check(request.prompt, reply)
        except Failure as failure:
            self._errors += 1
            if failure.cause.component == "route":
                await sender.require_working(failure.code)
            raise
        await asyncio.sleep(0)
        return reply

    def _retry(self, failure: Failure, wait: float) -> None:
        self._retries += 1
        self._model_trace.retry(failure, wait)

    def usage(self) -> RoleUsage:
        usages, price = self._usages, self._config.endpoint.route.price
        # A service may have spent tokens on a turn that it never answered.
        usages = usages or [Usage() if self._model is UNOBSERVED_MODEL else _NONE]
        tokens: Any = _counts(usages[0])
        if len(usages) > 1:
            each_kind = zip(*map(_counts, usages), strict=True)
            tokens = [None if None in counts else sum(counts) for counts in each_kind]
        cost = None
        if price and None not in (costs := [usage.cost(price) for usage in self._usages]):
            cost = sum(filter(None, costs), 0.0)
        throttled, throttled_s = 0, 0.0
        for sender in self._senders:
            throttled, throttled_s = throttled + sender.throttled, throttled_s + sender.throttled_s
        return RoleUsage(
            requests=self._requests,
            retries=self._retries,
            errors=self._errors,
            **dict(zip(fields_dict(Usage), tokens, strict=True)),
            cost=cost,
            seconds=round(self._seconds, 4),
            throttled=throttled,
            throttled_s=round(throttled_s, 4),
        )
