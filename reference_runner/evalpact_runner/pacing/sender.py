"""One attempt at a request, with the experiments that rule out an outage and the run's own load."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from time import monotonic
from typing import Protocol

from attrs import asdict, evolve, field, frozen

from evalpact.contract.types import UNOBSERVED_MODEL, Endpoint
from evalpact.preflight.monitor import ReplyMonitor
from evalpact.preflight.synthetic import SMALL_CAP, alive_request
from evalpact.resources import Json
from evalpact.rig import Chosen, Failure, Reply, Request, Route, Usage
from evalpact.rig.retry import FIRST_WAIT_S as FIRST_RETRY_S
from evalpact.rig.retry import LONGEST_HINT_S, Sleep, backoff
from evalpact_runner.pacing.clock import Clock
from evalpact_runner.pacing.decision import Control, Seen, Step, decide, needs_control
from evalpact_runner.pacing.limiter import InFlight, Limiter
from evalpact_runner.pacing.service_turn import Turn
from evalpact_runner.pacing.slot import current_slot

FIRST_WAIT_S = 0.1
SLOW_S = 0.5
PATIENCE_S = 1.5
"""How long controls may fail before the run halts. The waits of `budget.retries` are added."""
FEWEST_CONTROLS = 3
NOT_SERVED = (404, 405, 501)
"""How a server says that it has no such call."""
UNSETTLED = "unsettled"
"""The kind of note that asks for the whole trial to be run alone."""


class Spending(Protocol):
    def admit(self) -> None: ...

    def count(self, usage: Usage, cost: float | None) -> None: ...


@frozen
class RoleConfig:
    """What every trial of a run shares about one role."""

    role: str
    endpoint: Endpoint
    monitor: ReplyMonitor
    retries: int
    run_budget: Spending
    sleep: Sleep
    limiter: Limiter
    recorded: bool = False
    """The answers come from a bundle, so there is no route to experiment on."""
    answered: list[str] = field(factory=list)
    """An outside agent's models that have replied, by name."""
    replaced: set[str] = field(factory=set)
    """Those that `model.id` has stood in for, where it may stand in for one only."""


class Sender:
    def __init__(
        self, config: RoleConfig, route: Route, note: Callable[[str, Json], None], clock: Clock
    ) -> None:
        self.throttled = 0
        self.throttled_s = 0.0
        self._config, self._route, self._note, self._clock = config, route, note, clock
        self._limiter = config.limiter
        self._clock_is_stopped = False
        self._control_error = Failure("route.outage", "no control was sent")
        self._last_model = ""

    async def send(self, request: Request) -> tuple[Reply | Failure, float]:
        """Send a request. Return its reply or the failure that counts, and how long it took.

        Raises to halt the run, or with `run.own-load` if only the whole trial can be tried again.
        """
        is_turn = not request.prompt.is_side
        if is_turn:
            self._last_model = request.model.id
        await self._enter(alone=False)
        try:
            answer, flight = await self._past_rate_limit(request)
            if not isinstance(answer, Failure):
                if is_turn:
                    self._limiter.fastest_s = min(self._limiter.fastest_s, flight.seconds)
                return answer, flight.seconds
            is_absent = not is_turn and answer.status in NOT_SERVED
            if self._config.recorded or is_absent or not _is_in_doubt(answer):
                return answer, flight.seconds
            with self._waiting():
                seen = await self._observe(request, answer, flight, None, None)
        finally:
            self._limiter.leave()
        return await self._settle(request, answer, flight.seconds, seen)

    async def require_working(self, fault: str | None = None, *, alone: bool = False) -> None:
        """Send a control, and halt the run if it fails alone, or if its reply has this fault."""
        if self._config.recorded:
            return
        with self._waiting():
            if not alone:
                async with self._place(alone=False):
                    if await self._control(patient=False, fault=fault) != "failed":
                        return
            async with self._place(alone=True):
                if await self._control(patient=True, fault=fault) == "failed":
                    raise self._outage()

    async def _settle(
        self, request: Request, failure: Failure, seconds: float, seen: Seen
    ) -> tuple[Reply | Failure, float]:
        """Experiment until the request is answered, or its failure is shown to be its own."""
        while (step := decide(seen)) != "accept":
            if step == "halt":
                raise self._outage()
            self._make_room(request, seen)
            self._discard(failure, seconds, next=step)
            if step == "rerun-trial":
                self._note(UNSETTLED, {"to": self._config.role, "cause": failure.code})
                raise Failure("run.own-load", str(failure))
            with self._waiting():
                if 0 < (failure.retry_after or 0) <= LONGEST_HINT_S:
                    await self._config.sleep(failure.retry_after or 0)
                answer, seconds, again = await self._resend(request, seen, step)
            # The send that counts is in the trial's time. One that does not is given back later.
            self.throttled_s -= seconds
            self._clock.give_back(-seconds)
            if again is None:
                if isinstance(answer, Reply):
                    seen.history.cured += 1
                return answer, seconds
            assert isinstance(answer, Failure)
            failure, seen = answer, again
        if not seen.crowded:
            self._confirm(request, seen)
        return failure, seconds

    async def _resend(
        self, request: Request, last: Seen, step: Step
    ) -> tuple[Reply | Failure, float, Seen | None]:
        """Send it once more. With the answer come its seconds, and what was seen if it failed."""
        if step == "try-alone":
            trusted = last.history.follows_the_request
            async with self._limiter.experiment:
                # Those that went first may have shown what this error is.
                if trusted or not (last.crowded and last.history.follows_the_request):
                    return await self._send_in_place(request, last, alone=True)
        return await self._send_in_place(request, last, alone=False)

    async def _send_in_place(
        self, request: Request, last: Seen, *, alone: bool
    ) -> tuple[Reply | Failure, float, Seen | None]:
        async with self._place(alone):
            before = None
            left = self._limiter.queued_until - monotonic()
            if alone and left > 0:
                await self._config.sleep(left)  # A server may let a small control past its queue.
            if alone or last.history.follows_the_request:
                before = await self._control(patient=alone)
            if alone and before == "failed":
                raise self._outage()
            answer, flight = await self._past_rate_limit(request)
            if not (isinstance(answer, Failure) and _is_in_doubt(answer)):
                return answer, flight.seconds, None
            seen = await self._observe(request, answer, flight, before, last)
            return answer, flight.seconds, seen

    async def _observe(
        self,
        request: Request,
        failure: Failure,
        flight: InFlight,
        before: Control | None,
        last: Seen | None,
    ) -> Seen:
        """Gather the facts of a failure, with a control if one can tell."""
        limiter, prompt = self._limiter, request.prompt
        crowded = flight.overlapped or bool(limiter.elsewhere)
        slow = flight.seconds > SLOW_S or failure.code == "route.timeout" or flight.had_backlog
        if isinstance(prompt, Turn) and not crowded:
            slow = False  # A service may act on a turn, so it gets none again for so small a doubt.
        sends_alone = last.sends_alone if last else 0
        if before and not crowded:
            sends_alone += 1
        seen = Seen(
            history=limiter.histories[failure.code, failure.status],
            sends=last.sends + 1 if last else 1,
            sends_alone=sends_alone,
            crowded=crowded,
            slow=slow,
            limit=flight.limit,
            before=before,
            can_resend=not (isinstance(prompt, Turn) and prompt.session.begun),
            can_be_alone=not limiter.elsewhere,
        )
        if flight.seconds > FIRST_WAIT_S:
            limiter.abandoned(flight.seconds)
        if not needs_control(seen):
            return seen
        if not crowded:
            limiter.hold()
        return evolve(seen, after=await self._control(patient=not crowded))

    def _make_room(self, request: Request, seen: Seen) -> None:
        """Send fewer at once, unless this error is known to come without load too."""
        history, limiter = seen.history, self._limiter
        if not seen.crowded or (history.own and not _flaky_service(request, seen)):
            return
        history.limit_before = max(history.limit_before, seen.limit)
        limiter.limit.lower(limiter.under_way // 2 if seen.slow else limiter.under_way)

    def _confirm(self, request: Request, seen: Seen) -> None:
        """Record an error that came alone, and take back the room that was made for its kind."""
        history, limit = seen.history, self._limiter.limit
        history.own += 1
        if not _flaky_service(request, seen):
            limit.now = max(limit.now, history.limit_before)
            history.limit_before = 0.0

    async def _control(self, *, patient: bool, fault: str | None = None) -> Control:
        """Send a request that is known to work. If `patient`, do so until it has had its time."""
        config = self._config
        errors: list[str] = []
        retry_waits = sum(backoff(FIRST_RETRY_S, used) for used in range(config.retries))
        until = max(monotonic() + PATIENCE_S + retry_waits, self._limiter.busy_until)
        error = await self._control_fails(fault)
        while error:
            errors.append(str(error))
            self._control_error = error
            wait = max(error.retry_after or 0, backoff(FIRST_WAIT_S, len(errors) - 1))
            spent = len(errors) >= FEWEST_CONTROLS and monotonic() + wait > until
            if not patient or spent or wait > LONGEST_HINT_S:
                break
            await config.sleep(wait)
            error = await self._control_fails(fault)
        self._note("control", {"to": config.role, "errors": errors, "worked": not error})
        if error:
            return "failed"
        return "recovered" if errors else "worked"

    async def _control_fails(self, fault: str | None) -> Failure | None:
        config = self._config
        request = self._control_request()
        answer, _ = await self._past_rate_limit(request)
        if isinstance(answer, Failure):
            if answer.cause.outcome == "pending":
                raise answer
            # A model that thinks may spend so small a cap, and some routes call that an error.
            return answer if answer.cause.component == "route" else None
        self._count(request, answer)
        try:
            config.monitor.check(request, config.monitor.with_true_stop(request, answer))
        except Failure as failure:
            return failure if failure.code == fault else None
        return None

    def _control_request(self) -> Request:
        """Build a control. If the contract names no model, it goes to one that has replied."""
        config, stated = self._config, self._config.endpoint.model
        model = stated
        if not stated.id:
            name = config.monitor.probed_model or self._last_model
            model = evolve(stated, id=next(iter(config.answered), name))
        if not model.max_output_tokens and model is not UNOBSERVED_MODEL:
            model = evolve(model, max_output_tokens=SMALL_CAP, extra={})
        request = alive_request(evolve(config.endpoint, model=model))
        if stated.id:
            return request
        return evolve(request, prompt=evolve(request.prompt, chosen=Chosen(model=model)))

    def _count(self, request: Request, reply: Reply) -> None:
        price = self._config.endpoint.price_of(request.model.id)
        self._config.run_budget.count(reply.usage, reply.usage.cost(price))

    def _outage(self) -> Failure:
        if self._limiter.elsewhere:  # Other workers' requests may be what fills the server.
            self._note(UNSETTLED, {"to": self._config.role, "cause": self._control_error.code})
            return Failure("run.own-load", str(self._control_error))
        return Failure("route.outage", str(self._control_error))

    async def _past_rate_limit(self, request: Request) -> tuple[Reply | Failure, InFlight]:
        """Send it until the answer is not a request to wait. The caller holds a place."""
        limiter = self._limiter
        for refusals in count():
            self._config.run_budget.admit()
            flight = InFlight(limiter, self._waiting)
            answer = await self._once(request, flight)
            if not (isinstance(answer, Failure) and answer.code == "route.rate-limit"):
                break
            wait = max(answer.retry_after or backoff(FIRST_WAIT_S, refusals), FIRST_WAIT_S)
            if wait > LONGEST_HINT_S or limiter.throttled_s >= LONGEST_HINT_S:
                raise Failure("route.throttled", answer.detail)
            limiter.limit.lower(limiter.under_way - 1)
            self._discard(answer, flight.seconds, wait=wait)
            with self._waiting():
                await self._wait_out(wait, flight.seconds)
        return answer, flight

    async def _wait_out(self, wait: float, seconds: float) -> None:
        limiter = self._limiter
        if limiter.under_way > 1:
            async with limiter.stepped_aside():
                await self._config.sleep(wait)
            return
        # With nothing else under way it is a limit on the rate, which every request would meet.
        with limiter.held():
            limiter.throttled_s += wait + seconds
            await self._config.sleep(wait)

    async def _once(self, request: Request, flight: InFlight) -> Reply | Failure:
        token = current_slot.set(flight)
        try:
            reply = await self._route.send(request)
            flight.answered()
        except Failure as failure:
            return failure
        except asyncio.CancelledError:
            self._limiter.abandoned(monotonic() - flight.began)
            raise
        except Exception as error:  # A third party's route may raise anything.
            detail = f"the route's client raised {type(error).__name__}: {error}"
            return Failure("route.malformed-reply", detail, lasting=True)
        finally:
            current_slot.reset(token)
            flight.seconds = monotonic() - flight.began
        if not flight.late:
            return reply
        config = self._config
        self._count(request, reply)
        self._note("late-reply", {"to": config.role, "usage": asdict(reply.usage)})
        return Failure("route.timeout", "the reply came after its time limit")

    def _discard(self, failure: Failure, seconds: float, **more: float | str) -> None:
        self.throttled += 1
        if not self._clock_is_stopped:
            self.throttled_s += seconds
            self._clock.give_back(seconds)
        details = {"to": self._config.role, "cause": failure.code, "seconds": round(seconds, 4)}
        limit = self._limiter.limit.now
        details |= {"concurrency": limit if limit < float("inf") else None, **more}
        self._note("throttled", details | {"detail": failure.detail})

    async def _enter(self, alone: bool, first: bool = False) -> None:
        self._config.run_budget.admit()
        if not self._limiter.try_enter(alone):
            with self._waiting():
                await self._limiter.enter(alone, first)

    @asynccontextmanager
    async def _place(self, alone: bool) -> AsyncIterator[None]:
        await self._enter(alone, first=True)
        try:
            yield
        finally:
            self._limiter.leave()

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """Surround time that is the runner's own, and no trial's."""
        if self._clock_is_stopped:
            yield
            return
        began = monotonic()
        self._clock_is_stopped = True
        try:
            with self._clock.queued():
                yield
        finally:
            self._clock_is_stopped = False
            self.throttled_s += monotonic() - began


def _is_in_doubt(answer: Failure) -> bool:
    """Whether this failure would be charged to the route."""
    return answer.cause.component == "route" and answer.cause.outcome == "failed"


def _flaky_service(request: Request, seen: Seen) -> bool:
    """Say whether this is a service whose errors come and go.

    A service is the system under test, so such errors are worth a slow run to count.
    """
    return isinstance(request.prompt, Turn) and bool(seen.history.cured)
