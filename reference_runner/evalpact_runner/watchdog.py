"""Keeping the time of checks and tools, and breaking into code that holds up the event loop."""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from evalpact.rig.time_limits import OURS, TimeLimit, TimeLimitExceeded, counting_waits, innermost
from evalpact_runner.user_code import Threads

BEAT_S = 0.1
TICK_S = 0.25
_TICK = signal.SIGVTALRM

_watchdogs: dict[asyncio.AbstractEventLoop, "_Watchdog"] = {}


@contextmanager
def watching() -> Iterator[None]:
    """Watch the running loop. Only on the main thread can Python break into code that holds it."""
    loop = asyncio.get_running_loop()
    watchdog = _watchdogs[loop] = _watchdogs.get(loop) or _Watchdog(loop)
    watchdog.users += 1
    try:
        yield
    finally:
        watchdog.users -= 1
        if not watchdog.users:
            _watchdogs.pop(loop).stack.close()


def cancel_blocking_code() -> None:
    """The run is to stop, so whatever holds up its loop is cancelled. For a signal handler."""
    for watchdog in list(_watchdogs.values()):
        watchdog.stopping = True


class _Watchdog:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.users = 0
        self.stopping = False
        self.stack = ExitStack()
        self._loop, self._root = loop, asyncio.current_task()
        self._beaten = self._ticked = time.monotonic()
        self._holder: TimeLimit | None = None
        self._computed = time.process_time()
        loop.set_default_executor(Threads())
        self._beat()
        self.stack.callback(lambda: self._timer.cancel())
        if threading.current_thread() is threading.main_thread():
            self._start_ticks()

    def _beat(self) -> None:
        now, computed = time.monotonic(), time.process_time()
        busy = min((computed - self._computed) / max(now - self._beaten, BEAT_S), 1.0)
        self._beaten, self._computed, self._holder = now, computed, None
        self._timer = self._loop.call_later(BEAT_S, self._beat)
        for limit, task in list(counting_waits.items()):
            if not limit.paused and task.get_loop() is self._loop:
                # Threads share one interpreter, so each is charged its part of the computing.
                limit.left -= BEAT_S * (1 - busy + busy / len(counting_waits))
                if limit.left <= 0 and not limit.cancels:
                    limit.cancels += task.cancel()

    def _start_ticks(self) -> None:
        # The kernel's timer reaches code that computes, even a pattern that lets no thread run.
        # The thread reaches code that sleeps.
        self.stack.callback(signal.signal, _TICK, signal.signal(_TICK, self._tick))
        signal.setitimer(signal.ITIMER_VIRTUAL, TICK_S, TICK_S)
        self.stack.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
        over, main = threading.Event(), threading.get_ident()

        def nudge() -> None:
            while not over.wait(TICK_S):
                if time.monotonic() - self._beaten > TICK_S:
                    signal.pthread_kill(main, _TICK)

        thread = threading.Thread(target=nudge, daemon=True)
        thread.start()
        self.stack.callback(thread.join)
        self.stack.callback(over.set)

    def _tick(self, number: int, frame: FrameType | None) -> None:
        now, limit = time.monotonic(), innermost.get()
        held = now - self._ticked if limit is self._holder else 0.0
        self._ticked, self._holder = now, limit
        if not (limit and held) or now - self._beaten < TICK_S:
            return
        self._set_clock_back(held)
        limit.left -= held
        if self.stopping or (self._root and self._root.cancelling()):
            raise asyncio.CancelledError
        if limit.left <= 0:
            if frame and limit.left < -TICK_S:
                _raise_on_next_line(frame)
            raise TimeLimitExceeded

    def _set_clock_back(self, seconds: float) -> None:
        """Take the time for which the loop was held off every other trial's limits.

        asyncio cannot postpone all of its timers, and aiohttp's and the MCP SDK's are out of our
        reach. Each reads the loop's clock, so that is replaced.
        """
        clock = self._loop.time
        if not isinstance(clock, _Clock):
            clock = self._loop.time = _Clock()  # type: ignore[method-assign]
        clock.behind += seconds


class _Clock:
    behind = 0.0

    def __call__(self) -> float:
        return time.monotonic() - self.behind


def _raise_on_next_line(frame: FrameType) -> None:
    """Raise again at the code's next line, since a bare `except:` caught the first exception.

    A signal nearly always lands inside the `try`. Only a tracer can raise in the handler.
    """

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            raise TimeLimitExceeded
        return trace

    sys.settrace(lambda *_: None)
    for each in _callers(frame):
        each.f_trace = trace


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames of the overdue code, up to evalpact's own."""
    while frame and frame.f_globals.get("__name__", "").split(".")[0] not in OURS:
        yield frame
        frame = frame.f_back
