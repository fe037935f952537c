"""Finding the ids that tools made in a JSON state, from how the reference changed it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from attrs import Factory, define

from evalpact.resources import Json
from evalpact_runner.graders.state_diff import links
from evalpact_runner.graders.state_diff.forms import Pattern, below, items, leaves

_COUNTED = re.compile(r"(?!\d{4}-\d\d-\d\d|\d\d?:\d\d)(\S*?)(\d{1,18})")
_TOKEN = re.compile(r"[\w:#-]{4,}")
_COUNTING = {"next", "max", "seq", "sequence", "counter", "serial"}
UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.I)


class IdLocation(NamedTuple):
    """Where the records of one collection keep their own ids."""

    path: Pattern
    field: str | None
    """None if they are the collection's keys."""

    @property
    def collection(self) -> str:
        return ".".join(self.path) or "."

    @property
    def title(self) -> str:
        return next((step for step in reversed(self.path) if step != "*"), "")


@define
class GeneratedIds:
    """What the reference did in one home."""

    ids: dict[str, list[str]] = Factory(dict)
    """Each new id, with the arguments that held it in the call which made it."""
    freed: set[str] = Factory(set)
    """Ids that were there at first, and were removed."""
    counts_on: bool = True
    """Each id's number came after those that were there."""
    follows: bool = True
    """And was the very next."""
    is_random: bool = False


@lru_cache(maxsize=2**14)
def split(text: str) -> tuple[str, int] | None:
    """The prefix and the number of an id such as `T-17`."""
    match = _COUNTED.fullmatch(text)
    return (match[1], int(match[2])) if match else None


@lru_cache(maxsize=4096)
def is_own_id(field: str, title: str) -> bool:
    if not links.is_id(field) and links.words(field)[-1:] not in (("code",), ("token",)):
        return False
    stem = links.words(field)[:-1]
    return stem in ((), ("confirmation",), ("tracking",)) or bool(links.named(field, {"": title}))


def ids_in(
    value: Any, other: Any = None, slot: Pattern = ()
) -> Iterator[tuple[IdLocation, str, Any]]:
    """Each record's own id, with the record. What is as in `other` is not looked into."""
    twins = dict(items(other))
    home = IdLocation(slot, None)
    for step, child in items(value):
        inner = below(slot, value, step)
        if isinstance(step, str) and inner[-1] == "*":
            yield home, step, child
        if not isinstance(child, dict | list):
            continue
        if isinstance(child, dict):
            path = slot if inner[-1] == "*" else inner
            title = IdLocation(path, None).title
            for field, held in child.items():
                if type(held) in (int, str) and is_own_id(field, title):
                    yield IdLocation(path, field), str(held), child
        if child != twins.get(step):
            yield from ids_in(child, twins.get(step), inner)


def by_home(value: Any, other: Any = None) -> dict[IdLocation, dict[str, Any]]:
    found: dict[IdLocation, dict[str, Any]] = defaultdict(dict)
    for home, text, record in ids_in(value, other):
        found[home][text] = record
    return found


class IdTracker:
    """Is told of the state after each of the reference's calls."""

    def __init__(self, began: Any) -> None:
        self.homes: dict[IdLocation, GeneratedIds] = defaultdict(GeneratedIds)
        self.counters: dict[Pattern, bool] = {}
        """Whether each number that is named like a counter moved only with a new id."""
        self._state = began
        self._at_first = by_home(began)

    def note(self, arguments: Json, state: Any) -> None:
        before, after = by_home(self._state, state), by_home(state, self._state)
        numbers: set[int] = set()
        for home in before | after:
            gone = before[home].keys() - after[home].keys()
            if freed := gone & self._at_first[home].keys():
                self.homes[home].freed |= freed
            fresh = [text for text in after[home] if text not in before[home]]
            if fresh := [text for text in fresh if split(text) or _TOKEN.fullmatch(text)]:
                self._add(home, fresh, [t for t in before[home] if t not in gone], arguments)
                numbers |= {each[1] for each in map(split, fresh) if each}
        for path, value in set(_counters(state)).difference(_counters(self._state)):
            in_step = not numbers.isdisjoint((value, value - 1))
            self.counters[path] = self.counters.get(path, True) and in_step
        self._state = state

    def _add(self, home: IdLocation, fresh: list[str], there: list[str], arguments: Json) -> None:
        made = self.homes[home]
        highest: dict[str, int] = defaultdict(int)
        for prefix, number in filter(None, map(split, there)):
            highest[prefix] = max(highest[prefix], number)
        for text in sorted(fresh, key=lambda text: split(text) or ("", 0)):
            made.ids[text] = list(_holders(text, arguments))
            prefix, number = split(text) or ("", -1)
            made.counts_on &= number >= highest[prefix]
            made.follows &= 0 <= number - highest[prefix] <= 1
            highest[prefix] = number

    def has_tokens(self) -> bool:
        """Whether some ids may be random. A long one can end like a count by chance."""
        return any(
            len(text) > 5 or not (holders or made.follows)
            for made in self.homes.values()
            for text, holders in made.ids.items()
        )

    def mark_random(self, again: "IdTracker") -> None:
        for home, made in self.homes.items():
            other = again.homes[home].ids
            made.is_random = len(other) == len(made.ids) and other.keys() != made.ids.keys()


def _counters(value: Any, slot: Pattern = ()) -> Iterator[tuple[Pattern, int]]:
    if type(value) is int:
        said = {word for step in slot for word in links.words(step)}
        # `last_ticket` may be a link that the agent can move.
        if said & _COUNTING or (slot and links.words(slot[-1]) == ("last", "id")):
            yield slot, value
    elif isinstance(value, dict) and len(slot) < 3:
        for key, child in value.items():
            if not split(key):
                yield from _counters(child, (*slot, key))


def _holders(text: str, arguments: Json) -> Iterator[str]:
    """The arguments that hold an id or its number, as `seat = 3` does for `A3`."""
    for name, value in arguments.items():
        if isinstance(value, dict):
            yield from _holders(text, value)
        elif any(_holds(leaf, text) for leaf in leaves(value)):
            yield name


def _holds(value: Any, text: str) -> bool:
    number = (split(text) or ("", None))[1]
    if isinstance(value, str):
        same = links.words(value) == links.words(text)
        return value == str(number) or (
            same and re.findall(r"\d", value) == re.findall(r"\d", text)
        )
    return type(value) in (int, float) and value == number


def is_generated(
    home: IdLocation,
    made: GeneratedIds,
    records: Sequence[tuple[str, Any]],
    known: dict[IdLocation, dict[str, Any]],
) -> bool:
    """`records` are the new ones of both sides, by id. `known` holds the ids at the start."""
    if not made.ids or made.is_random:
        return made.is_random
    if any(_is_chosen(home, name, records) for name in _always(made)):
        return False
    others = [ids for other, ids in known.items() if other.path != home.path]
    if any(text in ids for text in made.ids for ids in others):
        # An id from another collection is a link, unless it only starts this one's own count.
        has_fields = all(isinstance(record, dict) for _, record in records)
        return (
            made.follows
            and (has_fields or bool(known.get(home)))
            and all(map(str.isdigit, made.ids))
        )
    return made.counts_on or all(map(UUID.search, made.ids))


def _always(made: GeneratedIds) -> set[str]:
    return set.intersection(*map(set, made.ids.values()))


def _is_chosen(home: IdLocation, argument: str, records: Sequence[tuple[str, Any]]) -> bool:
    """An argument that equalled each new id chose it, unless that shows itself to be chance."""
    if links.is_measure(argument):
        return False
    for text, record in records:
        is_kept = isinstance(record, dict) and argument in record and argument != home.field
        if is_kept and (home.field or not _holds(record[argument], text)):
            return False
    above = {step: step for step in home.path if step not in ("*", home.title)}
    return not (home.field and links.named(argument, above))


def chooser(made: GeneratedIds) -> str | None:
    """The argument that gave every key of a collection, whose name says what the keys are."""
    return min(_always(made), default=None) if made.ids else None
