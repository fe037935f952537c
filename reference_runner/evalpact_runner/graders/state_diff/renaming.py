"""Matching the ids that two databases generated, by the rows that hold them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from evalpact_runner.graders.state_diff.differences import closest


class NewId(NamedTuple):
    """A generated key, wherever it stands: in its own row, or in a foreign key."""

    side: str
    table: str
    value: Any


Fact = tuple[Any, ...]
"""A table's name, and then the key and the values of one of its rows."""
Colours = dict[NewId, int]


def renaming(facts: Iterable[Fact], ours: str, order: Sequence[str]) -> dict[NewId, NewId]:
    """Map ids of the side `ours` to the other's. `order` lists the tables, parents first.

    The caller compares the renamed rows, so a poor map can never make unequal states pass.
    """
    holders: dict[NewId, list[Fact]] = defaultdict(list)
    for fact in facts:
        for value in dict.fromkeys(fact):
            if isinstance(value, NewId):
                holders[value].append(fact)
    pairs = _alike(holders, ours)
    taken = set(pairs.values())
    for table in order:
        left = [new for new in holders if new.table == table and not (new in pairs or new in taken)]
        pairs |= closest(
            {new: _features(new, holders[new], pairs) for new in left if new.side == ours},
            {new: _features(new, holders[new], pairs) for new in left if new.side != ours},
        )
    return pairs


def _alike(holders: dict[NewId, list[Fact]], ours: str) -> dict[NewId, NewId]:
    """Pair the ids that play the same part on both sides, by colour refinement."""
    pairs: dict[NewId, NewId] = {}
    settled: Colours = {}
    pending = [list(holders)]
    while pending:
        colours = _refined(pending.pop(), holders, settled)
        # Groups that no row links are independent, so each tie is broken within a small group.
        groups: dict[Any, tuple[list[list[NewId]], list[list[NewId]]]] = {}
        for group in _linked(colours, holders):
            shape = tuple(sorted(colours[new] for new in group))
            groups.setdefault(shape, ([], []))[group[0].side != ours].append(group)
        for mine, theirs in groups.values():
            for one, other in zip(mine, theirs, strict=False):
                sizes = Counter(colours[new] for new in one)
                chosen = [c for c, size in sizes.items() if size == 1] or [min(sizes)]
                a, b = ({colours[new]: new for new in side} for side in (one, other))
                for colour in chosen:
                    pairs[a[colour]] = b[colour]
                    settled[a[colour]] = settled[b[colour]] = -len(pairs)
                if rest := [new for new in one + other if new not in settled]:
                    pending.append(rest)
    return pairs


def _refined(ids: list[NewId], holders: dict[NewId, list[Fact]], settled: Colours) -> Colours:
    colours = dict.fromkeys(ids, 0)

    def seen_from(own: NewId, value: Any) -> Any:
        if not isinstance(value, NewId):
            return value
        return (value == own, value.table, settled.get(value) or colours[value])

    count = 1
    while True:
        palette: dict[Any, int] = {}
        finer = {}
        for new in ids:
            views = Counter(tuple(seen_from(new, value) for value in fact) for fact in holders[new])
            finer[new] = palette.setdefault((colours[new], frozenset(views.items())), len(palette))
        colours = finer
        if len(palette) == count:
            return colours
        count = len(palette)


def _linked(colours: Colours, holders: dict[NewId, list[Fact]]) -> Iterable[list[NewId]]:
    unseen = set(colours)
    for first in colours:
        if first in unseen:
            unseen.remove(first)
            group = [first]
            for new in group:
                for fact in holders[new]:
                    near = [v for v in dict.fromkeys(fact) if isinstance(v, NewId) and v in unseen]
                    unseen.difference_update(near)
                    group += near
            yield group


def _features(own: NewId, facts: list[Fact], pairs: dict[NewId, NewId]) -> Counter[Any]:
    features: Counter[Any] = Counter()
    for fact in facts:
        # A row's own fields say more about which row it is than those of rows that point to it.
        weight = 10 if fact[0] == own.table and own in fact[1:3] else 1
        for place, value in enumerate(fact):
            features[fact[0], place, pairs.get(value, value)] += weight
    return features
