"""The executor for this process. It keeps outages and the run's own load out of the results."""

import resource
from collections.abc import Iterator
from contextlib import suppress

from evalpact.causes import causes
from evalpact.contract.observed import observed
from evalpact.rig import Failure
from evalpact_runner.run.executor import LogEntry, Result, Results, in_parallel, timed_out
from evalpact_runner.run.overload import OverloadCheck, merge_rerun
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.limiter import Limiter
from evalpact_runner.trial.outcome import TrialResult
from evalpact_runner.trial.runner import TrialRunner

ALIVE_ATTEMPTS = 3
"""With no wait between: one passing error must not halt a run, nor a short outage score zeros."""


class LocalExecutor:
    def __init__(self, runner: TrialRunner, concurrency: int, *, on_worker: bool = False) -> None:
        """On a Dask worker, time-outs are the coordinator's to look into."""
        self._runner, self._concurrency, self._on_worker = runner, concurrency, on_worker
        self._run_budget, self._trials = runner.run_budget, Limiter(concurrency)
        self._overload = OverloadCheck(
            self._trials.limit, runner.rig.contract.budget.trial_timeout_s
        )

    def run(self, jobs: Iterator[Job]) -> Results:
        """A halt closes the run budget. Requests under way are awaited, since they are paid for."""
        admitted = iter(lambda: None if self._run_budget.closed else next(jobs, None), None)
        return in_parallel(admitted, self._concurrency, self._run_one)

    async def _run_one(self, job: Job) -> list[Result]:
        results: list[Result] = []
        try:
            finished = await self._run_without_overload(job)
            record, cause = finished.record, finished.record.cause
            others_may_explain = self._runner.limiters["model"].elsewhere and timed_out(finished)
            # What stands in front of a service that is down may answer 404, or redirect.
            resolved = self._runner.rig.contract.resolved
            at_service = record.component == "route" and observed(resolved).is_remote
            if cause and (causes()[cause].retried or at_service) and not others_may_explain:
                entry, halt = await self._check_alive(finished)
                results.append(entry)
                if halt:
                    raise halt
            results.append(finished)
        except Failure as halt:
            self._run_budget.close(halt)
        return results

    async def _check_alive(self, finished: TrialResult) -> tuple[LogEntry, Failure | None]:
        """Ask a synthetic question. With the log's entry comes the reason to halt, if any."""
        record, errors, halt = finished.record, [], None
        entry = {"task": record.task, "trial": record.trial, "cause": record.cause}
        for _ in range(ALIVE_ATTEMPTS):
            answer = await self._runner.ask_synthetic()
            # A model that thinks may spend so small a cap, and some routes call that an error.
            if not isinstance(answer, Failure) or answer.cause.component != "route":
                halt = None
                break
            errors.append(str(answer))
            pending = answer.cause.outcome == "pending"
            halt = answer if pending else Failure("route.outage", str(answer))
            if not answer.transient:
                break
        return LogEntry("liveness", entry | {"errors": errors, "alive": not halt}), halt

    async def _run_without_overload(self, job: Job) -> TrialResult:
        trials = self._trials
        if not trials.try_enter(alone=False):
            await trials.enter(alone=False)
        try:
            concurrency, finished = trials.limit.now, await self._runner.run(job)
        finally:
            trials.leave()
        if self._on_worker or not self._overload.suspects(finished, concurrency):
            return finished
        if concurrency <= trials.limit.ceiling:
            await trials.enter(alone=True, first=True)
            try:
                if not self._overload.suspects(finished, concurrency):
                    return finished
                if concurrency <= trials.limit.ceiling:  # Or another trial has shown the queue.
                    await self._runner.ask_synthetic()  # It waits out the abandoned requests.
                    while True:
                        alone = await self._runner.run(job)
                        finished, final = self._overload.settle(finished, alone, concurrency)
                        if final:
                            return finished
            finally:
                trials.leave()
        return merge_rerun(finished, await self._run_without_overload(job), concurrency)


def raise_limits() -> None:
    """Each trial holds a socket, and the usual soft limit of 1,024 files would fail some."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 < soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
