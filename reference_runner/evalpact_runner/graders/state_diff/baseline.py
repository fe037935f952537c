"""Carrying out a task's reference, and noting what its end state alone does not show."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import orjson
from attrs import frozen

from evalpact.contract.types import Gold, Task
from evalpact.resources import Json
from evalpact.rig import Case, Environment, Failure, Observation, Tool, ToolResult, World
from evalpact.rig.reference import reference_work
from evalpact.rig.tables import Deleted, HasTables, LogsDeletes
from evalpact_runner.graders.state_diff.forms import Pattern, leaves
from evalpact_runner.graders.state_diff.generated_ids import GeneratedIds, IdLocation, IdTracker
from evalpact_runner.graders.state_diff.timestamps import real_times


@frozen
class Baseline:
    states: bytes
    """The first state and the gold's, as JSON text, which is compact and easy to bound."""
    writes: int
    homes: dict[IdLocation, GeneratedIds]
    counters: frozenset[Pattern]
    deleted: dict[str, Deleted]
    real_times: frozenset[Any]


async def baseline_of(case: Case) -> Baseline:
    watched, start = _RecordingWorld(case.environment), time.time()
    reference = await reference_work(watched, case.task, case.gold)
    if reference is None:
        raise Failure("grader.unsound-task", "this environment cannot carry out gold.sql")
    if watched.id_tracker.has_tokens():
        again = _RecordingWorld(case.environment)
        await reference_work(again, case.task, case.gold)
        watched.id_tracker.mark_random(again.id_tracker)
    # orjson's own bytes hold on to a larger buffer.
    states = bytes(memoryview(orjson.dumps([watched.began, reference.observed.state])))
    writes = sum(call.wrote is not False for call in reference.calls)
    times = real_times(leaves(reference.observed.state), start, time.time())
    counters = frozenset(path for path, in_step in watched.id_tracker.counters.items() if in_step)
    return Baseline(
        states, writes, dict(watched.id_tracker.homes), counters, watched.deleted, times
    )


class _RecordingWorld:
    """An environment, and then its one world, which notes how the state began and went on."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._is_json = not isinstance(environment, HasTables)
        self._world: World
        self.began: Any = None
        self.id_tracker = IdTracker(None)
        self.deleted: dict[str, Deleted] = {}

    async def tools(self) -> tuple[Tool, ...]:
        return await self._environment.tools()

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[World]:
        async with self._environment.open(task) as self._world:
            self.began = (await self._world.observe()).state
            if self.began is None:
                raise Failure("grader.crashed", "the environment has no state to compare")
            self.id_tracker = IdTracker(self.began)
            if isinstance(self._world, LogsDeletes):
                self._world.log_deletes()
            yield self
            if isinstance(self._world, LogsDeletes):
                self.deleted = self._world.deleted()

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        result = await self._world.call(tool, arguments)
        if self._is_json and result.wrote is not False:
            self.id_tracker.note(arguments, (await self._world.observe()).state)
        return result

    async def apply(self, gold: Gold) -> bool:
        return await self._world.apply(gold)

    async def observe(self) -> Observation:
        return await self._world.observe()
