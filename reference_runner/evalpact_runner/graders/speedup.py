"""Correctness first, then speed: against the starting code, and scored against a reference."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from functools import lru_cache
from statistics import median

from attrs import frozen

from evalpact.contract.types import CheckSettings, Contract
from evalpact.errors import InputError
from evalpact.rig import Ask, Case, Failure, Finding, Observation, Verdict
from evalpact.rig.reference import reference_work
from evalpact_runner.graders._hidden_tests import HiddenTestOptions, HiddenTests, new_token
from evalpact_runner.graders._per_task import check_variables
from evalpact_runner.sandbox.directory import SandboxDir


@frozen(kw_only=True)
class Options(HiddenTestOptions):
    benchmark: tuple[str, ...]
    pairs: int
    build: tuple[str, ...] = ()
    seconds_pattern: str | None = None


@frozen
class Timing:
    pairs: tuple[tuple[float, float], ...]
    """Seconds for the starting code, and for the changed code."""

    @property
    def speedup(self) -> float:
        return median(before / after for before, after in self.pairs)


def reward(speedup: float, reference: float) -> float:
    """Φ-Bench's reward: 0 up to the reference's speed-up, and 1 from its square."""
    if speedup <= reference:
        return 0.0
    return min(1.0, math.log(speedup / reference) / math.log(reference))


@lru_cache(maxsize=1)
def _stopwatch(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    """One for all checks, so that no two timings overlap."""
    return asyncio.Lock()


class Speedup:
    exclusive = True
    """The runner runs this contract's trials one at a time."""

    def __init__(self, options: Options, tests: HiddenTests) -> None:
        self._options = options
        self._tests = tests
        self._measured: dict[str, Timing] = {}

    async def preflight(self, ask_judge: Ask | None) -> Sequence[Finding]:
        return await self._tests.findings()

    async def grade(self, case: Case) -> Verdict:
        if not case.work.observed.files:
            return Verdict("speed.too-slow", "no file was changed", reward=0.0)
        async with _stopwatch(asyncio.get_running_loop()):
            try:
                timing = await self._time(case, case.work.observed)
                for command in (self._options.command, self._options.benchmark):
                    await self._tests.refuse_forgery(case, command, self._staged, {})
            except Failure as failure:
                return self._tests.verdict(failure, case, reward=0.0)
            if case.work.is_reference:
                self._measured[case.task.id] = timing
            reference = await self._reference(case)
        earned = reward(timing.speedup, reference)
        # The reference earns nothing by definition. It need only be right, and faster.
        holds = timing.speedup > 1 if case.work.is_reference else earned > 0
        return Verdict(
            None if holds else "speed.too-slow",
            f"{timing.speedup:.2f} times as fast as at the start; the reference is {reference:.2f}",
            reward=earned,
            feedback=f"{timing.speedup:.2f} times as fast as at the start",
            data={
                "speedup": timing.speedup,
                "reference_speedup": reference,
                "seconds": [list(pair) for pair in timing.pairs],
            },
        )

    async def _reference(self, case: Case) -> float:
        if stated := (case.gold.data or {}).get("reference_speedup"):
            return float(stated)
        if case.task.id not in self._measured:
            try:
                work = await reference_work(case.environment, case.task, case.gold)
                assert work is not None
                self._measured[case.task.id] = await self._time(case, work.observed)
            except Failure as failure:
                raise Failure(
                    "grader.unsound-task", f"the reference: {failure.detail}"
                ) from failure
        if (measured := self._measured[case.task.id].speedup) <= 1:
            raise Failure("grader.unsound-task", f"the reference's speed-up is only {measured:.2f}")
        return measured

    async def _time(self, case: Case, observed: Observation) -> Timing:
        async with self._built(case, observed) as changed:
            async with self._tests.copy_of(changed) as directory:
                await self._tests.run(directory, case, self._options.command, new_token())
            async with AsyncExitStack() as stack:
                with _not_the_agents():
                    start = await stack.enter_async_context(self._built(case, Observation()))
                pairs = []
                for number in range(self._options.pairs):
                    seconds = {}
                    for side in (changed, start) if number % 2 else (start, changed):
                        with _not_the_agents() if side is start else nullcontext():
                            seconds[side] = await self._seconds(case, side)
                    pairs.append((seconds[start], seconds[changed]))
        return Timing(tuple(pairs))

    def _staged(self, case: Case, *_: object) -> AbstractAsyncContextManager[SandboxDir]:
        return self._built(case, case.work.observed)

    @asynccontextmanager
    async def _built(self, case: Case, observed: Observation) -> AsyncIterator[SandboxDir]:
        async with self._tests.rebuilt(case, observed) as directory:
            if self._options.build:
                await self._tests.run(directory, case, self._options.build)
            yield directory

    async def _seconds(self, case: Case, built: SandboxDir) -> float:
        # Each run has a copy of its own, so none can leave its results for the next.
        async with self._tests.copy_of(built) as directory:
            ran = await self._tests.run(directory, case, self._options.benchmark, new_token())
        if self._options.seconds_pattern is None:
            return ran.seconds
        found = re.findall(self._options.seconds_pattern, ran.output, re.MULTILINE)
        try:
            (seconds,) = map(float, found)
        except ValueError:
            seconds = math.nan
        if not 1e-9 <= seconds <= ran.seconds:
            detail = f"the benchmark must report one time, within its own run; it gave {found[:3]}"
            raise Failure("tests.failed", detail)
        return seconds


@contextmanager
def _not_the_agents() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Failure("grader.tests-not-run", f"the starting code: {failure.detail}") from failure


def build(settings: CheckSettings, contract: Contract) -> Speedup:
    options = settings.options_as(Options)
    commands = [*options.benchmark, *options.command, *options.build, *options.setup]
    check_variables(commands, settings, contract, ["token"])
    if options.seconds_pattern and re.compile(options.seconds_pattern).groups != 1:
        raise InputError(
            f"in check {settings.name}, seconds_pattern must have exactly one group",
            r"put brackets around the number alone, as in 'took ([\d.]+) s'",
        )
    for task in filter(settings.applies_to, contract.tasks):
        gold = contract.gold[task.id]
        stated = (gold.data or {}).get("reference_speedup")
        usable = isinstance(stated, int | float) and stated > 1
        if not (gold.solution or gold.calls if stated is None else usable):
            raise InputError(
                f"check {settings.name} has no reference to score task {task.id} against",
                "give gold.solution, or a number above 1 as gold.data.reference_speedup",
            )
    return Speedup(options, HiddenTests(options, settings, contract))
