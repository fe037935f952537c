"""The runner for Python programs. Each function blocks, and works inside a running event loop."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from evalpact.contract.load import load
from evalpact.contract.types import Contract
from evalpact.preflight import PreflightReport, preflight
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle.reader import Bundle, open_bundle
from evalpact_runner.run.execute import execute
from evalpact_runner.run.options import RunOptions, RunResult

__all__ = ["Bundle", "RunResult", "open_bundle", "preflight_contract", "run_contract"]

T = TypeVar("T")
Source = Contract | str | os.PathLike[str]


def preflight_contract(contract: Source) -> PreflightReport:
    """Find out whether the contract can be carried out. No task is sent."""
    loaded = _loaded(contract)

    async def check() -> PreflightReport:
        async with assemble(loaded) as rig:
            return await preflight(rig)

    return _wait_for(check)


def run_contract(
    contract: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    concurrency: int = 8,
    limit: int | None = None,
    tasks: Sequence[str] = (),
) -> RunResult:
    """Preflight the contract, run its trials and seal a bundle, as `evalpact run` does."""
    options = RunOptions(concurrency=concurrency, limit=limit, tasks=tuple(tasks))
    loaded, folder = _loaded(contract), None if out is None else Path(out)
    return _wait_for(lambda: execute(loaded, folder, options))


def _loaded(contract: Source) -> Contract:
    return contract if isinstance(contract, Contract) else load(contract)


def _wait_for(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """A notebook's thread already runs a loop, so the work gets a thread and a loop of its own."""
    tasks: list[asyncio.Task[T]] = []

    async def main() -> T:
        tasks.append(asyncio.create_task(work()))
        return await tasks[0]

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(lambda: asyncio.run(main())).result()
        except KeyboardInterrupt:
            for task in tasks:
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
