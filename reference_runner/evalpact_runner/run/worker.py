"""A Dask worker's side of a run. It needs no shared disk, and reads keys from its own process."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from importlib import metadata
from pathlib import Path

from attrs import asdict, evolve, frozen
from distributed import Worker, WorkerPlugin, get_worker

from evalpact.contract.types import Contract, Gold
from evalpact.errors import InputError
from evalpact.preflight import PreflightReport
from evalpact.preflight.checking import self_checks
from evalpact.preflight.host import host_findings
from evalpact.resources import Json
from evalpact.rig import Failure, Rig
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle import provenance
from evalpact_runner.pacing.limiter import limiters_for
from evalpact_runner.run.executor import Result
from evalpact_runner.run.local import LocalExecutor, raise_limits
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.runner import TrialRunner


@frozen
class Batch:
    jobs: list[Job]
    gold: dict[str, Gold]
    concurrency: int
    tokens: int
    """What the run had spent when the batch was handed out."""
    cost: float
    total: int
    """The most trials under way on all workers together. Rate limits are shared out by it."""


@frozen
class BatchResult:
    results: list[Result]
    worker: Json
    halt: Failure | None = None
    tokens: int = 0
    cost: float = 0.0


class RunPlugin(WorkerPlugin):
    """Holds one run's rig on a worker. Dask gives it to each worker that joins or restarts."""

    def __init__(self, contract: Contract, report: PreflightReport) -> None:
        self._files = {
            name: ((contract.root / name).read_bytes(), (contract.root / name).stat().st_mode)
            for name in contract.inputs
        }
        self._contract = evolve(contract, tasks=(), gold={}, task_digests=(), gold_digests=())
        self._report = evolve(report, exchanges=(), set_aside={}, findings=())
        self._version = metadata.version("evalpact")

    def setup(self, worker: Worker) -> None:
        self._stack = AsyncExitStack()
        self._gold: dict[str, Gold] = {}
        self._limiters = limiters_for(self._contract)
        self._trials = 0
        self._running: set[asyncio.Task[object]] = set()
        self._about: Json = {"address": worker.address, "host": provenance.host(), "findings": []}
        self._ready = asyncio.ensure_future(self._start(worker))

    async def teardown(self, worker: Worker) -> None:
        for task in (self._ready, *self._running):
            task.cancel()
        await asyncio.gather(self._ready, *self._running, return_exceptions=True)
        await self._stack.aclose()

    async def _start(self, worker: Worker) -> Rig:
        if (version := metadata.version("evalpact")) != self._version:
            raise InputError(f"it has evalpact {version}, not {self._version}")
        raise_limits()
        scratch = tempfile.TemporaryDirectory(dir=worker.local_directory)
        root = Path(self._stack.enter_context(scratch))
        for name, (data, mode) in self._files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(data)
            (root / name).chmod(mode)
        contract = evolve(self._contract, root=root, gold=self._gold)
        rig = await self._stack.enter_async_context(assemble(contract))
        findings = [*host_findings(contract.environment.requires), *await self_checks(rig, None)]
        self._about["findings"] = [asdict(finding) for finding in findings]
        for finding in findings:
            if finding.required and finding.verdict == "unsupported":
                raise InputError(f"{finding.capability}: {finding.evidence}")
        if rig.tools != self._report.tools:
            raise InputError("its environment does not offer the recorded tools")
        return rig

    async def run(self, batch: Batch) -> BatchResult:
        try:
            rig = await asyncio.shield(self._ready)
        except InputError as error:
            halt = Failure("run.worker-failed", f"{self._about['address']}: {error.message}")
            return BatchResult([], self._about, halt)
        self._gold |= batch.gold
        run_budget = RunBudget(rig.contract.budget, batch.tokens, batch.cost)
        runner = TrialRunner(rig, self._report, run_budget, limiters=self._limiters)

        async def collect() -> list[Result]:
            executor = LocalExecutor(runner, batch.concurrency, on_worker=True)
            return [result async for ready in executor.run(iter(batch.jobs)) for result in ready]

        task = asyncio.create_task(collect())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        self._share(batch, batch.concurrency)
        try:
            results = await task
        finally:
            self._share(batch, -batch.concurrency)
        spent = (run_budget.tokens - batch.tokens, run_budget.cost - batch.cost)
        return BatchResult(results, self._about, run_budget.closed, *spent)

    def _share(self, batch: Batch, more: int) -> None:
        self._trials += more
        for limiter in self._limiters.values():
            limiter.share = min(max(self._trials, 1) / batch.total, 1.0)
            limiter.elsewhere = max(batch.total - self._trials, 0)


async def run_batch(plugin: str, batch: Batch) -> BatchResult:
    held = get_worker().plugins[plugin]
    assert isinstance(held, RunPlugin)
    return await held.run(batch)
