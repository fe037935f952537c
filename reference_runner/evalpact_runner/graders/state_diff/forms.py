"""The hashable form of a JSON value, under a check's rules on paths."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from attrs import frozen

Pattern = tuple[str, ...]
ABSENT: Any = object()
_DATA_KEY = re.compile(r"[\d\W]|^[a-f]{6,}$|^$")


class NewId(NamedTuple):
    """A generated id, wherever it stands: in its own record, or in a link."""

    side: str
    table: str
    value: Any


@frozen
class Rules:
    """What is left of each declared path, at one place in a document."""

    ignore: frozenset[Pattern] = frozenset()
    unordered: frozenset[Pattern] = frozenset()
    ordered: frozenset[Pattern] = frozenset()
    loose: bool = False
    """A list that no path reaches has no order."""

    @property
    def is_bag(self) -> bool:
        return () not in self.ordered and (self.loose or () in self.unordered)

    def below(self, step: object) -> "Rules":
        if not (self.ignore or self.unordered or self.ordered):
            return self
        ignore, unordered, ordered = (
            frozenset(rest[1:] for rest in patterns if rest and rest[0] in ("*", str(step)))
            for patterns in (self.ignore, self.unordered, self.ordered)
        )
        return Rules(ignore, unordered, ordered, self.loose)


def pattern(path: str) -> Pattern:
    return () if path == "." else tuple(path.split("."))


def reaches(patterns: Iterable[Pattern], path: Pattern) -> bool:
    return any(
        len(each) == len(path) and all(a in ("*", b) for a, b in zip(each, path, strict=True))
        for each in patterns
    )


def form(rules: Rules, value: Any) -> Any:
    """Two values have equal forms exactly if they have no difference."""
    if () in rules.ignore:
        return ABSENT
    if isinstance(value, dict | list):
        forms = ((step, form(rules.below(step), child)) for step, child in items(value))
        kept = [(step, inner) for step, inner in forms if inner is not ABSENT]
        if isinstance(value, dict):
            return "object", frozenset(kept)
        inners = [inner for _, inner in kept]
        if rules.is_bag:
            return "bag", frozenset(Counter(inners).items())
        return "list", tuple(inners)
    # In Python, True equals 1.
    return ("boolean", value) if isinstance(value, bool) else value


def items(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        yield from enumerate(value)


def slot_step(parent: Any, step: Any) -> str:
    """`*` for an index or the key of a record, so that one path names a field of all records."""
    if isinstance(parent, list) or _DATA_KEY.search(step):
        return "*"
    if _is_record(parent[step]) and all(map(_is_record, islice(parent.values(), 8))):
        return "*"
    return str(step)


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and any(
        not isinstance(field, dict | list) and not _DATA_KEY.search(key)
        for key, field in islice(value.items(), 16)
    )


def below(slot: Pattern, parent: Any, step: Any) -> Pattern:
    is_top = not slot and isinstance(step, str) and not _DATA_KEY.search(step)
    return (*slot, step if is_top else slot_step(parent, step))


def lists_in(value: Any, slot: Pattern = ()) -> Iterator[tuple[Pattern, list[Any]]]:
    if isinstance(value, list) and len(value) > 1:
        yield slot, value
    for step, child in items(value):
        if isinstance(child, dict | list):
            yield from lists_in(child, below(slot, value, step))


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a JSON value, with `change` applied to each key and each plain value."""
    if isinstance(value, dict):
        return {change(key): mapped(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [mapped(child, change) for child in value]
    return change(value)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for _, child in items(value):
            yield from leaves(child)
    else:
        yield value
