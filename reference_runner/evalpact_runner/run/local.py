"""Carrying out jobs in this process, and telling a failed trial from an outage."""

import asyncio
import resource
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol, TypeVar

from evalpact.causes import causes
from evalpact.resources import Json
from evalpact.rig import Failure
from evalpact.rig.retry import retrying
from evalpact_runner.run.queueing import Queueing
from evalpact_runner.trial.pacing import in_step
from evalpact_runner.trial.runner import Finished, Job, TrialRunner

T = TypeVar("T")

MOST_THREADS = 4096
ALIVE_RETRIES = 2
"""At once, with no wait: one passing error must not halt a run, nor a short outage score zeros."""


class Sink(Protocol):
    def keep(self, finished: Finished) -> None: ...

    def log(self, event: str, details: Json) -> None: ...


async def in_parallel(
    items: Iterator[T], concurrency: int, work: Callable[[T], Awaitable[None]]
) -> None:
    """Work through the items with a fixed number of tasks, so memory does not grow with them."""

    async def loop() -> None:
        for count, item in enumerate(items):
            await work(item)
            if count % 64 == 63:
                await asyncio.sleep(0)  # Work that never waits must still let a signal in.

    try:
        async with asyncio.TaskGroup() as group:
            for number in range(1, concurrency + 1):
                group.create_task(loop())
                if number % 64 == 0:  # In waves, or no request would leave until all were ready.
                    await asyncio.sleep(0.01)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def run_here(runner: TrialRunner, jobs: Iterator[Job], concurrency: int, sink: Sink) -> None:
    """A halt closes the meter. Requests under way are awaited, since they are paid for."""

    queueing = Queueing(runner, concurrency, sink.log)

    def admitted() -> Iterator[Job]:
        while not runner.meter.closed and (job := next(jobs, None)):
            yield job

    async def carry_out(job: Job) -> None:
        try:
            finished = await queueing.fairly(job)
            cause = finished.record.cause
            # A time-out beside other workers' requests is the coordinator's to look into.
            doubtful = cause == "route.timeout" and runner.gates["model"].elsewhere
            if cause and causes()[cause].retried and not doubtful:
                await _require_alive(runner, finished, sink)
        except Failure as halt:
            runner.meter.close(halt)
            return
        try:
            await in_step()
        finally:  # A trial that has ended is kept, even if a signal comes just now.
            sink.keep(finished)
        await in_step()

    await in_parallel(admitted(), concurrency, carry_out)


async def _require_alive(runner: TrialRunner, finished: Finished, sink: Sink) -> None:
    runner.meter.admit()
    record = finished.record
    errors: list[str] = []
    entry = {"task": record.task, "trial": record.trial, "cause": record.cause, "errors": errors}

    async def attempt() -> None:
        answer, _ = await runner.ask_synthetic()
        # A model that thinks may spend so small a cap, and some routes call that an error.
        if isinstance(answer, Failure) and answer.cause.component == "route":
            errors.append(str(answer))
            raise answer

    try:
        await retrying(attempt, ALIVE_RETRIES, sleep=no_wait)
    except Failure as failure:
        sink.log("liveness", entry | {"alive": False})
        if failure.cause.outcome == "pending":
            raise
        raise Failure("route.outage", str(failure)) from failure
    sink.log("liveness", entry | {"alive": True})


async def no_wait(seconds: float) -> None:
    await asyncio.sleep(0)


def make_room() -> None:
    """Lift the limits by which trials under way would hold each other up."""
    # Threads start only when none is idle. With the usual few, slow checks would queue up all
    # else that needs one, a name look-up included.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MOST_THREADS))
    # Each trial holds a socket, and the usual soft limit of 1,024 files would fail some.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 < soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
