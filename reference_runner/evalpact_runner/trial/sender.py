"""One attempt at a request, sent as often as it takes to rule out the run's own load."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from attrs import asdict, frozen

from evalpact.contract.types import Endpoint
from evalpact.preflight.watch import Watch
from evalpact.rig import Failure, Reply, Request, Route
from evalpact.rig.retry import LONGEST_BACKOFF_S, LONGEST_HINT_S, Sleep
from evalpact_runner.trial.clock import Clock
from evalpact_runner.trial.load import Gate, Passage
from evalpact_runner.trial.meter import Meter
from evalpact_runner.trial.trace import Trace
from evalpact_runner.turns import current_turn

FIRST_WAIT_S = 0.1
GATEWAY_TIMEOUTS = (504, 524)


@frozen
class Line:
    """What every trial of a run shares about one role."""

    role: str
    endpoint: Endpoint
    watch: Watch
    retries: int
    meter: Meter
    sleep: Sleep
    gate: Gate


class Sender:
    def __init__(self, line: Line, route: Route, trace: Trace, clock: Clock) -> None:
        self.throttled = 0
        self.throttled_s = 0.0
        self._line, self._route, self._trace, self._clock = line, route, trace, clock
        self._alone: Request | None = None
        self._level_before = 0.0

    async def send(self, request: Request) -> tuple[Reply | Failure, float]:
        """What the route is to answer for, and how long it took. Raises only to halt the run."""
        line, gate, sent = self._line, self._line.gate, 0
        while True:
            line.meter.admit()
            alone = request is self._alone
            if not gate.try_enter(alone):
                with self._waiting():
                    await gate.enter(alone, first=bool(sent))
            passage, level, wait = Passage(gate, self._waiting), gate.level.now, 0.0
            try:
                line.meter.admit()
                answer, waited = await self._once(request, passage)
                seconds = monotonic() - passage.began - waited
                code = answer.code if isinstance(answer, Failure) else None
                gave_up = isinstance(answer, Failure) and answer.status in GATEWAY_TIMEOUTS
                if gave_up and seconds > FIRST_WAIT_S:  # One that comes at once was in no queue.
                    code = "route.timeout"
                if isinstance(answer, Failure) and code == "route.rate-limit":
                    wait = await self._refused(answer, seconds, sent)
                elif (passage.late or code == "route.timeout") and passage.had_company:
                    self._timed_out(answer, seconds, passage)
                    self._alone, self._level_before = request, level
                elif gave_up and code == "route.timeout" and passage.had_backlog:
                    self._discard(answer, code, seconds)
                elif passage.late and code is None:  # Only other workers can have held it up.
                    self._discard(answer, "route.timeout", seconds)
                    return Failure("route.timeout", "the reply came after its time limit"), seconds
                else:
                    if alone and code == "route.timeout":  # So our load was not the cause.
                        gate.level.now = max(gate.level.now, self._level_before)
                    return answer, seconds
            finally:
                gate.leave()
            sent += 1
            if wait:
                with self._waiting():
                    await line.sleep(wait)

    async def _once(self, request: Request, passage: Passage) -> tuple[Reply | Failure, float]:
        """With the answer comes how long the route held the request back, to space it out."""
        token, before = current_turn.set(passage), self.throttled_s
        answer: Reply | Failure
        try:
            answer = await self._route.send(request)
            passage.answered()
        except Failure as failure:
            answer = failure
        except Exception as error:  # A third party's route may raise anything.
            detail = f"the route's client raised {type(error).__name__}: {error}"
            answer = Failure("route.malformed-reply", detail, lasting=True)
        finally:
            current_turn.reset(token)
        return answer, self.throttled_s - before

    async def _refused(self, failure: Failure, seconds: float, sent: int) -> float:
        """Lower the load. Returns how long this request has yet to wait."""
        gate = self._line.gate
        backoff = min(FIRST_WAIT_S * 2 ** min(sent, 8), LONGEST_BACKOFF_S)
        wait = max(failure.retry_after or backoff, FIRST_WAIT_S)
        if wait > LONGEST_HINT_S or gate.throttled_s >= LONGEST_HINT_S:
            raise Failure("route.throttled", failure.detail)
        gate.level.lower(gate.under_way - 1)
        self._discard(failure, failure.code, seconds, wait=wait)
        if gate.under_way > 1:
            return wait
        # With nothing else under way it is a limit on the rate, which every request would meet.
        gate.hold()
        gate.throttled_s += wait + seconds
        with self._waiting():
            await self._line.sleep(wait)
        return 0.0

    def _timed_out(self, answer: Reply | Failure, seconds: float, passage: Passage) -> None:
        if not passage.late:  # The route kept the time by itself.
            gate = self._line.gate
            gate.busy_until = max(gate.busy_until, monotonic()) + min(seconds, LONGEST_HINT_S)
            gate.level.timeout_s = seconds
            gate.level.lower(gate.under_way // 2)
        self._discard(answer, "route.timeout", seconds)

    def _discard(self, answer: Reply | Failure, cause: str, seconds: float, **more: float) -> None:
        line = self._line
        self.throttled += 1
        self.throttled_s += seconds
        self._clock.give_back(seconds)
        details = {"to": line.role, "cause": cause, "seconds": round(seconds, 4), **more}
        details["concurrency"] = line.gate.level.now
        if isinstance(answer, Failure):
            details["detail"] = answer.detail
        else:
            line.meter.count(answer.usage, answer.usage.cost(line.endpoint.route.price))
            details |= {"detail": "the reply came too late", "usage": asdict(answer.usage)}
        self._trace.note("throttled", details)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        began = monotonic()
        try:
            with self._clock.stopped():
                yield
        finally:
            self.throttled_s += monotonic() - began
