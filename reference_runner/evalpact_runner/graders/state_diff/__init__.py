"""The `state-diff` check: the agent's change to the state equals the gold's."""

import asyncio
from collections.abc import Mapping
from typing import Any

import orjson
from attrs import evolve, field, frozen

from evalpact.contract.types import CheckSettings, Contract
from evalpact.errors import InputError
from evalpact.rig import Case, Verdict
from evalpact.rig.tables import HasTables, Table
from evalpact_runner.graders.state_diff import documents, rows, table_state
from evalpact_runner.graders.state_diff.baseline import Baseline, baseline_of
from evalpact_runner.graders.state_diff.changes import spelled_out
from evalpact_runner.graders.state_diff.deciding import State, decided
from evalpact_runner.graders.state_diff.differences import verdict
from evalpact_runner.graders.state_diff.forms import Rules, form, leaves, mapped, pattern
from evalpact_runner.graders.state_diff.json_state import JsonState
from evalpact_runner.graders.state_diff.sums import rounding
from evalpact_runner.graders.state_diff.timestamps import stamping

KEPT_BYTES = 16 * 2**20
SMALL_BYTES = 2**14


@frozen
class Options:
    ignore: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    ordered: tuple[str, ...] = ()
    generated: tuple[str, ...] = ()
    links: Mapping[str, str] = field(factory=dict)
    exact: bool = False


class StateDiff:
    def __init__(self, options: Options) -> None:
        self._options = options
        paths = options.ignore, options.unordered, options.ordered
        ignore, unordered, ordered = (frozenset(map(pattern, each)) for each in paths)
        self._rules = Rules(ignore, unordered, ordered)
        self._baselines: dict[str, Baseline] = {}
        self._kept = 0
        self._schema: tuple[Mapping[str, Table], Mapping[str, Table]] | None = None

    async def grade(self, case: Case) -> Verdict | None:
        if not (case.gold.calls or case.gold.sql or case.gold.no_change):
            return None
        tables = await self._tables(case)
        baseline = await self._baseline(case, relational=tables is not None)
        if len(baseline.states) + len(orjson.dumps(case.work.observed.state)) <= SMALL_BYTES:
            return self._compare(case, baseline, tables)
        return await asyncio.to_thread(self._compare, case, baseline, tables)

    def _compare(
        self, case: Case, baseline: Baseline, tables: Mapping[str, Table] | None
    ) -> Verdict:
        began, expected = orjson.loads(baseline.states)
        actual, rules = case.work.observed.state, self._rules
        state: State
        if tables is not None:
            if actual == expected:
                return Verdict()
            expected, actual = (
                table_state.with_json_cells(expected),
                table_state.with_json_cells(actual),
            )
            old = [change["removed"] for change in actual.values()]
            _, expected, actual = _evened(case, baseline, old, expected, actual)
            state = table_state.TableState(tables, actual, expected, baseline.deleted)
            rules = evolve(rules, ignore=frozenset())
        else:
            if form(rules, actual) == form(rules, expected):
                return Verdict()
            if self._options.exact:
                began, actual, expected = spelled_out([began, actual, expected])
                return verdict(list(documents.differences(rules, "", began, actual, expected)))
            began, expected, actual = _evened(case, baseline, began, expected, actual)
            writes = sum(c.status == "ok" and c.wrote is not False for c in case.work.calls)
            state = JsonState(began, actual, expected, baseline, writes)
        return decided(state, rules, self._options.links)

    async def _tables(self, case: Case) -> Mapping[str, Table] | None:
        if not isinstance(case.environment, HasTables):
            return None
        tables = await case.environment.tables(case.task)
        if self._schema is None or self._schema[0] is not tables:
            seen = rows.compared_tables(tables, self._options.ignore, self._options.generated)
            table_state.check_columns(tables, (*self._options.unordered, *self._options.ordered))
            self._schema = tables, seen
        return self._schema[1]

    async def _baseline(self, case: Case, relational: bool) -> Baseline:
        if (known := self._baselines.get(case.task.id)) is not None:
            return known
        baseline = await baseline_of(case)
        if not relational:
            states = orjson.loads(baseline.states)
            for key in ("ignore", "unordered", "ordered"):
                documents.check_paths(key, getattr(self._options, key), states)
        if case.task.id not in self._baselines:
            self._baselines[case.task.id] = baseline
            self._kept += len(baseline.states)
        while self._kept > KEPT_BYTES and len(self._baselines) > 1:
            self._kept -= len(self._baselines.pop(next(iter(self._baselines))).states)
        return baseline


def _evened(case: Case, baseline: Baseline, *states: Any) -> list[Any]:
    """The states without rounding error and real times. The agent's is the last."""
    given = [call.arguments or {} for call in case.work.calls]
    if baseline.real_times:
        stamped = stamping(baseline.real_times, leaves(list(states[:-1])), given)
        states = tuple(mapped(state, stamped) for state in states)
    terms = leaves([*given, *(call.arguments for call in case.gold.calls)])
    rounded = rounding(leaves(list(states)), terms)
    return [mapped(state, rounded) for state in states]


def build(settings: CheckSettings, contract: Contract) -> StateDiff:
    options, kind = settings.options_as(Options), contract.environment.kind
    if both := sorted(set(options.ordered) & set(options.unordered)):
        raise InputError(f"{both[0]} is both ordered and unordered", "remove it from one of them")
    if options.generated and kind in ("python", "mcp"):
        raise InputError(
            "generated is for tables", "remove it: ids in JSON state are found unaided"
        )
    if options.exact and kind == "sqlite":
        raise InputError("exact is for JSON state, and not for tables", "remove it")
    if kind == "mcp" and "state" not in contract.environment.options:
        raise InputError(
            f"check {settings.name} has no state to compare",
            'give the server a tool that returns its state as JSON, and name it: state.tool = "…"',
        )
    return StateDiff(options)
