"""The state that trials start from: running a set-up script, and reading the schema it leaves."""

import re
import sqlite3
import time
from collections.abc import Mapping
from contextlib import closing

from attrs import field, frozen

from evalpact.rig.tables import Table
from evalpact_runner.environments.sqlite import statements
from evalpact_runner.environments.sqlite.changes import Differ
from evalpact_runner.environments.sqlite.connection import Clock, connect, quoted

SETUP_CPU_S = 60
MAX_IMAGE_BYTES = 2**29

_PRAGMAS_THAT_REACH_OUT = (
    "temp_store_directory",
    "data_store_directory",
    "hard_heap_limit",
    "soft_heap_limit",
    "max_page_count",
)


@frozen
class ToolSql:
    statements: tuple[str, ...]
    parameters: frozenset[str]


@frozen(eq=False)
class Start:
    image: bytes = field(repr=False)
    page_size: int
    tables: Mapping[str, Table]
    differs: Mapping[str, Differ]
    logging_script: str


class BrokenTool(sqlite3.Error):
    pass


def prepare(
    base: Start | None, script: str, tools: Mapping[str, ToolSql], clock: Clock | None
) -> Start:
    """Run `script` on top of `base`, and compile every tool. Raises sqlite3.Error."""
    with closing(connect(base.image if base else None, clock, "task" if base else "world")) as db:
        _run(db, script)
        image = db.serialize() if db.execute("PRAGMA page_count").fetchone()[0] else None
    # Opened again, so that nothing counts that a trial would not have, such as a TEMP table.
    with closing(connect(image, clock, "")) as db:
        updated = _compile(db, tools)
        writers = [sql for tool in tools.values() for sql in tool.statements]
        writers += [
            sql for (sql,) in db.execute("SELECT sql FROM sqlite_master WHERE type='trigger'")
        ]
        tables, differs = {}, {}
        for _, name, kind, _, no_rowid, _ in sorted(db.execute("PRAGMA main.table_list")):
            if kind in ("table", "virtual") and not name.startswith("sqlite_"):
                table = tables[name] = _table(db, name, no_rowid, writers, updated)
                (rows,) = db.execute(f"SELECT count(*) FROM main.{quoted(name)}").fetchone()
                differs[name] = Differ(
                    name,
                    table,
                    rows,
                    no_rowid=no_rowid,
                    virtual=kind != "table",
                    reuses=_reuses_keys(db, name),
                )
        if not (image and tables):
            raise sqlite3.Error("it creates no table")
        (page_size,) = db.execute("PRAGMA page_size").fetchone()
        logging = "".join(differ.logging_script() for differ in differs.values())
        return Start(image, page_size, tables, differs, logging)


def _run(db: sqlite3.Connection, script: str) -> None:
    def stay_inside(action: int, subject: str | None, *_: str | None) -> int:
        # VACUUM attaches a database with no name, which is no file of the user's.
        outside = (action == sqlite3.SQLITE_ATTACH and subject != "") or (
            action == sqlite3.SQLITE_PRAGMA and str(subject).lower() in _PRAGMAS_THAT_REACH_OUT
        )
        return sqlite3.SQLITE_DENY if outside else sqlite3.SQLITE_OK

    deadline = time.thread_time() + SETUP_CPU_S
    db.execute(f"PRAGMA max_page_count = {MAX_IMAGE_BYTES // 4096}")
    db.set_authorizer(stay_inside)
    db.set_progress_handler(lambda: time.thread_time() > deadline, 200_000)
    try:
        db.executescript(script)
    except ValueError as error:
        raise sqlite3.Error(error) from None
    except sqlite3.Error as error:
        reasons = {
            sqlite3.SQLITE_AUTH: "it reaches outside the database, as ATTACH does",
            sqlite3.SQLITE_INTERRUPT: f"it was still running after {SETUP_CPU_S} s",
            sqlite3.SQLITE_FULL: f"the database grew past {MAX_IMAGE_BYTES // 2**20} MiB",
        }
        raise sqlite3.Error(reasons.get(getattr(error, "sqlite_errorcode", 0), error)) from None
    if db.in_transaction:
        raise sqlite3.Error("it has a BEGIN with no COMMIT")


def _compile(db: sqlite3.Connection, tools: Mapping[str, ToolSql]) -> set[tuple[str, str]]:
    """Check each tool's SQL, and return the columns that tools can update."""
    updated = set()

    def note(action: int, table: str | None, column: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_UPDATE:
            updated.add((str(table), str(column)))
        return sqlite3.SQLITE_OK

    db.set_authorizer(note)
    for name, tool in tools.items():
        try:
            statements.check(db, tool.statements, tool.parameters)
        except sqlite3.Error as error:
            raise BrokenTool(f"the SQL of tool {name} is not valid: {error}") from None
    return updated


def _table(
    db: sqlite3.Connection,
    name: str,
    no_rowid: bool,
    writers: list[str],
    updated: set[tuple[str, str]],
) -> Table:
    about = db.execute("SELECT name, type, dflt_value, pk FROM pragma_table_info(?)", [name])
    columns = about.fetchall()
    keys = sorted((column for column in columns if column[3]), key=lambda column: column[3])
    references = _references(db, name)
    generated = False
    if len(keys) == 1:
        key, kind, default, _ = keys[0]
        generated = (
            (default is not None or (kind.upper() == "INTEGER" and not no_rowid))
            and key not in references
            and (name, key) not in updated
            and not any(statements.supplies_key(sql, name, key, columns[0][0]) for sql in writers)
        )
    names = tuple(column[0] for column in columns)
    hints = statements.sources(writers, name, names)
    return Table(names, tuple(key[0] for key in keys), references, generated, hints)


def _reuses_keys(db: sqlite3.Connection, name: str) -> bool:
    (sql,) = db.execute("SELECT sql FROM sqlite_master WHERE name = ?", [name]).fetchone()
    kinds = db.execute("SELECT upper(type) FROM pragma_table_info(?) WHERE pk", [name]).fetchall()
    return kinds == [("INTEGER",)] and not re.search(
        r"\bAUTOINCREMENT\b|WITHOUT\s+ROWID", sql, re.I
    )


def _references(db: sqlite3.Connection, name: str) -> dict[str, tuple[str, str]]:
    # A foreign key may spell its parent in another case, or leave the column to be the key.
    found = db.execute(
        """SELECT link."from", parent.name, target.name
        FROM pragma_foreign_key_list(?) link
        JOIN sqlite_master parent ON parent.name = link."table" COLLATE NOCASE
        JOIN pragma_table_info(parent.name) target
            ON coalesce(target.name = link."to" COLLATE NOCASE, target.pk = link.seq + 1)""",
        [name],
    )
    return {column: (parent, target) for column, parent, target in found}
