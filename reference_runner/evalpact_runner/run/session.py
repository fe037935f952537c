"""A run from its start or a resume to the seal: one loop that writes what an executor yields."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import aclosing
from importlib.util import find_spec
from typing import Any

from attrs import asdict, evolve, frozen

from evalpact.contract.types import Contract
from evalpact.errors import InputError, missing_extra
from evalpact.phrases import plural
from evalpact.rig import Failure, Rig
from evalpact_runner.bundle import provenance
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.trial_writer import TrialWriter
from evalpact_runner.bundle.writer import Writer
from evalpact_runner.environments.mcp.options import Options as McpOptions
from evalpact_runner.results import Trial
from evalpact_runner.run.executor import LogEntry, Notice, Results
from evalpact_runner.run.local import LocalExecutor, raise_limits
from evalpact_runner.run.options import Ended, Progress, RunOptions
from evalpact_runner.run.sealing import Sealer
from evalpact_runner.stats.betting import Bettor
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.outcome import TrialResult
from evalpact_runner.trial.runner import TrialRunner

SYNC_EVERY_S = 1.0
STOPPED = "run.fall-proven"


def concurrency_for(rig: Rig, asked: int) -> int:
    """A check that measures time needs the machine to itself, and a queue at a route that serves
    one request at a time would count against each trial's time."""
    parts = (*rig.checks.values(), rig.routes["model"])
    return 1 if any(getattr(part, "exclusive", False) for part in parts) else asked


def require_distributable(contract: Contract, options: RunOptions) -> None:
    """Refuse, before anything is paid for, what workers could not carry out."""
    if not (options.workers or options.cluster):
        return
    if options.workers and options.cluster:
        raise InputError("--workers and --cluster were both given", "choose one")
    if not find_spec("distributed") or (options.workers and not find_spec("cryptography")):
        raise missing_extra("a run on workers", "cluster")
    if any("launch" in endpoint.route.options for endpoint in contract.endpoints.values()):
        raise InputError(
            "route.launch would start one server for each worker",
            "start the server yourself, and name it in route.base_url",
        )
    environment = contract.environment
    if environment.kind == "mcp" and environment.options_as(McpOptions).takes_turns:
        raise InputError(
            "workers would run trials at once on the one state behind environment.url",
            "use environment.command, or set session_per_trial if each session has its own state",
        )


@frozen
class RunSession:
    runner: TrialRunner
    writer: Writer
    trial_writer: TrialWriter
    options: RunOptions
    progress: Progress
    bettor: Bettor | None = None
    """It halts the run once a fall is proven."""
    sealer: Sealer | None = None
    """None for a resume, whose records may replace earlier ones. They are summed at the end."""

    def _executor(self, jobs: Iterator[Job]) -> Results:
        options = self.options
        options = evolve(options, concurrency=concurrency_for(self.runner.rig, options.concurrency))
        self.writer.log("start", options=asdict(options), host=provenance.host())
        if options.workers or options.cluster:
            from evalpact_runner.run.cluster import run_on_cluster

            return run_on_cluster(self.runner, jobs, options)
        raise_limits()
        return LocalExecutor(self.runner, options.concurrency).run(jobs)

    async def _write(self, jobs: Iterator[Job], regraded: Sequence[Results]) -> None:
        for results in (*regraded, self._executor(jobs)):
            async with aclosing(results):
                async for ready in results:
                    self._record([result for result in ready if isinstance(result, TrialResult)])
                    for result in ready:
                        if isinstance(result, LogEntry):
                            self.writer.log(result.event, **result.details)
                        elif isinstance(result, Notice):
                            self.progress.notice(result.text)

    def _record(self, ended: Sequence[TrialResult]) -> None:
        for stored in self.trial_writer.add_all((r.record, r.events, r.blobs) for r in ended):
            if self.sealer:
                self.sealer.written(stored)
        for result in ended:
            self.progress.finished(result.record)
            self._bet(result.record)

    def _bet(self, trial: Trial) -> None:
        if self.bettor:
            self.bettor.add(trial)
            if self.bettor.proven:
                detail = f"the first {plural(self.bettor.tasks, 'task')} proved a fall"
                self.runner.run_budget.close(Failure(STOPPED, detail))

    async def run_and_seal(self, jobs: Iterator[Job], *regraded: Results) -> Ended:
        """Write the `regraded` trials, then run the jobs until they end or halt, then seal."""
        run_budget, folder = self.runner.run_budget, self.writer.folder
        halted = None
        try:
            halted = await self._supervise(self._write(jobs, regraded))
            self.writer.log(
                "halt" if halted else "end",
                cause=halted and halted.code,
                detail=halted and halted.detail,
                tokens=run_budget.tokens,
                cost=run_budget.cost,
            )
            contract = self.runner.rig.contract
            summary = (self.sealer or Sealer.from_disk(self.writer, contract)).seal()
        except OSError as error:
            halted = Failure("run.write-failed", f"{folder}: {error.strerror or error}")
            summary = StoredBundle(folder).summary()
        if (
            halted
            and halted.code.startswith(("budget.run-", STOPPED))
            and summary["score"] is not None
        ):
            halted = None  # The last reply reached the limit, and no trial was cut off.
        return Ended(self.runner.report, summary, folder, halted)

    async def _supervise(self, work: Coroutine[Any, Any, None]) -> Failure | None:
        limit = self.runner.rig.contract.budget.run_timeout_s
        trials, syncing = asyncio.create_task(work), asyncio.create_task(self._sync())
        stop = asyncio.create_task(self.progress.stop.wait())
        tasks: set[asyncio.Task[Any]] = {trials, syncing, stop}
        try:
            done, _ = await asyncio.wait(tasks, timeout=limit, return_when="FIRST_COMPLETED")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in done & {trials, syncing}:
            if not task.cancelled():
                task.result()
        if self.progress.stop.is_set() and not self.runner.run_budget.closed:
            return Failure("run.interrupted", "stopped by a signal")
        if self.runner.run_budget.closed or trials in done:
            return self.runner.run_budget.closed
        return Failure("budget.run-time", f"the trials ran for {limit:g} s")

    async def _sync(self) -> None:
        while True:
            await asyncio.sleep(SYNC_EVERY_S)
            await asyncio.to_thread(self.trial_writer.sync)
