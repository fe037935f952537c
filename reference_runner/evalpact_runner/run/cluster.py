"""Connecting to Dask, and setting a run up on its workers."""

import asyncio
import logging
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress

import dask
from distributed import Client, LocalCluster
from distributed.utils import silence_logging_cmgr

from evalpact.rig import Failure
from evalpact_runner.run.coordinator import Coordinator
from evalpact_runner.run.executor import Notice, Results
from evalpact_runner.run.options import RunOptions
from evalpact_runner.run.worker import RunPlugin
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.runner import TrialRunner

WAIT_FOR_WORKERS_S = 600
_NO_PAGES = {"distributed.scheduler.http.routes": (), "distributed.worker.http.routes": ()}
"""Dask's status pages ask for no certificate, and show the workers' logs."""


async def run_on_cluster(runner: TrialRunner, jobs: Iterator[Job], options: RunOptions) -> Results:
    async with AsyncExitStack() as stack:
        try:
            client = await stack.enter_async_context(_connected(options))
            if options.cluster and not await client.nthreads():
                text = f"the cluster has no worker: waiting up to {WAIT_FOR_WORKERS_S} s for one"
                yield [Notice(text)]
            await client.wait_for_workers(options.workers or 1, WAIT_FOR_WORKERS_S)  # type: ignore[misc, func-returns-value]
        except (OSError, ValueError, RuntimeError) as error:
            runner.run_budget.close(
                Failure("run.worker-failed", f"no worker can be reached: {error}")
            )
            return
        name = f"evalpact-{uuid.uuid4().hex}"
        await client.register_plugin(RunPlugin(runner.rig.contract, runner.report), name=name)
        stack.push_async_callback(_unregister, client, name)
        results = Coordinator(client, name, runner, options.concurrency).run(jobs)
        async for ready in await stack.enter_async_context(aclosing(results)):
            yield ready


@asynccontextmanager
async def _connected(options: RunOptions) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        address = options.cluster
        # Every fault that it logs with a traceback also reaches us, and halts the run by name.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL + 1))
        if options.workers:
            stack.enter_context(dask.config.set(_NO_PAGES))
            local = LocalCluster(
                n_workers=options.workers,
                threads_per_worker=2,  # One batch fills the gaps at the end of the other.
                host="127.0.0.1",
                # Other users of this machine can reach that address, and Dask's usual folder.
                security=True,
                local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                asynchronous=True,
                preload=["import os; os.setpgrp()"],  # Ctrl-C is for this process to handle.
            )
            address = await stack.enter_async_context(local)
        client = Client(address, asynchronous=True, set_as_default=False, timeout=10)
        yield await stack.enter_async_context(client)


async def _unregister(client: Client, name: str) -> None:
    with suppress(OSError, ValueError, RuntimeError):  # The scheduler may be gone.
        await asyncio.wait_for(client.unregister_worker_plugin(name), 2)
