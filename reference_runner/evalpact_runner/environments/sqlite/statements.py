"""The SQL of a tool or a reference solution: splitting it, checking it and binding to it."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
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


def sources(writers: Sequence[str], table: str, columns: Sequence[str]) -> dict[str, list[str]]:
    """For each column, the parameters that fill it and the tables whose keys do."""
    spelt, found, inserted = {c.lower(): c for c in columns}, defaultdict(list), ""
    for words in map(_words, writers):
        for column, value in _assignments(words, table.lower(), list(spelt)):
            if column in spelt and value[:1] == [":"] and len(value) == 2:
                found[spelt[column]].append(value[1])
            elif column in spelt and value == ["last_insert_rowid", "(", ")"]:
                found[spelt[column]].append(f"{inserted}_id")
            elif column in spelt and "from" in value[:-1]:
                place = value.index("from")
                if {"id", "rowid"} & set(value[:place]) and "count" not in value[:place]:
                    found[spelt[column]].append(f"{value[place + 1]}_id")
        inserted = words[words.index("into") + 1] if "into" in words[:-1] else inserted
    return dict(found)


def _assignments(
    words: list[str], table: str, columns: list[str]
) -> Iterator[tuple[str, list[str]]]:
    for place, pair in enumerate(pairwise(words), 2):
        rest = words[place:]
        if pair == ("into", table) and "values" in rest:
            named = [part[0] for part in _parts(rest[1:])] if rest[0] == "(" else columns
            yield from zip(named, _parts(rest[rest.index("values") + 2 :]), strict=False)
        elif pair == ("update", table) and rest[:1] == ["set"]:
            yield from ((part[0], part[2:]) for part in _parts(rest[1:]) if part)


def _parts(words: list[str]) -> list[list[str]]:
    """The items of a list that is separated by commas, up to its end."""
    parts: list[list[str]] = [[]]
    depth = 0
    for word in words:
        if depth == 0 and word in (")", "where", "returning", ";"):
            break
        depth += (word == "(") - (word == ")")
        if depth == 0 and word == ",":
            parts.append([])
        else:
            parts[-1].append(word)
    return parts


def _words(sql: str) -> list[str]:
    """Tokens in lower case, without comments or the quotes around names."""
    tokens = (each for each in _TOKEN.findall(sql.lower()) if not each.startswith(("--", "/*")))
    return [each[1:-1].replace('""', '"') if each[0] in '"`[' else each for each in tokens]
