"""The `state-diff` check: the agent's change to the state equals the gold's."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import orjson
from attrs import frozen

from evalpact.contract.types import CheckSettings, Contract, Task
from evalpact.errors import InputError
from evalpact.rig import Case, Environment, Failure, Tool, Verdict, World
from evalpact.rig.reference import reference_work
from evalpact.rig.tables import Relational, Table
from evalpact_runner.graders.state_diff import documents, rows
from evalpact_runner.graders.state_diff.differences import verdict

KEPT_BYTES = 16 * 2**20
SMALL_BYTES = 2**14


@frozen
class Options:
    ignore: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    generated: tuple[str, ...] = ()


class StateDiff:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._rules = documents.Rules(
            frozenset(map(documents.pattern, options.ignore)),
            frozenset(map(documents.pattern, options.unordered)),
        )
        self._baselines: dict[str, bytes] = {}
        self._kept = 0
        self._schema: tuple[Mapping[str, Table], Mapping[str, Table]] | None = None

    async def grade(self, case: Case) -> Verdict | None:
        if not (case.gold.calls or case.gold.sql or case.gold.no_change):
            return None
        tables = await self._tables(case)
        baseline = await self._baseline(case, relational=tables is not None)
        actual = case.work.observed.state

        def compare() -> Verdict:
            began, expected = orjson.loads(baseline)
            if tables is None:
                return verdict(documents.differences(self._rules, "", began, actual, expected))
            return verdict(() if actual == expected else rows.differences(tables, actual, expected))

        small = len(baseline) + len(orjson.dumps(actual)) <= SMALL_BYTES
        return compare() if small else await asyncio.to_thread(compare)

    async def _tables(self, case: Case) -> Mapping[str, Table] | None:
        if not isinstance(case.environment, Relational):
            return None
        tables = await case.environment.tables(case.task)
        if self._schema is None or self._schema[0] is not tables:
            seen = rows.compared_tables(tables, self._options.ignore, self._options.generated)
            self._schema = tables, seen
        return self._schema[1]

    async def _baseline(self, case: Case, relational: bool) -> bytes:
        """The first state and the gold's, as JSON text, which is compact and easy to bound."""
        if (known := self._baselines.get(case.task.id)) is not None:
            return known
        environment = _Watched(case.environment)
        reference = await reference_work(environment, case.task, case.gold)
        if reference is None:
            raise Failure("grader.unsound-task", "this environment cannot carry out gold.sql")
        began, expected = environment.began, reference.observed.state
        if not relational:
            documents.check_paths("ignore", self._options.ignore, (began, expected))
            documents.check_paths("unordered", self._options.unordered, (began, expected))
        baseline = orjson.dumps([began, expected])
        if case.task.id not in self._baselines:
            # orjson's own bytes hold on to a larger buffer.
            self._baselines[case.task.id] = bytes(memoryview(baseline))
            self._kept += len(baseline)
        while self._kept > KEPT_BYTES and len(self._baselines) > 1:
            self._kept -= len(self._baselines.pop(next(iter(self._baselines))))
        return baseline


class _Watched:
    """An environment that notes how its world began, which saves starting a server twice."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.began: Any = None

    async def tools(self) -> tuple[Tool, ...]:
        return await self._environment.tools()

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[World]:
        async with self._environment.open(task) as world:
            self.began = (await world.observe()).state
            if self.began is None:
                raise Failure("grader.crashed", "the environment has no state to compare")
            yield world


def build(settings: CheckSettings, contract: Contract) -> StateDiff:
    options, kind = settings.options_as(Options), contract.environment.kind
    if options.unordered and kind == "sqlite":
        raise InputError("unordered is for JSON state", "remove it: rows have no order")
    if options.generated and kind in ("python", "mcp"):
        raise InputError("generated is for tables", "put the ids of JSON state under ignore")
    if kind == "mcp" and "state" not in contract.environment.options:
        raise InputError(
            f"check {settings.name} has no state to compare",
            'give the server a tool that returns its state as JSON, and name it: state.tool = "…"',
        )
    return StateDiff(options)
