"""Handing batches of trials to Dask's workers, and dealing with those that are lost."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from time import perf_counter

from attrs import define, evolve
from distributed import Client, KilledWorker

from evalpact.preflight.report import Exclusion
from evalpact.rig import Failure
from evalpact_runner.pacing.limiter import AdaptiveLimit
from evalpact_runner.pacing.reruns import Doubt
from evalpact_runner.run.executor import LogEntry, Notice, Result, Results
from evalpact_runner.run.rerun_alone import check_route, kept_result, reruns_for
from evalpact_runner.run.worker import Batch, BatchResult, run_batch
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.outcome import TrialResult
from evalpact_runner.trial.runner import TrialRunner

BATCH_S = 2.0
"""Batches grow to about this long. A worker that dies loses no more, and Dask's cost is small."""
MOST_ROUNDS = 32
LOOK_EVERY_S = 0.5
WITHOUT_WORKERS_S = 60
DEATHS = 2
"""Of workers that had one trial and nothing else. A single death may be chance."""


@define
class _Doubted:
    """A trial to run alone, with the result that it had among `total` at once."""

    job: Job
    result: TrialResult
    doubt: Doubt
    total: int
    worker: str


@define
class _SentBatch:
    jobs: list[Job]
    at_once: int
    worker: str
    total: int
    deaths: int | None = None
    """Set for a trial that has its worker to itself: how many it has been alone on as they died."""
    doubted: _Doubted | None = None


class Coordinator:
    def __init__(self, client: Client, plugin: str, runner: TrialRunner, concurrency: int) -> None:
        self._client, self._plugin, self._runner = client, plugin, runner
        self._contract, self._run_budget = runner.rig.contract, runner.run_budget
        self._results: list[Result] = []
        self._limit = AdaptiveLimit(concurrency)
        self._running: dict[asyncio.Task[BatchResult | None], _SentBatch] = {}
        self._suspects: deque[tuple[Job, int]] = deque()
        self._doubted: deque[_Doubted] = deque()
        self._reruns = reruns_for(runner, self._limit)
        self._unready: set[str] = set()
        self._looked = 0.0
        self._seen: set[str] = set()
        self._rounds = 1
        self._empty_since: float | None = None

    async def run(self, jobs: Iterator[Job]) -> Results:
        ahead = deque(islice(jobs, 1))
        try:
            while self._running or (
                not self._run_budget.closed and (ahead or self._suspects or self._doubted)
            ):
                workers = await self._workers()
                while (
                    workers
                    and not self._run_budget.closed
                    and (sent := self._next(workers, ahead, jobs))
                ):
                    self._running[asyncio.create_task(self._submit(sent))] = sent
                await self._wait()
                ready, self._results = self._results, []
                yield ready
                if self._run_budget.closed and self._empty_since is not None:
                    return  # What a paused worker holds may never come back.
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)

    async def _wait(self) -> None:
        """Until a batch is back, or it is time to look at the workers again."""
        if not self._running:
            await asyncio.sleep(LOOK_EVERY_S)
            return
        done, _ = await asyncio.wait(
            self._running, timeout=LOOK_EVERY_S, return_when=asyncio.FIRST_COMPLETED
        )
        for task in done:
            sent = self._running.pop(task)
            if (returned := task.result()) is None:
                await self._lost(sent)
            else:
                await self._receive(returned, sent)

    async def _workers(self) -> dict[str, int]:
        """Each worker's threads. The batches of any that has gone are taken back."""
        try:
            workers: dict[str, int] = await self._client.nthreads()
            if perf_counter() - self._looked > LOOK_EVERY_S:  # Some may be paused, or retiring.
                about = (await self._client.scheduler.identity(n_workers=-1))["workers"]  # type: ignore[union-attr]
                self._unready = {name for name in about if about[name]["status"] != "running"}
                self._looked = perf_counter()
        except (OSError, RuntimeError) as error:
            self._run_budget.close(Failure("run.worker-failed", f"the scheduler is gone: {error}"))
            workers = {}
        for task, sent in list(self._running.items()):
            if sent.worker not in workers and task.cancel():
                del self._running[task]
                await self._lost(sent)
        workers = {name: n for name, n in workers.items() if name not in self._unready}
        if workers:
            self._empty_since = None
        elif self._run_budget.closed:
            self._empty_since = perf_counter()
        elif self._empty_since is None:
            self._empty_since = perf_counter()
            text = f"no worker is left: waiting up to {WITHOUT_WORKERS_S} s for one"
            self._results.append(Notice(text))
        elif perf_counter() - self._empty_since > WITHOUT_WORKERS_S:
            detail = f"no worker was left for {WITHOUT_WORKERS_S} s"
            self._run_budget.close(Failure("run.worker-failed", detail))
        return workers

    def _next(
        self, workers: dict[str, int], ahead: deque[Job], jobs: Iterator[Job]
    ) -> _SentBatch | None:
        running, limit = self._running.values(), int(self._limit.now)
        if any(sent.total == 1 for sent in running):
            return None
        if self._doubted:
            if running:
                return None
            doubted = self._doubted.popleft()
            # Its own worker, which so learns what that error is.
            worker = doubted.worker if doubted.worker in workers else min(workers)
            return _SentBatch([doubted.job], 1, worker, 1, doubted=doubted)
        batches = Counter(sent.worker for sent in running)
        taken = {sent.worker for sent in running if sent.deaths is not None}
        usable = [name for name in workers if name not in taken and batches[name] < workers[name]]
        free = limit - sum(sent.at_once for sent in running)
        if free <= 0 or not usable:
            return None
        worker = min(usable, key=batches.__getitem__)
        if self._suspects:
            if batches[worker]:
                return None
            job, deaths = self._suspects.popleft()
            return _SentBatch([job], 1, worker, limit, deaths)
        if not ahead:
            return None
        at_once = min(-(-limit // sum(workers.values())), free)
        chosen = [ahead.pop(), *islice(jobs, at_once * self._rounds - 1)]
        ahead.extend(islice(jobs, 1))
        return _SentBatch(chosen, at_once, worker, limit)

    async def _submit(self, sent: _SentBatch) -> BatchResult | None:
        """None if the worker died."""
        if sent.doubted and not await self._route_works(sent.doubted.result, alone=True):
            return BatchResult([], {})
        if sent.doubted:
            await asyncio.sleep(self._reruns.take_backlog_s())
        run_budget, started = self._run_budget, perf_counter()
        gold = {job.task.id: self._contract.gold[job.task.id] for job in sent.jobs}
        batch = Batch(sent.jobs, gold, sent.at_once, run_budget.tokens, run_budget.cost, sent.total)
        # Held to one worker, or Dask would let a batch that kills its worker kill three more.
        future = self._client.submit(
            run_batch, self._plugin, batch, pure=False, workers=[sent.worker]
        )
        try:
            returned: BatchResult = await future
        except KilledWorker:
            return None
        except Exception as error:  # Whatever a worker or Dask raises, the run can be resumed.
            return BatchResult(
                [], {}, Failure("run.worker-failed", f"{type(error).__name__}: {error}")
            )
        finally:
            future.release()
        budget = self._contract.budget
        # A batch cannot see what the others spend, so under a limit each stays as small as it can.
        if budget.run_tokens is None and budget.run_cost is None and sent.deaths is None:
            rounds = BATCH_S * len(sent.jobs) / sent.at_once / (perf_counter() - started)
            self._rounds = max(1, min(int(rounds), 2 * self._rounds, MOST_ROUNDS))
        return returned

    async def _lost(self, sent: _SentBatch) -> None:
        details = {"address": sent.worker, "trials": len(sent.jobs)}
        self._results.append(LogEntry("worker-lost", details))
        deaths = 0 if sent.deaths is None else sent.deaths + 1
        if deaths < DEATHS:
            self._suspects += ((job, deaths) for job in sent.jobs)
            return
        why = Exclusion("run.worker-killed", f"{DEATHS} workers died with this trial alone on them")
        self._results.append(await self._runner.run(evolve(sent.jobs[0], set_aside=why)))

    async def _receive(self, returned: BatchResult, sent: _SentBatch) -> None:
        if returned.worker and sent.worker not in self._seen:
            self._seen.add(sent.worker)
            self._results.append(LogEntry("worker", returned.worker))
        jobs = {(job.task.id, job.number): job for job in sent.jobs}
        for result in returned.results:
            if not isinstance(result, TrialResult):
                self._results.append(result)
            elif sent.doubted:
                await self._settle(sent.doubted, result)
            else:
                await self._judge(jobs[result.record.task, result.record.trial], result, sent)
        self._run_budget.spend(returned.tokens, returned.cost)
        if returned.halt:
            self._run_budget.close(returned.halt)

    async def _judge(self, job: Job, result: TrialResult, sent: _SentBatch) -> None:
        """Keep a result, or have it run alone. No worker knows what the others were sending."""
        record = result.record
        if doubt := self._reruns.doubt(record, result.events, sent.total):
            self._doubted.append(_Doubted(job, result, doubt, sent.total, sent.worker))
            return
        if record.usage and record.usage.requests:
            self._limit.answered(record.usage.seconds / record.usage.requests)
        if not self._reruns.waited_long(record) or await self._route_works(result, alone=False):
            self._results.append(result)

    async def _settle(self, doubted: _Doubted, alone: TrialResult) -> None:
        reruns, first, total = self._reruns, doubted.result, doubted.total
        left = reruns.left_a_request(alone.record, alone.events)
        if left and not await self._route_works(alone, alone=True):
            return
        kept = reruns.settle(doubted.doubt, first.record, alone.record, alone.events, total)
        result = kept_result(kept, first, alone, total)
        if kept == "ask-again":
            self._doubted.appendleft(evolve(doubted, result=result))
        else:
            self._results.append(result)

    async def _route_works(self, after: TrialResult, *, alone: bool) -> bool:
        try:
            self._results.append(await check_route(self._runner, after.record, alone=alone))
        except Failure as halt:
            self._run_budget.close(halt)
            return False
        return True
