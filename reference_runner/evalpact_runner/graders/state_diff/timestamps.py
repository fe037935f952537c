"""Times that a tool read from the real clock, which no two runs share."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from typing import Any

NOW = "(the time of the call)"
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_EPOCH_S = (1.5e9, 4e9)


def real_times(values: Iterable[Any], start: float, end: float) -> frozenset[Any]:
    """The values that are a moment of the reference's run."""
    return frozenset(v for v in values if any(start - 1 <= at <= end for at in _moments(v)))


def stamping(
    real: Collection[Any], known: Iterable[Any], arguments: list[Any]
) -> Callable[[Any], Any]:
    """Replace the `real` times, and each other time that neither is `known` nor was passed in."""
    kept, given = set(known).difference(real), json.dumps(arguments)

    def stamped(value: Any) -> Any:
        is_own = value not in kept and _moments(value) and str(value)[:10] not in given
        return NOW if is_own or value in real else value

    return stamped


def _moments(value: Any) -> tuple[float, ...]:
    if type(value) in (int, float):
        return tuple(at for at in (value, value / 1000) if _EPOCH_S[0] < at < _EPOCH_S[1])
    if not (isinstance(value, str) and _MOMENT.match(value)):
        return ()
    try:
        moment = datetime.fromisoformat(value)
        # Without a zone it may be local time or UTC.
        return moment.timestamp(), moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return ()
