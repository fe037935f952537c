"""The SQL of a tool or a reference solution: splitting it, checking it and binding to it."""

import json
import re
import sqlite3
from collections.abc import Collection
from typing import Any

_TOKEN = re.compile(
    r"""'[^']*'|(?:"[^"]*")+|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)|[\w$]+|\S""", re.DOTALL
)
_ROW_VERBS = ("select", "insert", "update", "delete", "replace", "with", "values")


class Bindings(dict[str, Any]):
    """Arguments as SQL values. An omitted one is NULL, and a list or an object is JSON text."""

    def __getitem__(self, name: str) -> Any:
        value = self.setdefault(name, None)
        return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def split(sql: str) -> tuple[str, ...]:
    statements, start = [], 0
    for token in _TOKEN.finditer(sql):
        if token[0] == ";":
            statements.append(sql[start : token.start()])
            start = token.end()
    return tuple(each for each in (*statements, sql[start:]) if _words(each))


def check(db: sqlite3.Connection, statements: tuple[str, ...], names: Collection[str]) -> None:
    """Compile statements without running them. Raise sqlite3.Error for the first mistake."""
    if not statements:
        raise sqlite3.Error("it holds no statement")
    for statement in statements:
        if (verb := _words(statement)[0]) not in _ROW_VERBS:
            raise sqlite3.Error(f"it may only read and write rows, and {verb.upper()} does not")
        used = Bindings()
        db.execute(f"EXPLAIN {statement}", used).close()
        if unknown := [name for name in used if name not in names]:
            raise sqlite3.Error(f":{unknown[0]} is not among its parameters")


def supplies_key(sql: str, table: str, key: str, first_column: str) -> bool:
    """Whether `sql` inserts into `table` with a key of its own, in place of the database's."""
    words = _words(sql)
    for place, word in enumerate(words):
        rest = words[place + 1 :] if word == "into" else []
        rest = rest[2:] if rest[1:2] == ["."] else rest
        if rest[:1] != [table.lower()]:
            continue
        rest = rest[3:] if rest[1:2] == ["as"] else rest[1:]
        if rest[:1] == ["("]:
            if key.lower() in rest[: rest.index(")")]:
                return True
        elif rest[:1] != ["default"] and (key != first_column or "null" not in rest[1:3]):
            return True
    return False


def _words(sql: str) -> list[str]:
    """Tokens in lower case, without comments or the quotes around names."""
    tokens = (each for each in _TOKEN.findall(sql.lower()) if not each.startswith(("--", "/*")))
    return [each[1:-1].replace('""', '"') if each[0] in '"`[' else each for each in tokens]
