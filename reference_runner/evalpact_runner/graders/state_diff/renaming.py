"""Matching the ids that were generated in two states, by the records that hold them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from evalpact_runner.graders.state_diff.differences import closest
from evalpact_runner.graders.state_diff.forms import NewId

Fact = tuple[Any, ...]
"""A table's name, and then the key and the values of one of its rows. Any may be a form."""
Colours = dict[NewId, int]
Pairs = dict[NewId, NewId]
_ITEM = "<item>"


def renaming(facts: Iterable[Fact], ours: str, order: Sequence[str]) -> dict[NewId, NewId]:
    """Map ids of the side `ours` to the other's. `order` lists the tables, parents first.

    The caller compares the renamed rows, so a poor map can never make unequal states pass.
    """
    holders: dict[NewId, list[Fact]] = defaultdict(list)
    for fact in _flat(facts):
        for value in dict.fromkeys(fact):
            if isinstance(value, NewId):
                holders[value].append(fact)
    pairs = _Matcher(holders, ours).alike(list(holders))
    taken = set(pairs.values())
    for table in (_ITEM, *order):
        left = [new for new in holders if new.table == table and not (new in pairs or new in taken)]
        pairs |= closest(
            {new: _features(new, holders[new], pairs) for new in left if new.side == ours},
            {new: _features(new, holders[new], pairs) for new in left if new.side != ours},
        )
    return pairs


def _flat(facts: Iterable[Fact]) -> Iterator[Fact]:
    """Take apart each form that holds an id, into a fact for each path to a plain value."""
    serial = count()

    def apart(path: Fact, value: Any, side: str) -> Iterator[Fact]:
        kind = value[0] if type(value) is tuple else None
        if kind in ("object", "list") and (_side_of(value) or _side_of(path)) and value[1]:
            for step, inner in value[1] if kind == "object" else enumerate(value[1]):
                steps = step if type(step) is tuple else (step,)
                yield from apart((*path, *steps), inner, side)
        elif kind == "bag" and _side_of(value):
            for inner, copies in value[1]:
                for _ in range(copies):
                    # An item has no place of its own, so an id stands in for it.
                    item = NewId(side, _ITEM, next(serial))
                    yield (*path, item)
                    yield from apart((item,), inner, side)
        else:
            yield (*path, *value) if isinstance(kind, type) else (*path, value)

    for fact in facts:
        cells = list(fact)
        for place, cell in enumerate(fact):
            if type(cell) is tuple and (side := _side_of(cell)):
                cells[place] = NewId(side, _ITEM, next(serial))
                yield from apart((cells[place],) if len(fact) > 1 else (), cell, side)
        if len(fact) > 1:
            yield tuple(cells)


def _side_of(value: Any) -> str | None:
    if isinstance(value, NewId):
        return value.side
    return (
        next(filter(None, map(_side_of, value)), None)
        if type(value) in (tuple, frozenset)
        else None
    )


class _Matcher:
    """Pairs the ids that play the same part on both sides, by colour refinement."""

    def __init__(self, holders: dict[NewId, list[Fact]], ours: str) -> None:
        self._holders, self._ours = holders, ours
        self._settled: Colours = {}
        self._serial = count(1)

    def alike(self, ids: list[NewId]) -> Pairs:
        colours = self._refined(ids)
        # Groups that no record links are independent, so each tie is broken within a small group.
        shapes: dict[Any, tuple[list[list[NewId]], list[list[NewId]]]] = {}
        for group in _linked(colours, self._holders):
            shape = tuple(sorted(colours[new] for new in group))
            shapes.setdefault(shape, ([], []))[group[0].side != self._ours].append(group)
        pairs: Pairs = {}
        for mine, theirs in shapes.values():
            for one in mine:
                for place, other in enumerate(theirs):
                    if found := self._whole(one, other, colours):
                        pairs |= found
                        del theirs[place]
                        break
        return pairs

    def _whole(self, one: list[NewId], other: list[NewId], colours: Colours) -> Pairs | None:
        """Pair all the ids of two groups. Where colours tie, each partner is tried in turn."""
        sizes = Counter(colours[new] for new in one)
        partner = {colours[new]: new for new in other}
        choices = [{new: partner[colours[new]] for new in one if sizes[colours[new]] == 1}]
        if not choices[0]:
            first = min(one, key=lambda new: sizes[colours[new]])
            choices = [{first: new} for new in other if colours[new] == colours[first]]
        for chosen in choices:
            for a, b in chosen.items():
                self._settled[a] = self._settled[b] = -next(self._serial)
            done = {*chosen, *chosen.values()}
            rest = [new for new in one + other if new not in done]
            if 2 * len(found := self.alike(rest)) == len(rest):
                return chosen | found
        return None

    def _refined(self, ids: list[NewId]) -> Colours:
        """Only the neighbours of a recoloured id are looked at again, so long chains are quick."""
        colours, sizes, stale = dict.fromkeys(ids, 0), Counter({0: len(ids)}), ids
        while stale:
            parts: dict[int, dict[Any, list[NewId]]] = defaultdict(lambda: defaultdict(list))
            for new in stale:
                parts[colours[new]][self._view(new, colours)].append(new)
            changed = []
            for colour, by_view in parts.items():
                groups = sorted(by_view.values(), key=len)
                if sum(map(len, groups)) == sizes[colour]:
                    groups.pop()
                for group in groups:
                    finer = next(self._serial)
                    sizes.update({finer: len(group), colour: -len(group)})
                    colours |= dict.fromkeys(group, finer)
                    changed += group
            near = (v for new in changed for fact in self._holders[new] for v in fact if v != new)
            stale = list(dict.fromkeys(v for v in near if isinstance(v, NewId) and v in colours))
        return colours

    def _view(self, own: NewId, colours: Colours) -> Any:
        def seen(value: Any) -> Any:
            if not isinstance(value, NewId):
                return value
            return value == own, value.table, colours.get(value, self._settled.get(value))

        return frozenset(Counter(tuple(map(seen, fact)) for fact in self._holders[own]).items())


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
