"""CPU time to reset the wholesale world and to diff it, for each task.

python -m tests.benchmarks.state_reset
"""

import asyncio
import statistics
import time

from evalpact import load
from evalpact.rig import Case, Work
from evalpact_runner.assemble import assemble
from tests.support.commands import ROOT

REPEATS = 21


async def trial(rig, task):
    """Milliseconds for a fresh copy, its changed rows and the verdict, without the task's work."""
    gold, began = rig.contract.gold[task.id], time.process_time()
    async with rig.environment.open(task) as world:
        paused = time.process_time()
        for call in gold.calls:
            await world.call(call.tool, call.arguments)
        await world.apply(gold)
        began += time.process_time() - paused
        observed = await world.observe()
    verdicts = await rig.grade(Case(task, gold, Work(observed=observed), rig.environment))
    assert verdicts["state-diff"].passed
    rows = sum(max(map(len, change.values())) for change in observed.state.values())
    return (time.process_time() - began) * 1000, rows


async def main():
    async with assemble(load(ROOT / "contracts/wholesale/contract.toml")) as rig:
        for task in rig.contract.tasks:
            times, rows = zip(*[await trial(rig, task) for _ in range(REPEATS)], strict=True)
            print(f"{statistics.median(times):6.1f} ms  {rows[0]:3} rows  {task.id}")


if __name__ == "__main__":
    asyncio.run(main())
