"""A trial's clock, and that of `trial_timeout_s`. The evaluator's own time is not the agent's."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


class Clock:
    deadline: asyncio.Timeout | None = None
    """None if the trial has no limit, or has not begun."""
    _waits = 0
    _left = 0.0
    _queued = 0
    _queued_at = 0.0
    _lost_s = 0.0

    def now(self) -> float:
        """Seconds from some start, without those that the trial lost to the run's own load."""
        return (self._queued_at if self._queued else perf_counter()) - self._lost_s

    @contextmanager
    def queued(self) -> Iterator[None]:
        """Surround a wait in the runner's own queue. Waits that overlap count once."""
        if not self._queued:
            self._queued_at = perf_counter()
        self._queued += 1
        try:
            with self.stopped():
                yield
        finally:
            self._queued -= 1
            if not self._queued:
                self._lost_s += perf_counter() - self._queued_at

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Stop the clock until the last of the waits that overlap has ended."""
        deadline, now = self.deadline, asyncio.get_running_loop().time
        if deadline is None or deadline.expired():
            yield
            return
        if (when := deadline.when()) is not None:
            self._left = when - now()
            deadline.reschedule(None)
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if self.deadline and not self._waits:
                deadline.reschedule(now() + self._left)

    def give_back(self, seconds: float) -> None:
        self._lost_s += seconds
        if self._waits:
            self._left += seconds
        elif self.deadline and (when := self.deadline.when()) and not self.deadline.expired():
            self.deadline.reschedule(when + seconds)
