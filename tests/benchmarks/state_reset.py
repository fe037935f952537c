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


async def trial(rig, task, done):
    """Milliseconds for a fresh copy, its changed rows and the verdict, without the work `done`."""
    gold, began = rig.contract.gold[task.id], time.process_time()
    async with rig.environment.open(task) as world:
        paused = time.process_time()
        for call in done.calls:
            await world.call(call.tool, call.arguments)
        await world.apply(done)
        began += time.process_time() - paused
        observed = await world.observe()
    verdicts = await rig.grade(Case(task, gold, Work(observed=observed), rig.environment))
    assert verdicts["state-diff"].passed == (done is gold)
    return (time.process_time() - began) * 1000


async def main():
    async with assemble(load(ROOT / "contracts/wholesale/contract.toml")) as rig:
        tasks, gold = rig.contract.tasks, rig.contract.gold
        print("passing  failing  (median ms; a failing trial does another task's work)")
        for place, task in enumerate(tasks):
            for done in (gold[task.id], gold[tasks[place - 1].id]):
                times = [await trial(rig, task, done) for _ in range(REPEATS)]
                print(f"{statistics.median(times):7.1f}", end="  ")
            print(task.id)


if __name__ == "__main__":
    asyncio.run(main())
