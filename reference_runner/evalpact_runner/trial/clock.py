"""The clock of `trial_timeout_s`. The evaluator's own time is not the agent's."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    deadline: asyncio.Timeout | None = None
    """None if the trial has no limit, or has not begun."""

    @contextmanager
    def stopped(self) -> Iterator[None]:
        deadline, now = self.deadline, asyncio.get_running_loop().time
        if deadline is None or (when := deadline.when()) is None or deadline.expired():
            yield
            return
        left = when - now()
        deadline.reschedule(None)
        try:
            yield
        finally:
            if self.deadline:
                deadline.reschedule(now() + left)

    def give_back(self, seconds: float) -> None:
        if self.deadline and (when := self.deadline.when()) and not self.deadline.expired():
            self.deadline.reschedule(when + seconds)
