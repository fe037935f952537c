"""A private in-memory database, with a fixed clock and repeatable random numbers."""

import hashlib
import re
import sqlite3
import threading
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from typing import Any

from attrs import frozen

MAX_VALUE_BYTES = 16 * 2**20
_LONGEST_CALL = 10_000
_MOST_ARGUMENTS = 100

# Where each of SQLite's date functions takes its moment. Left out, that means now.
_MOMENT_AT = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}
_KEYWORDS = {"current_date": "date", "current_time": "time", "current_timestamp": "datetime"}
_CALL = re.compile(rf"\b({'|'.join(_MOMENT_AT)})\s*\(", re.IGNORECASE)
_MARK = re.compile(r"'[^']*'|[(),]")
_COLUMN = re.compile(r"\s*(?!new\.)[a-z_][\w.]*\s*", re.IGNORECASE)
_calendar_lock = threading.Lock()


@frozen
class Clock:
    moment: str
    calls: frozenset[tuple[str, int]] = frozenset((name, -1) for name in _MOMENT_AT)
    """The date functions that see it, each with its number of arguments, or -1 for any."""


def calls_that_may_ask_the_time(scripts: Iterable[str]) -> frozenset[tuple[str, int]]:
    """Those whose moment is no mere column. SQLite's own do the rest, many times faster."""
    found = set()
    for sql in scripts:
        for call in _CALL.finditer(sql):
            name, arguments = call[1].lower(), _arguments(sql, call.end())
            moment = "".join(arguments[_MOMENT_AT[name] :][:1])
            if not _COLUMN.fullmatch(moment):
                found.add((name, len(arguments)))
    return frozenset(found)


def _arguments(sql: str, start: int) -> list[str]:
    arguments, depth = [], 0
    for mark in _MARK.finditer(sql, start, start + _LONGEST_CALL):
        if depth == 0 and mark[0] in (",", ")"):
            arguments.append(sql[start : mark.start()])
            start = mark.end()
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if depth < 0:
            break
    return [each for each in arguments if each.strip()][:_MOST_ARGUMENTS]


class Connection(sqlite3.Connection):
    seed = ""
    draws = 0

    def random_bytes(self, size: int) -> bytes:
        if size > MAX_VALUE_BYTES:
            raise OverflowError
        self.draws += 1
        return hashlib.shake_128(f"{self.seed} {self.draws}".encode()).digest(max(size, 1))

    def random_integer(self) -> int:
        return int.from_bytes(self.random_bytes(8), signed=True)


def connect(image: bytes | None, clock: Clock | None, seed: str) -> Connection:
    """Open a copy of `image`. Each phase has its own `seed`, so that random keys do not collide."""
    db = Connection(":memory:", isolation_level=None, check_same_thread=False)
    db.seed = seed
    if image:
        db.deserialize(image)
        db.execute("PRAGMA foreign_keys = ON")
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    db.create_function("random", 0, db.random_integer)
    db.create_function("randomblob", 1, db.random_bytes)
    if clock:
        for name, count in clock.calls:
            db.create_function(name, count, partial(_at, clock.moment, name), deterministic=True)
        for keyword, name in _KEYWORDS.items():
            db.create_function(keyword, 0, partial(_at, clock.moment, name), deterministic=True)
    return db


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@lru_cache(maxsize=4096, typed=True)
def _at(clock: str, function: str, *arguments: Any) -> Any:
    """Call SQLite's own date function, with `clock` in place of now."""
    place = _MOMENT_AT[function]
    values = [*arguments, "now"] if len(arguments) == place else [*arguments]
    if str(values[place]).lower() == "now":
        values[place] = clock.upper()
    with _calendar_lock:
        return _calendar().execute(_select(function, len(values)), values).fetchall()[0][0]


@cache
def _select(function: str, count: int) -> str:
    return f"SELECT {function}({', '.join('?' * count)})"


@cache
def _calendar() -> sqlite3.Cursor:
    return sqlite3.connect(":memory:", check_same_thread=False).cursor()
