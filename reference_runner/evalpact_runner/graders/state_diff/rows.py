"""Comparing two changes to a database, row by row."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from attrs import evolve, field, frozen

from evalpact.resources import Json
from evalpact.rig import Failure
from evalpact.rig.tables import Table
from evalpact_runner.graders.state_diff.differences import Difference, of_presence, of_value, shown
from evalpact_runner.graders.state_diff.forms import NewId, Rules, form, mapped
from evalpact_runner.graders.state_diff.renaming import renaming

Row = dict[str, Any]
Place = tuple[str, tuple[Any, ...]]
"""A table and a key."""
Changes = dict[Place, tuple[Row | None, Row | None]]
"""Each changed row, before and after."""


_NO_RULES = Rules()


@frozen
class Cell:
    """A cell that holds a JSON list or object, or a blob, which is an object in JSON."""

    form: Any
    value: Any = field(eq=False)
    rules: Rules = field(eq=False)

    @classmethod
    def of(cls, value: Any, rules: Rules) -> Any:
        return cls(form(rules, value), value, rules) if isinstance(value, dict | list) else value


def compared_tables(
    tables: Mapping[str, Table], ignore: Sequence[str], generated: Sequence[str]
) -> dict[str, Table]:
    """The tables as the check sees them: without ignored columns, and parents first."""
    ignored, declared = _columns(tables, ignore, "ignore"), _columns(tables, generated, "generated")
    for name, column in sorted(declared):
        if tables[name].key != (column,):
            detail = f"generated names {name}.{column}, which is not its table's whole primary key"
            raise Failure("grader.crashed", detail)
    seen: dict[str, Table] = {}

    def add(name: str, below: tuple[str, ...]) -> None:
        table = tables[name]
        for parent, _ in table.references.values():
            if parent in tables and parent not in seen and parent not in (name, *below):
                add(parent, (name, *below))
        columns = tuple(column for column in table.columns if (name, column) not in ignored)
        made = table.generated or any((name, key) in declared for key in table.key)
        if columns and made:
            # Its value is never compared, and ignoring it must not lose the links to it.
            seen[name] = evolve(
                table, columns=(*{*table.key} - {*columns}, *columns), generated=True
            )
        else:
            key = table.key if set(table.key) <= set(columns) else ()
            seen[name] = evolve(table, columns=columns, key=key, generated=False)

    for name in tables:
        if name not in seen:
            add(name, ())
    return {name: table for name, table in seen.items() if table.columns}


def differences(
    tables: Mapping[str, Table],
    actual: Json,
    expected: Json,
    rules: Rules = _NO_RULES,
    reused: Mapping[str, Collection[Any]] | None = None,
) -> Iterator[Difference]:
    """`reused` holds the keys of deleted rows that a new row may have been given."""
    ours = _changes(tables, actual, "actual", rules, reused or {})
    theirs = _changes(tables, expected, "expected", rules, reused or {})
    facts = (
        (name, *(v.form if isinstance(v, Cell) else v for v in (*key, *after.values())))
        for changes in (ours, theirs)
        for (name, key), (_, after) in changes.items()
        if after
    )
    # The gold's ids take the agent's names, so that the diff speaks of rows in the transcript.
    names = renaming(facts, "expected", list(tables))

    def renamed(value: Any) -> Any:
        if isinstance(value, Cell):
            return Cell.of(mapped(value.value, renamed), value.rules)
        return names.get(value, value)

    theirs = {
        (name, tuple(map(renamed, key))): (
            before,
            after and {column: renamed(value) for column, value in after.items()},
        )
        for (name, key), (before, after) in theirs.items()
    }
    for place in theirs | ours:
        before = (ours.get(place) or theirs[place])[0]
        one, other = (side[place][1] if place in side else before for side in (ours, theirs))
        if one != other:
            yield from _of_row(_path(place), before, one, other)


def _columns(tables: Mapping[str, Table], entries: Sequence[str], key: str) -> set[tuple[str, str]]:
    spellings: dict[str, set[tuple[str, str]]] = {}
    for name, table in tables.items():
        for column in table.columns:
            for spelling in (f"{name}.{column}", f"{name}.*", f"*.{column}"):
                spellings.setdefault(spelling.lower(), set()).add((name, column))
    for entry in entries:
        if entry.lower() not in spellings:
            near = difflib.get_close_matches(entry.lower(), spellings, 1)
            hint = f"did you mean {near[0]}?" if near else "write table.column"
            raise Failure("grader.crashed", f"{key} names {entry}, which is no column: {hint}")
    return {column for entry in entries for column in spellings[entry.lower()]}


def _changes(
    tables: Mapping[str, Table],
    state: Json,
    side: str,
    rules: Rules,
    reused: Mapping[str, Collection[Any]],
) -> Changes:
    names = [name for name in state if name in tables]
    new = {
        (name, tables[name].key[0]): new_keys(tables[name], state[name], reused.get(name, ()))
        for name in names
        if tables[name].generated
    }

    def marked(name: str, path: str, value: Any) -> Any:
        origin = _origin(tables, name, path)
        if isinstance(value, list):
            return [marked(name, f"{path}.*", item) for item in value]
        if origin in new and not isinstance(value, bool):
            # A column of text holds the key 3 as "3".
            for key in (_key(value), int(value) if _is_digits(value) else None):
                if key in new[origin]:
                    return NewId(side, origin[0], key)
        if isinstance(value, dict):
            return {key: marked(name, f"{path}.{key}", item) for key, item in value.items()}
        return value

    changes: Changes = {}
    for name in names:
        columns = {column: rules.below(name).below(column) for column in tables[name].columns}
        removed = [
            {c: Cell.of(row[c], columns[c]) for c in columns} for row in state[name]["removed"]
        ]
        added = [
            {c: Cell.of(marked(name, c, row[c]), columns[c]) for c in columns}
            for row in state[name]["added"]
        ]
        changes |= _paired(name, tables[name], removed, added, side)
    return changes


def new_keys(table: Table, change: Json, reused: Collection[Any]) -> set[Any]:
    added, removed = (
        {_key(row[table.key[0]]) for row in change[way]} for way in ("added", "removed")
    )
    return added - removed.difference(reused) - {None}


def _key(value: Any) -> Any:
    return Cell.of(value, _NO_RULES)


def _is_digits(value: Any) -> bool:
    return isinstance(value, str) and value.isdecimal() and len(value) < 20


def _origin(tables: Mapping[str, Table], name: str, column: str) -> tuple[str, str]:
    """Follow foreign keys to the column that a value comes from."""
    path = [(name, column)]
    while name in tables and (link := tables[name].references.get(column)) and link not in path:
        name, column = link
        path.append(link)
    return name, column


def _paired(name: str, table: Table, removed: list[Row], added: list[Row], side: str) -> Changes:
    """Pair old and new rows by key. Rows without one are a bag, in which only counts matter."""
    balance = Counter(tuple(row.values()) for row in added)
    balance.subtract(tuple(row.values()) for row in removed)
    changes: Changes = {}
    for values, count in balance.items():
        row = dict(zip(table.columns, values, strict=True))
        key = tuple(row[column] for column in table.key)
        if key and None not in key:
            before, after = changes.get((name, key), (None, None))
            if count:
                changes[name, key] = (before, row) if count > 0 else (row, after)
            continue
        for copy in range(-count):
            changes[name, (None, values, copy)] = (row, None)
        for _ in range(count):
            changes[name, (None, NewId(side, name, ("row", len(changes))))] = (None, row)
    return changes


def _path(place: Place) -> str:
    name, key = place
    if key[0] is None:
        return f"{name}[]"
    parts = (
        "new" if isinstance(part, NewId) and part.side == "expected" else shown(_plain(part))
        for part in key
    )
    return f"{name}[{', '.join(parts)}]"


def _of_row(
    path: str, before: Row | None, actual: Row | None, expected: Row | None
) -> Iterator[Difference]:
    if actual is None or expected is None:
        one, other = (row and {c: _plain(v) for c, v in row.items()} for row in (actual, expected))
        found = of_presence(path, one, other, present=bool(actual), began=bool(before))
        if before and (actual or expected) != before:
            did, should = ("changed", "removed") if actual else ("removed", "changed")
            found = evolve(found, kind="wrong", text=f"{path} was {did}, expected to be {should}")
        elif before and actual is None:
            found = evolve(found, text=f"{found.text}: {shown(other)}")
        yield found
        return
    for column, value in actual.items():
        if value != (wanted := expected[column]):
            lacking = isinstance(wanted, NewId) and wanted.side == "expected"
            yield of_value(
                f"{path}.{column}",
                _plain(value),
                f"the id of a new row of {wanted.table}" if lacking else _plain(wanted),
                untouched=before is not None and before[column] == value,
                kept=before is not None and before[column] == wanted,
            )


def _plain(value: Any) -> Any:
    value = value.value if isinstance(value, NewId) else value
    return mapped(value.value, _plain) if isinstance(value, Cell) else value
