"""Counts and lists in messages."""

from collections.abc import Sequence


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listed(names: Sequence[str], most: int = 10, separator: str = ", ") -> str:
    shown = list(names) if len(names) <= most else [*names[:most], f"{len(names) - most:,} more"]
    last = " and " if separator == ", " else separator
    return last.join(filter(None, (separator.join(shown[:-1]), *shown[-1:])))
