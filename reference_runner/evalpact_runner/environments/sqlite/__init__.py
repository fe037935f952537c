"""The `sqlite` environment: a database with tools written as SQL, copied afresh for each trial."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing
from itertools import chain

from evalpact.contract.types import Contract, EnvironmentSettings, Task
from evalpact.errors import InputError
from evalpact.rig import Failure, Tool
from evalpact.rig.tables import Table
from evalpact_runner.environments.sqlite.connection import Clock, calls_that_may_ask_the_time
from evalpact_runner.environments.sqlite.start import BrokenTool, Start, ToolSql, prepare
from evalpact_runner.environments.sqlite.statements import split
from evalpact_runner.environments.sqlite.world import SMALL_IMAGE_BYTES, Limits, SqliteWorld

KEPT_STARTS = 8


class SqliteEnvironment:
    def __init__(self, settings: EnvironmentSettings, contract: Contract) -> None:
        self._name = settings.options["setup"]
        self._path = contract.root / self._name
        self._contract = contract
        self._clock = Clock(settings.clock) if settings.clock else None
        self._limits = settings.options_as(Limits)
        self._tools: list[Tool] = []
        self._sql: dict[str, ToolSql] = {}
        for tool in settings.options["tools"]:
            name, parameters = tool["name"], tool["parameters"]
            if name in self._sql:
                raise InputError(f"two tools are named {name}", "rename one in environment.tools")
            self._tools.append(Tool(name, tool["description"], parameters))
            self._sql[name] = ToolSql(
                split(tool["sql"]), frozenset(parameters.get("properties", ()))
            )
        self._base: Start | None = None
        self._starts: dict[str, Start] = {}
        self._preparing = asyncio.Lock()

    async def tools(self) -> tuple[Tool, ...]:
        await self._start(None)
        return tuple(self._tools)

    async def tables(self, task: Task) -> Mapping[str, Table]:
        return (await self._start(task.setup)).tables

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[SqliteWorld]:
        start = await self._start(task.setup)
        world = SqliteWorld(start, self._sql, self._limits, self._clock)
        if len(start.image) > SMALL_IMAGE_BYTES:
            await asyncio.to_thread(world.connect)
        with closing(world):
            yield world

    async def _start(self, setup: object) -> Start:
        if self._base is None:
            async with self._preparing:
                self._base = self._base or await asyncio.to_thread(self._prepare_base)
        if setup is None:
            return self._base
        if not isinstance(setup, str):
            raise Failure("environment.setup-failed", "the task's setup must be a string of SQL")
        if setup in self._starts:
            return self._starts[setup]
        try:
            start = await asyncio.to_thread(prepare, self._base, setup, self._sql, self._clock)
        except sqlite3.Error as error:
            raise Failure("environment.setup-failed", f"the task's setup failed: {error}") from None
        self._starts[setup] = start
        if len(self._starts) > KEPT_STARTS:
            del self._starts[next(iter(self._starts))]
        return start

    def _prepare_base(self) -> Start:
        if sqlite3.sqlite_version_info < (3, 37):
            message = f"this Python has SQLite {sqlite3.sqlite_version}, and 3.37 is needed"
            raise InputError(message, "use a newer build of Python")
        try:
            script = self._path.read_text(encoding="utf-8-sig")
            if self._clock and "clock" not in self._contract.resolved["environment"]:
                self._clock = Clock(self._clock.moment, self._timed_calls(script))
            return prepare(None, script, self._sql, self._clock)
        except BrokenTool as error:
            raise InputError(str(error), "correct it in environment.tools") from None
        except (sqlite3.Error, UnicodeError) as error:
            raise InputError(
                f"{self._name} does not build a database: {error}",
                "environment.setup must be a SQL script in UTF-8, as `sqlite3 FILE .dump` writes",
            ) from None

    def _timed_calls(self, script: str) -> frozenset[tuple[str, int]]:
        scripts = chain(
            [script],
            (sql for tool in self._sql.values() for sql in tool.statements),
            (task.setup for task in self._contract.tasks if isinstance(task.setup, str)),
            (gold.sql for gold in self._contract.gold.values() if gold.sql),
        )
        return calls_that_may_ask_the_time(scripts)


def build(settings: EnvironmentSettings, contract: Contract) -> SqliteEnvironment:
    return SqliteEnvironment(settings, contract)
