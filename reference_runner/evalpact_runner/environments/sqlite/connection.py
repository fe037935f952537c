"""A private in-memory database, with a fixed clock and repeatable random numbers."""

import hashlib
import sqlite3
import threading
from contextlib import closing
from functools import cache, lru_cache, partial
from typing import Any

MAX_VALUE_BYTES = 16 * 2**20

# Where each of SQLite's date functions takes its moment. Left out, that means now.
_MOMENT_AT = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}
_KEYWORDS = {"current_date": "date", "current_time": "time", "current_timestamp": "datetime"}
_calendar_lock = threading.Lock()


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


def connect(image: bytes | None, clock: str | None, seed: str) -> Connection:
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
        for name in _MOMENT_AT:
            db.create_function(name, -1, partial(_at, clock, name), deterministic=True)
        for keyword, name in _KEYWORDS.items():
            db.create_function(keyword, 0, partial(_at, clock, name), deterministic=True)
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
    sql = f"SELECT {function}({', '.join('?' * len(values))})"
    with _calendar_lock, closing(_calendar().execute(sql, values)) as cursor:
        return cursor.fetchone()[0]


@cache
def _calendar() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", check_same_thread=False)
