"""The verdict on a state, which is given only if it holds however open points are settled."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Protocol

from attrs import evolve

from evalpact.diagnostics import suggestion
from evalpact.rig import Failure, Verdict
from evalpact_runner.graders.state_diff.differences import CAUSES, Difference, verdict
from evalpact_runner.graders.state_diff.forms import Pattern, Rules, reaches

MAX_READINGS = 32
MAX_LISTS = 16
Targets = Mapping[str, str | None]
"""The collection that each field points into, by its path. None marks a plain value."""


class State(Protocol):
    """An agent's end state beside the gold's."""

    @property
    def collections(self) -> list[str]: ...

    def readings(self) -> dict[str, list[str | None]]: ...

    def differences(self, rules: Rules, targets: Targets) -> list[Difference]: ...

    def lists(self) -> Iterator[Pattern]: ...

    def gold_changes(self, rules: Rules) -> bool: ...


def decided(state: State, rules: Rules, declared: Mapping[str, str]) -> Verdict:
    readings = state.readings()
    for path in readings.keys() & declared.keys():
        if declared[path] not in ("", *state.collections):
            hint = suggestion(declared[path], state.collections)
            raise Failure(
                "grader.crashed", f"links names {declared[path]}, which holds no ids: {hint}"
            )
        readings[path] = [declared[path] or None]
    ways = _ways(readings)
    first = _by_order(state, rules, ways[0])
    for targets in ways[1:]:
        if _by_order(state, rules, targets).cause in _alike(first):
            continue
        path = next(path for path in targets if targets[path] != ways[0][path])
        parent = targets[path] or ways[0][path]
        raise Failure(
            "grader.link-undecided",
            f"the verdict depends on whether {path} holds ids of {parent}: add links = "
            f"{{ {json.dumps(path)} = {json.dumps(parent)} }} to the check, "
            'with "" for a plain value, and regrade',
        )
    return first


def _ways(readings: Mapping[str, list[str | None]]) -> list[Targets]:
    """The likeliest way to read the fields, each that differs in one field, and then others."""
    every = (dict(zip(readings, way, strict=True)) for way in product(*readings.values()))
    first = next(every)
    near = [first | {path: other} for path, each in readings.items() for other in each[1:]]
    return [first, *near, *(way for way in islice(every, MAX_READINGS) if way not in near)]


def _alike(first: Verdict) -> Sequence[str | None]:
    return list(CAUSES.values()) if first.cause in CAUSES.values() else [first.cause]


def _by_order(state: State, rules: Rules, targets: Targets) -> Verdict:
    if not (strict := state.differences(rules, targets)):
        return Verdict()
    loose = evolve(rules, loose=True)
    if not (lists := list(dict.fromkeys(state.lists()))):
        return verdict(strict)
    if found := state.differences(loose, targets):
        return verdict(found)
    if state.gold_changes(rules) and not state.gold_changes(loose):
        return verdict(strict)  # Then order is what the task is about.
    lists = [path for path in lists if not reaches(rules.unordered, path)]
    named = [
        path
        for path in lists[:MAX_LISTS]
        if state.differences(evolve(loose, ordered=rules.ordered | {path}), targets)
    ]
    paths = [".".join(path) or "." for path in named or lists]
    listed = json.dumps(paths, ensure_ascii=False)
    return Verdict(
        "grader.order-undecided",
        f"only the order of {' and '.join(paths)} differs from the gold's: "
        f"add unordered = {listed} or ordered = {listed} to the check, and regrade",
    )
