"""A harness's requests: sent under the contract, kept on disk, and answered from there again."""

import asyncio
import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import orjson
from aiohttp import web
from attrs import asdict, define, evolve, field, frozen

from evalpact.diagnostics import quoted
from evalpact.phrases import plural
from evalpact.preflight import PreflightReport
from evalpact.preflight.monitor import ReplyMonitor
from evalpact.resources import Json
from evalpact.rig import Failure, Prompt, Reply, Request, Rig
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.trial_writer import Appender
from evalpact_runner.gateway import completions
from evalpact_runner.gateway.settings import BOOKKEEPING
from evalpact_runner.pacing.clock import Clock
from evalpact_runner.pacing.limiter import Limiter, limiters_for
from evalpact_runner.pacing.sender import RoleConfig
from evalpact_runner.results import ModelUsage, RoleUsage
from evalpact_runner.routes.recorded import parse_recorded
from evalpact_runner.run.recorded import RecordedRoute
from evalpact_runner.scaffolds.harness import FAILED
from evalpact_runner.trial.client import ModelClient
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.spend import charged
from evalpact_runner.trial.trace import Trace, answers

MOST_ROUNDS = 5
"""How often a harness may send a request that keeps failing. Some would never stop."""
_ANSWERS = ("reply", "side-reply", "error")


@define
class Exchange:
    """One request, with each time that the harness sent it until it had a reply."""

    prompt: Prompt
    lines: list[int] = field(factory=list)
    """Where each time stands in the bundle's file of requests."""


@frozen
class Watched:
    """What some exchanges come to when they are taken as one trial."""

    trace: Trace
    usage: RoleUsage
    models: dict[str, ModelUsage]
    fault: Failure | None
    """The first thing that went wrong, and that no retry made good."""
    truncated: bool


class Exchanges:
    def __init__(
        self, rig: Rig, report: PreflightReport, folder: Path, encoder: Encoder | None, at_once: int
    ) -> None:
        """With no `encoder`, nothing is sent or written, as in a replay."""
        contract, endpoint = rig.contract, rig.contract.endpoints["model"]
        self.made: list[Exchange] = []
        self.tell: Callable[[int], None] = lambda count: None
        """Hears how many requests there have been."""
        self.budget = RunBudget(contract.budget)
        self._rig, self._path, self._encoder = rig, folder / layout.REQUESTS, encoder
        self._places = asyncio.Semaphore(at_once)
        self._config = RoleConfig(
            role="model",
            endpoint=endpoint,
            monitor=ReplyMonitor(endpoint, report, "model"),
            retries=contract.budget.retries,
            run_budget=self.budget,
            sleep=asyncio.sleep,
            limiter=limiters_for(contract)["model"],
        )
        self._failed: dict[str, Exchange] = {}
        self._rounds: defaultdict[str, int] = defaultdict(int)
        self._kept: defaultdict[str, deque[tuple[int, bool]]] = defaultdict(deque)
        start = 0
        for text in layout.lines_in(folder, layout.REQUESTS):
            line = layout.parse(text, layout.REQUESTS)
            self._kept[line["key"]].append((start, line["answered"]))
            self.budget.spend(line["tokens"], line["cost"])
            start += len(text)

    async def answer(self, request: web.BaseRequest, prompt: Prompt) -> Reply:
        """Give the recorded reply to an equal request, each once, or else the route's."""
        key = _key(request.path, await request.read())
        exchange = self._failed.pop(key, None)
        if exchange is None:
            self.made.append(exchange := Exchange(prompt))
            self.tell(len(self.made))
        while self._kept.get(key):
            start, is_answered = self._kept[key].popleft()
            exchange.lines.append(start)
            if is_answered:
                return self._as_given(exchange)
        if not (self._encoder or exchange.lines):
            raise Failure(FAILED, "the harness sent a request to which the bundle holds no reply")
        try:
            reply = await self._send(request, key, exchange) if self._encoder else None
            return reply or self._as_given(exchange)
        except (Failure, asyncio.CancelledError):
            self._failed[key] = exchange
            self._rounds[key] += prompt.asks_for_reply
            if self._rounds[key] > MOST_ROUNDS:
                detail = f"the harness keeps sending a request that fails: {self._last(exchange)}"
                raise Failure(FAILED, detail) from None
            raise

    async def _send(self, request: web.BaseRequest, key: str, exchange: Exchange) -> Reply | None:
        """Return None if the request failed, or if its reply has a fault."""
        trace, prompt, reply = Trace(), exchange.prompt, None
        client = ModelClient(self._config, self._rig.routes["model"], trace, 0, Clock())
        try:
            async with self._places:
                reply = await client.ask(prompt)
        except Failure as failure:
            if failure.cause.outcome == "pending":
                raise
        except asyncio.CancelledError:
            if request.transport is None and trace.events:
                hung_up = {"cause": "route.timeout", "detail": "the harness stopped waiting"}
                rest = {"status": None, "lasting": True, "raw": None, "seconds": 0.0}
                trace.events.append({"event": "error", "to": "model", **hung_up, **rest})  # type: ignore[typeddict-item]
                self._keep(key, exchange, trace, client.usage())
            raise
        if (
            reply
            and prompt.forwarded
            and (fault := completions.lacks_odds(prompt.forwarded, reply))
        ):
            raise Failure(FAILED, fault)
        self._keep(key, exchange, trace, client.usage())
        if self._rig.contract.budget.run_cost and (names := client.unpriced()):
            detail = f"cost is limited, and route.prices has no price for {quoted(names[0])}"
            raise Failure("budget.unmetered", detail)
        return reply

    def _keep(self, key: str, exchange: Exchange, trace: Trace, usage: RoleUsage) -> None:
        assert self._encoder
        ends = [event["event"] for event in trace.events if event["event"] in _ANSWERS]
        name = (exchange.prompt.chosen or self._config.endpoint).model.id
        line = {
            "key": key,
            "answered": ends[-1] != "error",
            "tokens": (usage.input_tokens or 0) + (usage.output_tokens or 0),
            "cost": charged(asdict(usage), self._config.endpoint.price_of(name)),
            "events": trace.events,
            "blobs": {name: data.decode("latin-1") for name, data in trace.blobs.items()},
        }
        with closing(Appender(self._path)) as file:
            exchange.lines.append(file.size)
            file.add(self._encoder.line(line))

    def _line(self, start: int) -> Json:
        with self._path.open("rb") as file:
            file.seek(start)
            line: Json = orjson.loads(file.readline())
        return line

    def _last(self, exchange: Exchange) -> Reply | Failure:
        if not exchange.lines:
            return Failure("route.timeout", "the harness stopped waiting")
        return _answers(self._line(exchange.lines[-1]))[-1]

    def _as_given(self, exchange: Exchange) -> Reply:
        """The harness gets a reply even if it has a fault, since the score must be its own."""
        last, prompt = self._last(exchange), exchange.prompt
        if isinstance(last, Failure):
            raise last
        endpoint = self._config.endpoint
        request = Request(prompt.chosen.model if prompt.chosen else endpoint.model, prompt)
        return parse_recorded(endpoint.route.api, last, request)

    def spent(self) -> str:
        sent = plural(sum(bool(each.lines) for each in self.made), "request")
        cost = f", which cost {self.budget.cost:.6g}" if self.budget.cost else ""
        return f"the harness sent {sent}, and has used {self.budget.tokens:,} tokens{cost}"

    def reply_to(self, exchange: Exchange) -> Reply | None:
        last = self._last(exchange)
        return last if isinstance(last, Reply) else None

    async def watched(self, exchanges: Sequence[Exchange]) -> Watched:
        """Go through them again as one conversation, in which a dropped history can show."""
        lines = [[self._line(start) for start in each.lines] for each in exchanges]
        every = [line for own in lines for line in own]
        route = RecordedRoute(
            self._config.endpoint.route.api, (a for n in every for a in _answers(n))
        )
        free = RunBudget(evolve(self._rig.contract.budget, run_tokens=None, run_cost=None))
        config = evolve(self._config, run_budget=free, limiter=Limiter(), recorded=True, sleep=_now)
        client, faults = ModelClient(config, route, trace := Trace(), 0, Clock()), []
        for exchange, own in zip(exchanges, lines, strict=True):
            fault = None
            for _ in own:
                try:
                    fault = _cut_short(exchange.prompt, await client.ask(exchange.prompt))
                except Failure as failure:
                    fault = failure
            faults += [fault] if fault else []
        times = [e["seconds"] for line in every for e in line["events"] if e["event"] in _ANSWERS]
        ends = (event for event in trace.events if event["event"] in _ANSWERS)
        for event, seconds in zip(ends, times, strict=False):
            event["seconds"] = seconds
        usage, again = client.usage(), sum(len(own[1:]) for own in lines)
        usage = evolve(usage, retries=usage.retries + again, seconds=round(sum(times), 4))
        faults.sort(
            key=lambda fault: (
                fault.code != "route.model-changed",
                fault.cause.component != "route",
            )
        )
        return Watched(trace, usage, client.models(), next(iter(faults), None), client.truncated)


async def _now(seconds: float) -> None:
    return None


def _answers(line: Json) -> list[Reply | Failure]:
    return answers(line["events"], "model", lambda name: line["blobs"][name].encode("latin-1"))


def _key(path: str, data: bytes) -> str:
    """Equal for requests that ask a model the same."""
    with suppress(ValueError, AttributeError, RecursionError):
        body = {k: v for k, v in json.loads(data).items() if k not in BOOKKEEPING}
        data = json.dumps(body, sort_keys=True).encode()
    return hashlib.sha256(path.encode(errors="replace") + data).hexdigest()


def _cut_short(prompt: Prompt, reply: Reply) -> Failure | None:
    if reply.stop == "refusal":
        return Failure("model.refusal", reply.message.text[:200] or "the model refused")
    is_cut = reply.stop == "length"
    if prompt.forwarded and prompt.is_side and not prompt.forwarded.get("echo"):
        is_cut = any(c.get("finish_reason") == "length" for c in completions.choices_in(reply))
    return Failure("budget.output-tokens", "a reply reached its cap") if is_cut else None
