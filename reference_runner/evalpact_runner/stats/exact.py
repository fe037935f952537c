"""Arithmetic that gives the same figure in any order and on any machine.

Sums are kept in whole units of 2**-80, since adding floats depends on their order.
"""

ONE = 1 << 80


def units(value: float) -> int:
    return int(value * ONE)


def ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def tidy(value: float) -> float:
    """Round to 12 significant digits, so that a figure of 0.42 meets a gate of 0.42."""
    return float(f"{value:.12g}") + 0.0
