"""Comparing two JSON states, against the state that both began in."""

import difflib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from evalpact.rig import Failure
from evalpact_runner.graders.state_diff.differences import (
    Difference,
    closest,
    of_presence,
    of_value,
)
from evalpact_runner.graders.state_diff.forms import ABSENT, Rules, form, items, pattern


def check_paths(key: str, paths: Sequence[str], states: Sequence[Any]) -> None:
    """Refuse a path that is plainly a mistake. One for a field that this task lacks is none."""
    for path in paths:
        values = list(states)
        for depth, step in enumerate(pattern(path)):
            below = [(str(name), child) for value in values for name, child in items(value)]
            values = [child for name, child in below if step in ("*", name)]
            if below and not values:
                near = difflib.get_close_matches(step, {name for name, _ in below}, 1, 0.8)
                if near or depth == 0:
                    hint = f"did you mean {near[0]}?" if near else "a path starts at the top"
                    raise Failure(
                        "grader.crashed", f"{key} names {path}, which is not there: {hint}"
                    )
        kinds = {type(value) for value in values if value is not None}
        if key != "ignore" and kinds and list not in kinds:
            raise Failure("grader.crashed", f"{key} names {path}, which is not a list")


def differences(
    rules: Rules, path: str, began: Any, actual: Any, expected: Any
) -> Iterator[Difference]:
    ours, theirs = form(rules, actual), form(rules, expected)
    if ours == theirs:
        return
    if actual is ABSENT or expected is ABSENT:
        one, other = (None if value is ABSENT else value for value in (actual, expected))
        yield of_presence(path, one, other, present=expected is ABSENT, began=began is not ABSENT)
    elif isinstance(actual, dict) and isinstance(expected, dict):
        first = began if isinstance(began, dict) else {}
        for key in expected | actual:
            values = (side.get(key, ABSENT) for side in (first, actual, expected))
            yield from differences(rules.below(key), _joined(path, key), *values)
    elif isinstance(actual, list) and isinstance(expected, list):
        yield from _of_lists(
            rules, began if isinstance(began, list) else [], actual, expected, path
        )
    else:
        start = form(rules, began)
        yield of_value(
            path or "state", actual, expected, untouched=start == ours, kept=start == theirs
        )


def _of_lists(
    rules: Rules, began: list[Any], actual: list[Any], expected: list[Any], path: str
) -> Iterator[Difference]:
    if rules.is_bag:
        rows = _aligned(rules.below("*"), began, actual, expected)
    elif len(actual) == len(expected) == len(began) or rules.below("*") != rules.below(0):
        rows = [(n, n, n) for n in range(max(len(actual), len(expected)))]
    else:
        # Item by item, one that is missing would put every later one in the wrong.
        rows = _aligned(rules.below("*"), began, actual, expected)
    told = False
    for row in rows:
        values = [
            side[n] if n is not None and n < len(side) else ABSENT
            for side, n in zip((began, actual, expected), row, strict=True)
        ]
        index = row[2] if row[1] is None else row[1]
        below = rules.below("*" if rules.is_bag else index or 0)
        for difference in differences(below, f"{path}[{index}]", *values):
            told = True
            yield difference
    if not told:
        text = f"{path or 'state'} holds the right items in the wrong order"
        yield Difference("wrong", path or "state", text, actual, expected)


def _aligned(
    rules: Rules, began: list[Any], actual: list[Any], expected: list[Any]
) -> list[tuple[int | None, int | None, int | None]]:
    """The places of each item in the three lists."""
    partner = _partners(rules, actual, expected)
    ours, theirs = _partners(rules, actual, began), _partners(rules, expected, began)
    rows: list[tuple[int | None, int | None, int | None]] = []
    for n in range(len(actual)):
        other = partner.get(n)
        rows.append((ours.get(n) if other is None else theirs.get(other), n, other))
    paired = set(partner.values())
    return rows + [(theirs.get(n), None, n) for n in range(len(expected)) if n not in paired]


def _partners(rules: Rules, one: list[Any], other: list[Any]) -> dict[int, int]:
    """Pair equal items, and then records that agree in at least half of their fields."""
    places = defaultdict(list)
    for n in reversed(range(len(other))):
        places[form(rules, other[n])].append(n)
    pairs = {n: same.pop() for n, item in enumerate(one) if (same := places[form(rules, item)])}
    ours, theirs = (
        {
            n: Counter(form(rules, item)[1])
            for n, item in enumerate(side)
            if n not in done and isinstance(item, dict) and () not in rules.ignore
        }
        for side, done in ((one, set(pairs)), (other, set(pairs.values())))
    )
    near = closest(ours, theirs).items()
    return pairs | {a: b for a, b in near if 2 * (ours[a] & theirs[b]).total() >= len(theirs[b])}


def _joined(path: str, key: str) -> str:
    if key.isidentifier():
        return f"{path}.{key}" if path else key
    return f"{path}[{json.dumps(key, ensure_ascii=False)}]"
