"""Arithmetic that gives the same figure in any order and on any machine.

Sums are kept in whole units of 2**-80, since adding floats depends on their order.
"""

from typing import Any

ONE = 1 << 80
_SCALE = float(ONE)
_BATCH = 64


def units(value: float) -> int:
    return int(value * _SCALE)


def ratio(part: int | None, whole: int) -> float | None:
    return part / whole if whole and part is not None else None


def tidy(value: float) -> float:
    """Round to 12 significant digits, so that a figure of 0.42 meets a gate of 0.42."""
    return float(f"{value:.12g}") + 0.0


class Totals:
    """The sums of columns of whole numbers. One None makes its column's sum None."""

    __slots__ = ("_rows",)

    def __init__(self, columns: int) -> None:
        self._rows: list[tuple[int | None, ...]] = [(0,) * columns]

    def add(self, row: tuple[int | None, ...]) -> None:
        # Summing a batch by column is several times quicker than adding each row.
        self._rows.append(row)
        if len(self._rows) > _BATCH:
            self._rows = [self.sums()]

    def sums(self) -> tuple[Any, ...]:
        return tuple(map(_sum, zip(*self._rows, strict=True)))


def _sum(column: tuple[Any, ...]) -> int | None:
    try:
        total: int = sum(column)
    except TypeError:
        return None
    return total
