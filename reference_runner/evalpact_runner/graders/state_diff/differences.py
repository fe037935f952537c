"""One way in which a state departs from the gold's, and the verdict that a list of them makes."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from attrs import asdict, frozen

from evalpact.rig import Verdict

A = TypeVar("A")
B = TypeVar("B")
Kind = Literal["wrong", "missing", "extra"]

MAX_LISTED = 1000
MAX_SHOWN_CHARACTERS = 200
MAX_COMPARED_PAIRS = 100_000
CAUSES: dict[Kind, str] = {
    "wrong": "state.wrong-value",
    "missing": "state.missing-change",
    "extra": "state.extra-change",
}


@frozen
class Difference:
    kind: Kind
    path: str
    text: str
    actual: Any = None
    expected: Any = None


def of_value(path: str, actual: Any, expected: Any, *, untouched: bool, kept: bool) -> Difference:
    """`untouched`: the agent left the value as it began. `kept`: the gold does."""
    if untouched:
        text = f"{path} is still {shown(actual)}, expected {shown(expected)}"
        return Difference("missing", path, text, actual, expected)
    if kept:
        text = f"{path} was changed to {shown(actual)}, expected to stay {shown(expected)}"
        return Difference("extra", path, text, actual, expected)
    text = f"{path} is {shown(actual)}, expected {shown(expected)}"
    return Difference("wrong", path, text, actual, expected)


def of_presence(path: str, actual: Any, expected: Any, *, present: bool, began: bool) -> Difference:
    """One side lacks a record. `present`: the agent's has it. `began`: it was there at first."""
    kind: Kind = "missing" if present == began else "extra"
    text = {
        (True, True): "was not removed",
        (True, False): f"should not have been added: {shown(actual)}",
        (False, True): "should not have been removed",
        (False, False): f"was not added: {shown(expected)}",
    }[present, began]
    return Difference(kind, path, f"{path} {text}", actual, expected)


def shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_SHOWN_CHARACTERS else text[:MAX_SHOWN_CHARACTERS] + "…"


def closest(ours: Mapping[A, Counter[Any]], theirs: Mapping[B, Counter[Any]]) -> dict[A, B]:
    """Pair things by the features that they share, best first. It shapes only the explanation."""
    if len(ours) * len(theirs) > MAX_COMPARED_PAIRS:
        return dict(zip(ours, theirs, strict=False))
    candidates = [(a, b) for a in ours for b in theirs]
    candidates.sort(key=lambda pair: -(ours[pair[0]] & theirs[pair[1]]).total())
    pairs: dict[A, B] = {}
    taken = set()
    for a, b in candidates:
        if a not in pairs and b not in taken:
            pairs[a] = b
            taken.add(b)
    return pairs


def verdict(found: Iterable[Difference]) -> Verdict:
    differences: Sequence[Difference] = sorted(found, key=lambda d: list(CAUSES).index(d.kind))
    if not differences:
        return Verdict()
    first, others = differences[0], len(differences) - 1
    counts = Counter(difference.kind for difference in differences)
    return Verdict(
        CAUSES[first.kind],
        first.text + (f" (and {others:,} more)" if others else ""),
        data={
            "counts": {kind: counts[kind] for kind in CAUSES},
            "differences": [asdict(each, recurse=False) for each in differences[:MAX_LISTED]],
        },
    )
