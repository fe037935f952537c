"""Comparing two changes to a database, with its undeclared links and its reused keys."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson
from attrs import evolve

from evalpact.contract.limits import too_deep
from evalpact.diagnostics import suggestion
from evalpact.resources import Json
from evalpact.rig import Failure
from evalpact.rig.tables import Deleted, Table
from evalpact_runner.graders.state_diff import links, rows
from evalpact_runner.graders.state_diff.differences import Difference
from evalpact_runner.graders.state_diff.forms import Pattern, Rules, items, lists_in, pattern


def with_json_cells(state: Json) -> Json:
    """The change, with each cell that holds a JSON list or object as that value."""
    return {
        name: {
            way: [{column: _parsed(cell) for column, cell in row.items()} for row in found]
            for way, found in change.items()
        }
        for name, change in state.items()
    }


def _parsed(cell: Any) -> Any:
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        try:
            value = orjson.loads(cell)
            return cell if too_deep(value) else value
        except ValueError:
            pass
    return cell


def check_columns(tables: Mapping[str, Table], paths: Sequence[str]) -> None:
    known = [f"{t}.{c}" for name in tables for t in (name, "*") for c in tables[name].columns]
    for path in paths:
        if ".".join(pattern(path)[:2]) not in known:
            detail = f"rows have no order, and {path} is no column: {suggestion(path, known)}"
            raise Failure("grader.crashed", detail)


class TableState:
    def __init__(
        self,
        tables: Mapping[str, Table],
        actual: Json,
        expected: Json,
        deleted: Mapping[str, Deleted],
    ) -> None:
        self._tables = tables
        self.collections = list(tables)
        self._changes = actual, expected
        self._reused = {
            name: set(each.reusable)
            for name, each in deleted.items()
            if each.reusable and name in tables and tables[name].generated
        }
        self._remade = [_remade(state, deleted) for state in self._changes if self._reused]

    def gold_changes(self, rules: Rules) -> bool:
        return any(rows.differences(self._tables, {}, self._changes[1], rules))

    def lists(self) -> Iterator[Pattern]:
        for state in self._changes:
            for name, change in state.items():
                for row in change["added"]:
                    for column, cell in row.items():
                        yield from (slot for slot, _ in lists_in(cell, (name, column)))

    def readings(self) -> dict[str, list[str | None]]:
        """What each column that no foreign key covers may point into, by `table.column`."""
        new: dict[str, set[str]] = defaultdict(set)
        values: dict[tuple[str, ...], list[tuple[str, str | None]]] = defaultdict(list)
        for state in self._remade or self._changes:
            for name in filter(self._tables.__contains__, state):
                table = self._tables[name]
                if table.generated:
                    keys = rows.new_keys(table, state[name], self._reused.get(name, ()))
                    new[name] |= set(map(str, keys))
                own = table.key if table.generated else ()
                free = [c for c in table.columns if c not in (*own, *table.references)]
                # What was there at first cannot point to a row that was not.
                stale = [] if self._reused else state[name]["removed"]
                old = {found for row in stale for found in _plain_values(row, (name,))}
                for row in state[name]["added"]:
                    for slot, value in set(_plain_values({c: row[c] for c in free}, (name,))) - old:
                        values[slot].append((str(value), str(row[own[0]]) if own else None))
        return {".".join(slot): self._readings(slot, values[slot], new) for slot in sorted(values)}

    def _readings(
        self, slot: tuple[str, ...], values: list[tuple[str, str | None]], new: dict[str, set[str]]
    ) -> list[str | None]:
        titles = {name: name for name in self._tables}
        name = next(step for step in reversed(slot) if step != "*")
        if slot[-1] == "*":
            name += "[]"
        # A key that is more than a number is itself wherever it stands.
        texts = {value for value, _ in values if not value.isdigit()}
        if found := [table for table, keys in new.items() if texts & keys]:
            return [found[0]]
        if not links.named(name, titles):
            keyed = [t for t in new if self._tables[t].key == (name,) and name.lower() != "id"]
            hints = self._tables[slot[0]].hints.get(slot[1], ()) if len(slot) == 2 else ()
            name = next(
                (n for n in (*(f"{t}_id" for t in keyed), *hints) if links.named(n, titles)), name
            )
        return links.readings(name, slot[0], values, titles, new)

    def differences(self, rules: Rules, targets: Mapping[str, str | None]) -> list[Difference]:
        tables = dict(self._tables)
        for path, parent in targets.items():
            name, _, column = path.partition(".")
            if parent and name in tables and tables[parent].key:
                link = {column: (parent, tables[parent].key[0])}
                tables[name] = evolve(tables[name], references={**tables[name].references, **link})
        found = list(rows.differences(tables, *self._changes, rules))
        if found and self._reused:
            actual, expected = self._remade
            again = list(rows.differences(tables, actual, expected, rules, self._reused))
            return again if len(again) < len(found) and (self._changes[0] or not again) else found
        return found


def _remade(state: Json, deleted: Mapping[str, Deleted]) -> Json:
    """A row that the gold deletes and that is still there may be a new one, made just like it."""
    state = dict(state)
    for name, each in deleted.items():
        change = state.get(name, {"removed": [], "added": []})
        gone = {repr(row) for row in change["removed"]}
        same = with_json_cells({name: {"rows": each.rows}})[name]["rows"]
        state[name] = {
            way: found + [row for row in same if repr(row) not in gone]
            for way, found in change.items()
        }
    return state


def _plain_values(value: Any, slot: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for step, child in items(value):
        inner = (*slot, step if isinstance(step, str) else "*")
        if type(child) in (int, str):
            yield inner, child
        else:
            yield from _plain_values(child, inner)
