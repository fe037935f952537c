"""Handing batches of trials to Dask. Scheduling and recovery are Dask's."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import islice
from time import perf_counter

from attrs import evolve
from distributed import Client, LocalCluster

from evalpact.contract.types import Contract, RouteSettings
from evalpact.preflight import PreflightReport
from evalpact.rig import Failure
from evalpact_runner.run.local import Sink
from evalpact_runner.run.options import RunOptions
from evalpact_runner.run.worker import Batch, Returned, RunPlugin, run_batch
from evalpact_runner.trial.runner import Job, TrialRunner

BATCH_S = 2.0
"""Batches grow to about this long. A worker that dies loses no more, and Dask's cost is small."""
MOST_ROUNDS = 32
WAIT_FOR_WORKERS_S = 600


async def run_on_cluster(
    runner: TrialRunner,
    report: PreflightReport,
    jobs: Iterator[Job],
    options: RunOptions,
    sink: Sink,
) -> None:
    async with AsyncExitStack() as stack:
        try:
            client = await stack.enter_async_context(_connected(options))
            await client.wait_for_workers(options.workers or 1, WAIT_FOR_WORKERS_S)  # type: ignore[misc, func-returns-value]
        except (OSError, ValueError, RuntimeError) as error:
            runner.meter.close(Failure("run.worker-failed", f"no worker can be reached: {error}"))
            return
        name = f"evalpact-{uuid.uuid4().hex}"
        contract = _sharing_rates(runner.rig.contract, len(await client.nthreads()))
        await client.register_plugin(RunPlugin(contract, report), name=name)
        stack.push_async_callback(_unregister, client, name)
        await _Coordinator(client, name, runner, sink).hand_out(jobs, options.concurrency)


@asynccontextmanager
async def _connected(options: RunOptions) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        address = options.cluster
        if options.workers:
            local = LocalCluster(
                n_workers=options.workers,
                threads_per_worker=2,  # One batch fills the gaps at the end of the other.
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                asynchronous=True,
            )
            address = await stack.enter_async_context(local)
        client = Client(address, asynchronous=True, set_as_default=False, timeout=10)
        yield await stack.enter_async_context(client)


async def _unregister(client: Client, name: str) -> None:
    with suppress(OSError, ValueError, RuntimeError):  # The scheduler may be gone.
        await asyncio.wait_for(client.unregister_worker_plugin(name), 30)


def _sharing_rates(contract: Contract, workers: int) -> Contract:
    """Each worker spaces its own requests, so each gets its share of a rate limit."""

    def share(route: RouteSettings) -> RouteSettings:
        rate = route.options.get("requests_per_minute")
        shared = {"requests_per_minute": rate / workers} if rate else {}
        return evolve(route, options=route.options | shared)

    grader, environment = contract.grader, contract.environment
    if judge := grader.judge:
        grader = evolve(grader, judge=evolve(judge, route=share(judge.route)))
    if (user := environment.user) and user.route:
        environment = evolve(environment, user=evolve(user, route=share(user.route)))
    return evolve(contract, route=share(contract.route), grader=grader, environment=environment)


class _Coordinator:
    def __init__(self, client: Client, plugin: str, runner: TrialRunner, sink: Sink) -> None:
        self._client, self._plugin, self._sink = client, plugin, sink
        self._contract, self._meter = runner.rig.contract, runner.meter
        self._seen: set[str] = set()
        self._rounds = 1

    async def hand_out(self, jobs: Iterator[Job], concurrency: int) -> None:
        running: dict[asyncio.Task[None], int] = {}
        try:
            while True:
                threads = sum((await self._client.nthreads()).values())
                width = -(-concurrency // max(threads, 1))
                while (free := concurrency - sum(running.values())) and not self._meter.closed:
                    at_once = min(width, free)
                    if not (chosen := list(islice(jobs, at_once * self._rounds))):
                        break
                    running[asyncio.create_task(self._carry_out(chosen, at_once))] = at_once
                if not running:
                    return
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    del running[task]
                    task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _carry_out(self, jobs: list[Job], concurrency: int) -> None:
        meter, started = self._meter, perf_counter()
        gold = {job.task.id: self._contract.gold[job.task.id] for job in jobs}
        batch = Batch(jobs, gold, concurrency, meter.tokens, meter.cost)
        future = self._client.submit(run_batch, self._plugin, batch, pure=False)
        try:
            returned: Returned = await future
        except Exception as error:  # Whatever a worker or Dask raises, the run can be resumed.
            meter.close(Failure("run.worker-failed", f"{type(error).__name__}: {error}"))
            return
        finally:
            future.release()
        self._write(returned)
        budget = self._contract.budget
        # A batch cannot see what the others spend, so under a limit each stays as small as it can.
        if budget.run_tokens is None and budget.run_cost is None:
            rounds = BATCH_S * self._rounds / (perf_counter() - started)
            self._rounds = max(1, min(int(rounds), 2 * self._rounds, MOST_ROUNDS))

    def _write(self, returned: Returned) -> None:
        if returned.worker["address"] not in self._seen:
            self._seen.add(returned.worker["address"])
            self._sink.log("worker", returned.worker)
        for event, details in returned.outcome.entries:
            self._sink.log(event, details)
        for finished in returned.outcome.finished:
            self._sink.keep(finished)
        self._meter.spend(returned.tokens, returned.cost)
        if returned.halt:
            self._meter.close(returned.halt)
