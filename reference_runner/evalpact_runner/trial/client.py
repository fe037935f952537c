"""One trial's requests to one model: retried, watched, counted and traced."""

import asyncio
import json
from time import monotonic

from attrs import evolve, fields_dict

from evalpact.contract.types import UNOBSERVED_MODEL
from evalpact.rig import Chosen, Failure, Prompt, Reply, Request, Route, Usage
from evalpact.rig.retry import wait_after
from evalpact_runner.pacing.clock import Clock
from evalpact_runner.pacing.sender import RoleConfig, Sender
from evalpact_runner.results import ModelUsage, RoleUsage
from evalpact_runner.trial.spend import Spend, total
from evalpact_runner.trial.trace import ModelTrace, Trace

_NO_TOKENS = Usage(0, 0, 0, 0, 0)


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
        self._config, self._trial = config, trial
        self._spends: dict[str, Spend] = {}
        """By the model's name."""
        self._model_trace = ModelTrace(trace, config.role)
        self._history = config.monitor.history()
        self._usages: list[Usage] = []
        self._retries = self._errors = 0
        self._seconds = 0.0
        self.truncated = self._is_outside_agent = False

    async def ask(self, prompt: Prompt) -> Reply:
        """Send a prompt. Retry a transient error as often as the budget allows."""
        config = self._config
        request = self._request(prompt)
        sender = self._idle.pop() if self._idle else self._new_sender()
        order = self._asked
        self._asked += 1
        retries_used = 0
        try:
            while True:
                try:
                    return await self._attempt(request, sender, order)
                except Failure as failure:
                    if retries_used == config.retries or not failure.transient:
                        raise
                    wait = wait_after(failure, retries_used)
                    self._retries += 1
                    self._model_trace.retry(failure, wait)
                await config.sleep(wait)
                retries_used += 1
        finally:
            self._idle.append(sender)

    def _new_sender(self) -> Sender:
        sender = Sender(self._config, self._route, self._trace.note, self._clock)
        self._senders.append(sender)
        return sender

    def _request(self, prompt: Prompt) -> Request:
        model, chosen = self._model, prompt.chosen
        if chosen:
            self._is_outside_agent = True
            self._require_one_model(chosen)
            model = chosen.model
            if model.seed is not None:
                model = evolve(model, seed=model.seed + self._trial)
                if prompt.forwarded:
                    prompt = evolve(prompt, forwarded=prompt.forwarded.changed(seed=model.seed))
        forced = prompt.controls.tool if prompt.controls else None
        return Request(model, prompt, self._config.endpoint.route.stream, forced)

    def _require_one_model(self, chosen: Chosen) -> None:
        replaced = self._config.replaced
        if chosen.replaces is not None:
            replaced.add(chosen.replaces)
        if len(replaced) > 1:
            lines = " or ".join(f"under_test = {json.dumps(name)}" for name in sorted(replaced))
            detail = f"the agent asks for several models. Add to [scaffold]: {lines}"
            raise Failure("scaffold.several-models", detail)

    def _spend_of(self, request: Request) -> Spend:
        name = request.model.id
        if name not in self._spends:
            self._spends[name] = Spend(self._config.endpoint.price_of(name))
        if request.prompt.chosen and request.prompt.asks_for_reply:
            self._spends[name].sent_with(request.prompt.chosen.settings)
        return self._spends[name]

    async def _attempt(self, request: Request, sender: Sender, order: int) -> Reply:
        config, prompt, spend = self._config, request.prompt, self._spend_of(request)
        began, throttled_s = monotonic(), sender.throttled_s
        try:
            # Yield, here and below, so that trials run the same code back to back. That saves a
            # fifth of the CPU time. Outside agents ask at their own pace, and gain nothing from it.
            if not self._is_outside_agent:
                await asyncio.sleep(0)
            began = monotonic()
            reply, seconds = await sender.send(request)
        except asyncio.CancelledError:  # The trial's time ran out with this request under way.
            spend.requests += 1
            self._seconds += monotonic() - began - (sender.throttled_s - throttled_s)
            raise
        finally:
            self._model_trace.request(prompt, request.model.seed, order)
        is_lookup = prompt.forwarded is not None and prompt.forwarded.method == "GET"
        if not is_lookup:  # A question to the route about itself is no request to a model.
            spend.requests += 1
        self._seconds += seconds
        if isinstance(reply, Failure):
            if reply.cause.component == "route" and not is_lookup:
                self._errors += 1
            self.truncated = self.truncated or reply.code == "budget.output-tokens"
            self._model_trace.error(reply, seconds)
            raise reply
        reply = config.monitor.with_true_stop(request, reply)
        self._model_trace.reply(reply, seconds)
        self._count(request, reply, spend)
        try:
            self._watch(request, reply)
        except Failure as failure:
            self._errors += 1
            if failure.cause.component == "route":
                await sender.require_working(failure.code)
            raise
        if not self._is_outside_agent:
            await asyncio.sleep(0)
        return reply

    def _count(self, request: Request, reply: Reply, spend: Spend) -> None:
        config, name, is_side = self._config, request.model.id, request.prompt.is_side
        # A side call that used no tokens is not recorded.
        if not is_side or reply.usage != _NO_TOKENS:
            self._usages.append(reply.usage)
            spend.usages.append(reply.usage)
        config.run_budget.count(reply.usage, reply.usage.cost(spend.price))
        self.truncated = self.truncated or reply.stop == "length"
        if request.prompt.chosen and not is_side and name not in config.answered:
            config.answered.append(name)

    def _watch(self, request: Request, reply: Reply) -> None:
        """Raise if the reply shows a fault of the route. Of a side call, only the model counts."""
        if request.prompt.is_side:
            if request.prompt.asks_for_reply or request.model.id != self._model.id:
                self._config.monitor.check_model(request, reply)
            return
        self._config.monitor.check(request, reply)
        if self._history:
            self._history.check(request.prompt, reply)

    def models(self) -> dict[str, ModelUsage]:
        """Return what each of an outside agent's models used."""
        if not self._is_outside_agent:
            return {}
        spends = sorted(self._spends.items())
        return {name: spend.as_recorded() for name, spend in spends if spend.requests}

    def unpriced(self) -> list[str]:
        """Return the models that were used and have no price."""
        spends = self._spends.items() if self._is_outside_agent else ()
        return [name for name, spend in spends if spend.usages and not spend.price]

    def usage(self) -> RoleUsage:
        usages, price = self._usages, self._config.endpoint.route.price
        # A service may have spent tokens on a turn that it never answered.
        usages = usages or [Usage() if self._model is UNOBSERVED_MODEL else _NO_TOKENS]
        tokens = usages[0] if len(usages) == 1 else _summed(usages)
        requests, costs, throttled, throttled_s = 0, [], 0, 0.0
        for spend in self._spends.values():
            requests += spend.requests
            if spend.usages:
                costs.append(spend.cost)
        for sender in self._senders:
            throttled += sender.throttled
            throttled_s += sender.throttled_s
        return RoleUsage(
            requests=requests,
            retries=self._retries,
            errors=self._errors,
            input_tokens=tokens.input_tokens,
            output_tokens=tokens.output_tokens,
            cached_tokens=tokens.cached_tokens,
            cache_write_tokens=tokens.cache_write_tokens,
            reasoning_tokens=tokens.reasoning_tokens,
            cost=total(costs, 0.0) if costs or price else None,
            seconds=round(self._seconds, 4),
            throttled=throttled,
            throttled_s=round(throttled_s, 4),
        )


def _summed(usages: list[Usage]) -> Usage:
    """Add up each kind of token. A kind that any reply left out is unknown."""
    totals = {}
    for kind in fields_dict(Usage):
        counts = [getattr(usage, kind) for usage in usages]
        totals[kind] = None if None in counts else sum(counts)
    return Usage(**totals)
