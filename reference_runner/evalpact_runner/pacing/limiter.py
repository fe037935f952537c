"""Finding how many requests a route bears at once, so that our own load is never its failure."""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from time import monotonic

from evalpact.contract.types import Contract
from evalpact.rig.retry import LONGEST_HINT_S
from evalpact_runner.pacing.decision import History
from evalpact_runner.pacing.slot import RequestSlot

LONGEST_LINGER_S = 600.0
_MOST_ROUNDS = 16
_HEADROOM = 0.8


class AdaptiveLimit:
    """A concurrency that falls at once, and rises after rounds of replies that came in time."""

    def __init__(self, ceiling: float = math.inf) -> None:
        self.now = self.ceiling = ceiling
        self.timeout_s = math.inf
        """Known once a request has timed out."""
        self._rounds, self._replies, self._slowest, self._trying_higher = 1, 0, 0.0, False

    def lower(self, to: float) -> None:
        if self._trying_higher:
            self._rounds = min(2 * self._rounds, _MOST_ROUNDS)
        self.now = max(1, min(self.now, to))
        self._replies, self._slowest, self._trying_higher = 0, 0.0, False

    def answered(self, seconds: float) -> None:
        if self.now >= self.ceiling:
            return
        self._replies, self._slowest = self._replies + 1, max(self._slowest, seconds)
        if self._replies < 2 * self.now * self._rounds:
            return
        higher = min(self.now + max(1, self.now // 4), self.ceiling)
        self._rounds = 1 if self._trying_higher else self._rounds
        # If the route serves one at a time, replies slow down in step with the queue.
        self._trying_higher = self._slowest * higher / self.now < _HEADROOM * self.timeout_s
        self.now = higher if self._trying_higher else self.now
        self._replies, self._slowest = 0, 0.0


class Limiter:
    """Lets requests through to one server, or trials start, in the order in which they came."""

    def __init__(self, ceiling: float = math.inf) -> None:
        self.limit = AdaptiveLimit(ceiling)
        self.share = 1.0
        self.elsewhere = 0
        """The most requests that other processes of the run may have under way."""
        self.under_way = 0
        self.entered = 0
        self.last_reply = -math.inf
        self.newest_answered = -math.inf
        """When the latest request to be answered was sent."""
        self.throttled_s = 0.0
        """How long the route has been waited for since it last replied."""
        self.busy_until = 0.0
        """When the server should be done with the requests given up since its last reply."""
        self.fastest_s = math.inf
        """Of the replies to trials."""
        self.queued_until = 0.0
        """When those that seem to have been given up in its queue should have left it."""
        self.histories: defaultdict[tuple[str, int | None], History] = defaultdict(History)
        """By cause and status."""
        self.experiment = asyncio.Lock()
        """Held by the request whose turn it is to be tried alone."""
        self._held = False
        self._queue: deque[tuple[asyncio.Future[None], bool]] = deque()

    def try_enter(self, alone: bool) -> bool:
        if self._queue or not self._has_room(alone):
            return False
        self._take(alone)
        return True

    async def enter(self, alone: bool, first: bool = False) -> None:
        place = (asyncio.get_running_loop().create_future(), alone)
        self._queue.appendleft(place) if first else self._queue.append(place)
        self._admit()
        try:
            await place[0]
        except asyncio.CancelledError:
            self._admit() if place[0].cancelled() else self.leave()
            raise

    def leave(self) -> None:
        self.under_way -= 1
        self._held = self._held and self.under_way > 0
        if self._queue:
            self._admit()

    def hold(self) -> None:
        """Let nothing else through until the one request that is under way has left."""
        self._held = True

    @contextmanager
    def held(self) -> Iterator[None]:
        """Let nothing else through for a while."""
        was_held, self._held = self._held, True
        try:
            yield
        finally:
            self._held = was_held

    @asynccontextmanager
    async def stepped_aside(self) -> AsyncIterator[None]:
        """Give up a place for a while, and then take the next that is free."""
        self.leave()
        try:
            yield
            await self.enter(alone=False, first=True)
        except BaseException:
            self.under_way += 1  # The caller still leaves the place that it had.
            raise

    def abandoned(self, seconds: float) -> None:
        """Allow for a request that ended with no reply. The server may still be working on it."""
        now = monotonic()
        self.busy_until = min(max(self.busy_until, now) + 2 * seconds, now + LONGEST_HINT_S)
        if (each := 2 * self.fastest_s) < seconds:
            self.queued_until = min(max(self.queued_until, now) + each, now + LONGEST_HINT_S)

    def _has_room(self, alone: bool) -> bool:
        return not self._held and self.under_way < (1 if alone else self.limit.now)

    def _take(self, alone: bool) -> None:
        self.under_way += 1
        self.entered += 1
        self._held = alone

    def _admit(self) -> None:
        while self._queue and (self._queue[0][0].done() or self._has_room(self._queue[0][1])):
            future, alone = self._queue.popleft()
            if not future.done():
                self._take(alone)
                future.set_result(None)


def limiters_for(contract: Contract) -> dict[str, Limiter]:
    """By role. Roles on one server load it together."""
    by_server: dict[str, Limiter] = {}
    return {
        role: by_server.setdefault(each.route.options.get("base_url", role).rstrip("/"), Limiter())
        for role, each in contract.endpoints.items()
    }


class InFlight(RequestSlot):
    """One request, from when its limiter let it through."""

    def __init__(
        self, limiter: Limiter, waiting: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self.share = limiter.share
        self._waiting = waiting
        self.began = monotonic()
        self.seconds = 0.0
        self.limit = limiter.limit.now
        self.had_backlog = self.began < limiter.busy_until
        self.late = False
        self._limiter, self._others, self._entered = limiter, limiter.under_way - 1, limiter.entered

    @property
    def overlapped(self) -> bool:
        return bool(self._others) or self._limiter.entered != self._entered

    @contextmanager
    def waiting(self) -> Iterator[None]:
        with self._waiting():
            yield
        self.began = monotonic()

    def overtime(self, limit_s: float) -> float:
        """A server goes on with a request that was given up, and the next would queue behind it.

        So one that may be in a queue is waited for, as long as the queue is seen to move.
        """
        limiter, now = self._limiter, monotonic()
        if not (self.overlapped or limiter.elsewhere):
            return 0.0
        if not self.late:
            self.late, limiter.limit.timeout_s = True, limit_s
            limiter.limit.lower(limiter.under_way // 2)
        if limiter.newest_answered > self.began + limit_s / 2:
            return 0.0
        unseen = min(limiter.elsewhere * limit_s, LONGEST_LINGER_S)
        return max(limiter.last_reply, self.began) + limit_s + unseen - now

    def answered(self) -> None:
        limiter = self._limiter
        limiter.last_reply, limiter.throttled_s, limiter.busy_until = monotonic(), 0.0, 0.0
        if self.began > limiter.newest_answered:
            limiter.newest_answered = self.began
        if not self.late:
            limiter.limit.answered(limiter.last_reply - self.began)
