"""Telling a trial that was slow from one that ran out of time in a queue of our own making."""

import asyncio
from collections.abc import Callable

from evalpact.resources import Json
from evalpact_runner.trial.load import Gate
from evalpact_runner.trial.runner import Finished, Job, TrialRunner

AT_ONCE = 8
_NOISE_S = 0.1
_SLOWER = 1.8


class Queueing:
    """Running every such trial again would give it a second chance. So the route is measured."""

    def __init__(
        self, runner: TrialRunner, concurrency: int, log: Callable[[str, Json], None]
    ) -> None:
        self._runner, self._concurrency, self._log = runner, concurrency, log
        self._gate = runner.gates["model"]
        self._measuring = asyncio.Lock()
        self._measured = False

    async def fairly(self, job: Job) -> Finished:
        while True:
            ceiling = self._gate.level.ceiling
            finished = await self._runner.run(job)
            if finished.record.cause != "budget.time" or self._concurrency == 1:
                return finished
            async with self._measuring:
                if not self._measured and not self._gate.elsewhere:
                    self._measured = True
                    await self._measure()
            if self._gate.level.ceiling == ceiling:
                return finished
            self._log("throttled", run_again(finished, self._gate.level.now))

    async def _measure(self) -> None:
        """Hold the route to as many requests as it serves without a queue."""
        gate, at_once = self._gate, min(self._concurrency, AT_ONCE)

        async def seconds() -> float:
            return (await self._runner.ask_synthetic(Gate()))[1]

        await gate.enter(alone=True, first=True)
        try:
            alone = min([await seconds(), await seconds()])  # The first may wait for earlier work.
            together = await asyncio.gather(*(seconds() for _ in range(at_once)))
            served = sum(each < _SLOWER * alone + _NOISE_S for each in together)
            if served < at_once:
                gate.level.ceiling = max(1, round(at_once * alone / max(together)))
                gate.level.lower(gate.level.ceiling)
        finally:
            gate.leave()


def run_again(finished: Finished, concurrency: float) -> Json:
    """The log's entry for a trial that is not kept, since the run's own load may have failed it."""
    record = finished.record
    return {
        "task": record.task,
        "trial": record.trial,
        "cause": record.cause,
        "concurrency": concurrency,
    }
