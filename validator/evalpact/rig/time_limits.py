"""Time limits on checks and tools. They set no timer: the runner's watchdog keeps their time."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from evalpact.rig.failure import Failure

BUILT_IN_S = 10.0
"""For evalpact's own code to compute, as on a contract's pattern. Its waits have other limits."""
CHECK_S = 60.0
TOOL_S = 600.0
OURS = ("evalpact", "evalpact_runner")

innermost: ContextVar["TimeLimit | None"] = ContextVar("time limit", default=None)
counting_waits: dict["TimeLimit", asyncio.Task[Any]] = {}


class TimeLimitExceeded(BaseException):
    """Raised in code that is past its limit. `except Exception` does not stop it."""


class TimeLimit:
    """Raises a Failure with this code. Unless it counts `waits`, only holding the loop counts."""

    __slots__ = ("_code", "_token", "_waits", "_what", "cancels", "left", "paused", "seconds")

    def __init__(self, seconds: float, code: str, what: str, waits: bool = False) -> None:
        self.seconds = self.left = seconds
        self.cancels = self.paused = 0
        self._code, self._what, self._waits = code, what, waits

    def __enter__(self) -> None:
        self._token = innermost.set(self)
        if self._waits and (task := asyncio.current_task()):
            counting_waits[self] = task

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A task that was started in the block may outlive it, and must not be held to the limit.
        expired, self.left = self.left <= 0, math.inf
        innermost.reset(self._token)
        task = counting_waits.pop(self) if self._waits else None
        if expired:
            others = [task.uncancel() for _ in range(self.cancels)] if task else []
            if not (others and others[-1]):
                detail = f"{self._what} was still running after {self.seconds:g} s"
                raise Failure(self._code, detail) from None


@contextmanager
def off_the_clock() -> Iterator[None]:
    """For a wait with limits of its own, such as on the judge."""
    limit = innermost.get() or TimeLimit(0, "", "")
    limit.paused += 1
    try:
        yield
    finally:
        limit.paused -= 1


def is_third_party(part: object) -> bool:
    """Whether a user or a plug-in wrote the part, which may then wait without end."""
    return type(part).__module__.partition(".")[0] not in OURS
