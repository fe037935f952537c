"""The executor for this process. It keeps outages and the run's own load out of the results."""

import asyncio
import resource
from collections.abc import Iterator
from contextlib import suppress

from evalpact.rig import Failure
from evalpact_runner.pacing.limiter import Limiter
from evalpact_runner.pacing.reruns import Doubt
from evalpact_runner.run.executor import Result, Results, in_batches
from evalpact_runner.run.rerun_alone import check_route, kept_result, merge_rerun, reruns_for
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.outcome import TrialResult
from evalpact_runner.trial.runner import TrialRunner


class LocalExecutor:
    def __init__(self, runner: TrialRunner, concurrency: int, *, on_worker: bool = False) -> None:
        """On a Dask worker, it is the coordinator that runs trials again."""
        self._runner, self._concurrency, self._on_worker = runner, concurrency, on_worker
        self._run_budget, self._trials = runner.run_budget, Limiter(concurrency)
        self._reruns = reruns_for(runner, self._trials.limit)

    def run(self, jobs: Iterator[Job]) -> Results:
        """A halt closes the run budget. Requests under way are awaited, since they are paid for."""
        admitted = iter(lambda: None if self._run_budget.closed else next(jobs, None), None)
        return in_batches(admitted, self._concurrency, self._run_one)

    async def _run_one(self, job: Job) -> list[Result]:
        results: list[Result] = []
        try:
            finished = await self._run_without_overload(job, results)
            results.append(finished)
        except Failure as halt:
            self._run_budget.close(halt)
        return results

    async def _run_without_overload(self, job: Job, log: list[Result]) -> TrialResult:
        trials, reruns = self._trials, self._reruns
        if not trials.try_enter(alone=False):
            await trials.enter(alone=False)
        try:
            concurrency, finished = trials.limit.now, await self._runner.run(job)
        finally:
            trials.leave()
        if self._on_worker:
            return finished
        doubt = reruns.doubt(finished.record, finished.events, concurrency)
        if doubt is None:
            self._adjust()
            if reruns.waited_long(finished.record):
                log.append(await check_route(self._runner, finished.record, alone=False))
            return finished
        if not reruns.is_explained(doubt, concurrency):
            await trials.enter(alone=True, first=True)
            try:
                if not reruns.is_explained(doubt, concurrency):
                    return await self._run_alone(job, finished, doubt, concurrency, log)
            finally:
                trials.leave()
        return merge_rerun(finished, await self._run_without_overload(job, log), concurrency)

    def _adjust(self) -> None:
        """Start more trials as they end well, but no more outside agents than the route bears."""
        limit, requests = self._trials.limit, self._runner.limiters["model"].limit.now
        if self._reruns.outside and requests + 1 < limit.now:
            limit.lower(requests)
        else:
            limit.answered(0.0)

    async def _run_alone(
        self, job: Job, first: TrialResult, doubt: Doubt, concurrency: float, log: list[Result]
    ) -> TrialResult:
        runner, reruns = self._runner, self._reruns
        log.append(await check_route(runner, first.record, alone=True))
        # Those that went before may have shown that the route is no faster for a trial alone.
        while reruns.doubt(first.record, first.events, concurrency):
            await asyncio.sleep(reruns.take_backlog_s())
            alone = await runner.run(job)
            if reruns.left_a_request(alone.record, alone.events):
                log.append(await check_route(runner, alone.record, alone=True))
            kept = reruns.settle(doubt, first.record, alone.record, alone.events, concurrency)
            first = kept_result(kept, first, alone, concurrency)
            if kept != "ask-again":
                break
        return first


def raise_limits() -> None:
    """Each trial holds a socket, and the usual soft limit of 1,024 files would fail some."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 < soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
