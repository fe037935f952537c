"""The executor for this process. It keeps outages and the run's own load out of the results."""

import asyncio
import resource
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from evalpact.causes import causes
from evalpact.rig import Failure
from evalpact_runner.run.executor import LogEntry, Result, Results, about, in_parallel, run_again
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.load import Gate
from evalpact_runner.trial.outcome import Finished
from evalpact_runner.trial.runner import TrialRunner

MOST_THREADS = 4096
ALIVE_ATTEMPTS = 3
"""With no wait between: one passing error must not halt a run, nor a short outage score zeros."""
TIMED_AT_ONCE = 8
_NOISE_S = 0.1
_SLOWER = 1.8


class LocalExecutor:
    def __init__(self, runner: TrialRunner, concurrency: int) -> None:
        self._runner, self._concurrency = runner, concurrency
        self._meter, self._gate = runner.meter, runner.gates["model"]
        self._measuring = asyncio.Lock()
        self._measured = False

    def run(self, jobs: Iterator[Job]) -> Results:
        """A halt closes the meter. Requests under way are awaited, since they are paid for."""
        admitted = iter(lambda: None if self._meter.closed else next(jobs, None), None)
        return in_parallel(admitted, self._concurrency, self._run_one)

    async def _run_one(self, job: Job) -> list[Result]:
        results: list[Result] = []
        try:
            ceiling, finished = self._gate.level.ceiling, await self._runner.run(job)
            while finished.record.cause == "budget.time" and await self._was_queued(ceiling):
                results.append(run_again(finished, self._gate.level.now))
                ceiling, finished = self._gate.level.ceiling, await self._runner.run(job)
            cause = finished.record.cause
            # A time-out beside other workers' requests is the coordinator's to look into.
            doubtful = cause == "route.timeout" and self._gate.elsewhere
            if cause and causes()[cause].retried and not doubtful:
                entry, halt = await self._check_alive(finished)
                results.append(entry)
                if halt:
                    raise halt
            results.append(finished)
        except Failure as halt:
            self._meter.close(halt)
        return results

    async def _check_alive(self, finished: Finished) -> tuple[LogEntry, Failure | None]:
        """Ask a synthetic question. With the log's entry comes the reason to halt, if any."""
        errors, halt = [], None
        for _ in range(ALIVE_ATTEMPTS):
            answer, _seconds = await self._runner.ask_synthetic()
            # A model that thinks may spend so small a cap, and some routes call that an error.
            if not isinstance(answer, Failure) or answer.cause.component != "route":
                halt = None
                break
            errors.append(str(answer))
            pending = answer.cause.outcome == "pending"
            halt = answer if pending else Failure("route.outage", str(answer))
            if not answer.transient:
                break
        return LogEntry("liveness", about(finished) | {"errors": errors, "alive": not halt}), halt

    async def _was_queued(self, ceiling: float) -> bool:
        """Whether a trial that began under this ceiling lost its time in the server's queue.

        To run every slow trial again would give it a second chance, so the route is timed.
        """
        async with self._measuring:
            if self._concurrency > 1 and not (self._measured or self._gate.elsewhere):
                self._measured = True
                await self._lower_ceiling()
        return self._gate.level.ceiling != ceiling

    async def _lower_ceiling(self) -> None:
        """Hold the route to as many requests as it serves without a queue."""
        gate, at_once = self._gate, min(self._concurrency, TIMED_AT_ONCE)

        async def seconds() -> float:
            return (await self._runner.ask_synthetic(Gate()))[1]

        await gate.enter(alone=True, first=True)
        try:
            alone = min([await seconds(), await seconds()])  # The first may wait for earlier work.
            together = await asyncio.gather(*(seconds() for _ in range(at_once)))
            if max(together) >= _SLOWER * alone + _NOISE_S:
                gate.level.ceiling = max(1, round(at_once * alone / max(together)))
                gate.level.lower(gate.level.ceiling)
        finally:
            gate.leave()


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
