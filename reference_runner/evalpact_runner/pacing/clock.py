"""The clock of `trial_timeout_s`. The evaluator's own time is not the agent's."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    deadline: asyncio.Timeout | None = None
    """None if the trial has no limit, or has not begun."""
    _waits = 0
    _left = 0.0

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
        if self._waits:
            self._left += seconds
        elif self.deadline and (when := self.deadline.when()) and not self.deadline.expired():
            self.deadline.reschedule(when + seconds)
