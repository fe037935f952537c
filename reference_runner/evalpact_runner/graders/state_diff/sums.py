"""Telling the error that floating-point sums gather from a real difference."""

from collections.abc import Callable, Iterable
from typing import Any

RELATIVE = 1e-13
"""A few hundred roundings of a double."""
MOST = 0.004
"""Under half a cent, however large the amount."""
MOST_CANCELLED = 1e-6
LONG_DIGITS = 13
"""A number with fewer digits was written so by someone, and holds no error."""


def rounding(values: Iterable[Any], terms: Iterable[Any]) -> Callable[[Any], Any]:
    """Give numbers that differ only by such error one value, the shortest among them.

    `terms` may have gone into the sums: 0.1 + 0.2 - 0.3 is as far off as its terms are large.
    """
    numbers = {value for value in values if type(value) in (int, float)}
    long = {number for number in numbers if _is_long(number)}
    largest = max((abs(term) for term in terms if type(term) in (int, float)), default=0)
    floor = RELATIVE * min(largest, MOST_CANCELLED / RELATIVE)
    groups: list[list[float]] = []
    for number in sorted(numbers) if long else ():
        group = groups[-1] if groups else []
        is_near = group and number - group[0] <= min(MOST, max(floor, RELATIVE * abs(number)))
        if is_near and (number in long or long.issuperset(group)):
            group.append(number)
        else:
            groups.append([number])
    rounded: dict[float, float] = {}
    for group in groups:
        shortest = min(group, key=lambda number: (number in long, len(repr(number))))
        rounded |= dict.fromkeys(long.intersection(group), shortest)
    return lambda value: rounded.get(value, value) if type(value) is float else value


def _is_long(number: float) -> bool:
    if isinstance(number, int) or number.is_integer():
        return False
    return len(repr(abs(number)).partition("e")[0].replace(".", "").strip("0")) >= LONG_DIGITS
