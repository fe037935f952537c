"""States that hold only what has changed, each value as `{"$was": OLD, "$now": NEW}`."""

from collections.abc import Sequence
from typing import Any

from evalpact_runner.graders.state_diff.forms import ABSENT


def spelled_out(states: Sequence[Any]) -> Sequence[Any]:
    """The states with the present value of all that any of them changed. Null is no value."""
    if not all(isinstance(state, dict) for state in states):
        return states
    copies = [dict(state) for state in states]
    for key in dict.fromkeys(key for state in states for key in state):
        values = _values([state.get(key, ABSENT) for state in states])
        for copy, value in zip(copies, values, strict=True):
            if value is ABSENT:
                copy.pop(key, None)
            else:
                copy[key] = value
    return copies


def _values(values: Sequence[Any]) -> Sequence[Any]:
    change = next(filter(_is_change, values), None)
    if change is None:
        return spelled_out(values)
    now = (value["$now"] if _is_change(value) else value for value in values)
    filled = (change["$was"] if value is ABSENT else value for value in now)
    return [ABSENT if value is None else value for value in filled]


def _is_change(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"$was", "$now"}
