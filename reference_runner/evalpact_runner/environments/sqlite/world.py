"""One trial's copy of the database."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import orjson
from attrs import frozen

from evalpact.contract.types import Gold
from evalpact.resources import Json
from evalpact.rig import Failure, Observation, ToolResult
from evalpact.rig.tables import Deleted
from evalpact_runner.environments.sqlite import statements
from evalpact_runner.environments.sqlite.changes import Differ
from evalpact_runner.environments.sqlite.connection import (
    MAX_VALUE_BYTES,
    Clock,
    Connection,
    connect,
)
from evalpact_runner.environments.sqlite.start import Start, ToolSql

T = TypeVar("T")

MAX_GROWTH_BYTES = 64 * 2**20
SMALL_IMAGE_BYTES = 2**17
INLINE_S = 0.002

_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)


@frozen
class Limits:
    call_timeout_s: float
    max_result_bytes: int


class _Interrupted(Exception):
    pass


class SqliteWorld:
    def __init__(
        self, start: Start, tools: Mapping[str, ToolSql], limits: Limits, clock: Clock | None
    ) -> None:
        self._start, self._tools, self._limits = start, tools, limits
        self._written: set[str] = set()
        self._attached = False
        self._turn = asyncio.Lock()
        self._clock = clock
        self._connection: Connection | None = None

    @property
    def _db(self) -> Connection:
        return self._connection or self.connect()

    def connect(self) -> Connection:
        """Make the copy. A world in which nothing is done needs none."""
        start = self._start
        db = self._connection = connect(start.image, self._clock, "trial")
        pages = (len(start.image) + MAX_GROWTH_BYTES) // start.page_size
        db.execute(f"PRAGMA max_page_count = {pages}")
        if start.logging_script:
            db.executescript(start.logging_script)
        db.set_authorizer(self._note_write)
        return db

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        return await self._transact(self._tools[tool].statements, arguments)

    async def apply(self, gold: Gold) -> bool:
        if gold.sql is None:
            return False
        sql = statements.split(gold.sql)
        try:
            for statement in sql:
                statements.check(self._db, (statement,), ())
        except sqlite3.Error as error:
            raise Failure("grader.unsound-task", f"gold.sql is not valid: {error}") from None
        if (result := await self._transact(sql, {})).is_error:
            raise Failure("grader.unsound-task", f"gold.sql failed: {result.text}")
        return True

    async def observe(self) -> Observation:
        async with self._turn:
            if not (self._connection and self._connection.total_changes):
                return Observation({})
            self._db.set_progress_handler(None, 0)
            if len(self._start.image) <= SMALL_IMAGE_BYTES and self._db.total_changes < 1000:
                return Observation(self._changes())
            return Observation(await self._in_thread(self._changes))

    def log_deletes(self) -> None:
        for differ in self._start.differs.values():
            differ.log_deletes(self._db)

    def deleted(self) -> dict[str, Deleted]:
        self._db.set_progress_handler(None, 0)
        found = {name: differ.deleted(self._db) for name, differ in self._touched().items()}
        return {name: each for name, each in found.items() if each}

    async def _transact(self, sql: tuple[str, ...], arguments: Json) -> ToolResult:
        """Try on the event loop, as most calls take microseconds. Begin a slow one again aside."""
        async with self._turn:
            draws, deadline = self._db.draws, time.perf_counter() + INLINE_S
            self._db.set_progress_handler(lambda: time.perf_counter() > deadline, 1000)
            try:
                return self._run(sql, arguments)
            except _Interrupted:
                self._db.draws = draws
            return await self._in_thread(lambda: self._run_timed(sql, arguments))

    def _run_timed(self, sql: tuple[str, ...], arguments: Json) -> ToolResult:
        # CPU time, so that a busy host fails no agent. Each look at it has to take the GIL.
        deadline = time.thread_time() + self._limits.call_timeout_s
        self._db.set_progress_handler(lambda: time.thread_time() > deadline, 200_000)
        try:
            return self._run(sql, arguments)
        except _Interrupted:
            detail = f"a query was still running after {self._limits.call_timeout_s:g} s"
            raise Failure("limit.time", detail) from None

    async def _in_thread(self, work: Callable[[], T]) -> T:
        running = asyncio.get_running_loop().run_in_executor(None, work)
        try:
            return await asyncio.shield(running)
        finally:
            # After a cancellation the thread must let go of the connection before it is closed.
            while not running.done():
                self._db.interrupt()
                await asyncio.wait([running], timeout=0.01)
            running.exception()

    def _run(self, sql: tuple[str, ...], arguments: Json) -> ToolResult:
        """Run the statements as one transaction. The last one that selects gives the result."""
        db, bindings = self._db, statements.Bindings(arguments)
        rows, changed, at_first = None, 0, db.total_changes
        try:
            db.execute("BEGIN")
            for statement in sql:
                before = db.total_changes
                cursor = db.execute(statement, bindings)
                if cursor.description:
                    rows = self._rows(cursor)
                if db.total_changes > before:
                    # Python's own rowcount misses a statement that starts with WITH.
                    changed += db.execute("SELECT changes()").fetchone()[0]
            db.execute("COMMIT")
        except (sqlite3.Error, OverflowError, UnicodeError) as error:
            _raise_for_limit(getattr(error, "sqlite_errorcode", None))
            return ToolResult(str(error), is_error=True, wrote=False)
        finally:
            if db.in_transaction:
                db.set_progress_handler(None, 0)
                db.rollback()
        return ToolResult(
            rows or f'{{"rows_changed":{changed}}}', wrote=db.total_changes > at_first
        )

    def _rows(self, cursor: sqlite3.Cursor) -> str:
        names: list[str] = []
        for name, *_ in cursor.description:
            # A join may give two columns one name, and an object would keep only the last.
            names.append(f"{name}:{len(names) + 1}" if name in names else name)
        parts, size = [], 0
        for row in cursor:
            parts.append(orjson.dumps(dict(zip(names, row, strict=True)), default=bytes.hex))
            size += len(parts[-1]) + 1
            if size > self._limits.max_result_bytes:
                cursor.close()
                detail = f"a query returned more than {self._limits.max_result_bytes:,} bytes"
                raise Failure("limit.output", detail)
        return f"[{b','.join(parts).decode()}]"

    def _note_write(self, action: int, table: str | None, *_: str | None) -> int:
        # SQLite reports what triggers and cascades may write as well.
        if action in _WRITES and table:
            self._written.add(table)
        return sqlite3.SQLITE_OK

    def _changes(self) -> Json:
        changes = {name: differ.change(self._db) for name, differ in self._touched().items()}
        return {name: change for name, change in changes.items() if change}

    def _touched(self) -> dict[str, Differ]:
        """The tables that may have been written, with the first state attached beside them."""
        if not self._attached:
            self._db.execute("ATTACH ':memory:' AS start")
            self._db.deserialize(self._start.image, name="start")
            self._attached = True
        names = sorted(self._written.intersection(self._start.differs))
        return {name: self._start.differs[name] for name in names}


def _raise_for_limit(code: int | None) -> None:
    match code:
        case sqlite3.SQLITE_INTERRUPT:
            raise _Interrupted
        case sqlite3.SQLITE_FULL:
            raise Failure("limit.disk", f"the database grew by {MAX_GROWTH_BYTES // 2**20} MiB")
        case sqlite3.SQLITE_TOOBIG:
            raise Failure("limit.output", f"a value grew past {MAX_VALUE_BYTES // 2**20} MiB")
