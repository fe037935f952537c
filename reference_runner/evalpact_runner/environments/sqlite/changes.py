"""Finding the rows in which a trial's table departs from the copy attached as `start`."""

import hashlib
import math
import sqlite3
from typing import Any

from evalpact.resources import Json
from evalpact.rig.tables import Deleted, Table
from evalpact_runner.environments.sqlite.connection import quoted

SCANNED_ROWS = 2000
"""A table with more has triggers that log the rows touched, so that only those are compared."""


class Differ:
    def __init__(
        self, name: str, table: Table, rows: int, *, no_rowid: bool, virtual: bool, reuses: bool
    ) -> None:
        taken = {column.lower() for column in table.columns}
        rowid = [alias for alias in ("rowid", "_rowid_", "oid") if alias not in taken][:1]
        self._identity = [quoted(key) for key in table.key] if no_rowid else rowid
        self._name, self._columns, self._rows = quoted(name), table.columns, rows
        self._log = None
        self._key = table.key[0] if reuses else None
        self._deletes = (
            f"evalpact_d{name.encode().hex()}" if self._identity and not virtual else None
        )
        if rows > SCANNED_ROWS and self._identity and not virtual:
            self._log = f"evalpact_{name.encode().hex()}"

    def logging_script(self) -> str:
        if self._log is None:
            return ""
        slots = ", ".join(f"k{n}" for n in range(len(self._identity)))
        old, new = (f"({self._keys(row)})" for row in ("OLD", "NEW"))
        return f"CREATE TEMP TABLE {self._log} ({slots});" + "".join(
            f"CREATE TEMP TRIGGER {self._log}_{verb} AFTER {verb} ON main.{self._name} "
            f"BEGIN INSERT INTO {self._log} VALUES {keys}; END;"
            for verb, keys in (("INSERT", new), ("UPDATE", f"{old}, {new}"), ("DELETE", old))
        )

    def log_deletes(self, db: sqlite3.Connection) -> None:
        if log := self._deletes:
            slots = ", ".join(f"k{n}" for n in range(len(self._identity)))
            db.executescript(
                f"CREATE TEMP TABLE {log} ({slots}); CREATE TEMP TRIGGER {log}_log AFTER DELETE ON "
                f"main.{self._name} BEGIN INSERT INTO {log} VALUES ({self._keys('OLD')}); END;"
            )

    def deleted(self, db: sqlite3.Connection) -> Deleted | None:
        if not self._deletes:
            return None
        source, gone = f"FROM start.{self._name} a", f"({self._keys('a')}) IN temp.{self._deletes}"
        found = db.execute(f"SELECT {', '.join(map(quoted, self._columns))} {source} WHERE {gone}")
        rows = [dict(zip(self._columns, map(_as_json, row), strict=True)) for row in found]
        if not (rows and self._key):
            return Deleted(rows, ()) if rows else None
        # A new row gets the key after the highest that is left.
        (left,) = db.execute(
            f"SELECT max({quoted(self._key)}) {source} WHERE NOT {gone}"
        ).fetchone()
        return Deleted(rows, [r[self._key] for r in rows if left is None or r[self._key] > left])

    def change(self, db: sqlite3.Connection) -> Json | None:
        removed = self._only(db, "start", "main", self._log)
        added = self._only(db, "main", "start", self._log)
        if self._log:
            # REPLACE deletes a row that is in its way and fires no trigger. The count shows it.
            (rows,) = db.execute(f"SELECT count(*) FROM main.{self._name}").fetchone()
            if rows != self._rows - len(removed) + len(added):
                removed = self._only(db, "start", "main", None)
        return {"removed": removed, "added": added} if removed or added else None

    def _only(self, db: sqlite3.Connection, one: str, other: str, log: str | None) -> list[Json]:
        ours = ", ".join(f"a.{quoted(column)}" for column in self._columns)
        theirs = ", ".join(f"b.{quoted(column)} COLLATE BINARY" for column in self._columns)
        same = [f"a.{key} = b.{key}" for key in self._identity] + [f"({ours}) IS ({theirs})"]
        touched = f"({self._keys('a')}) IN temp.{log} AND" if log else ""
        rows = db.execute(
            f"SELECT {ours} FROM {one}.{self._name} a WHERE {touched} NOT EXISTS "
            f"(SELECT 1 FROM {other}.{self._name} b WHERE {' AND '.join(same)})"
        )
        return [dict(zip(self._columns, map(_as_json, row), strict=True)) for row in rows]

    def _keys(self, row: str) -> str:
        return ", ".join(f"{row}.{key}" for key in self._identity)


def _as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        if len(value) > 32:
            return {"blob_sha256": hashlib.sha256(value).hexdigest()}
        return {"blob": value.hex()}
    if isinstance(value, float) and math.isinf(value):
        return {"real": str(value)}
    return value
