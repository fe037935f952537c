"""Comparing two JSON states, up to a renaming of the ids that tools made."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from attrs import evolve

from evalpact_runner.graders.state_diff import documents, forms, generated_ids, links
from evalpact_runner.graders.state_diff.baseline import Baseline
from evalpact_runner.graders.state_diff.differences import Difference
from evalpact_runner.graders.state_diff.generated_ids import (
    GeneratedIds,
    IdLocation,
    by_home,
    split,
)
from evalpact_runner.graders.state_diff.renaming import renaming

Visit = Callable[[forms.Pattern, Any, str | None, bool], Any]
"""Takes a slot, a key or a value in it, the id of its record, and whether it was there at first."""
KEYS = "<key>"
_WORD = re.compile(r"(\w+(?:-\w+)*)")


class JsonState:
    def __init__(self, began: Any, actual: Any, expected: Any, gold: Baseline, writes: int) -> None:
        # Each write beyond the gold's may have used up an id.
        homes, spare = gold.homes, writes - gold.writes
        self._states = {"actual": actual, "expected": expected}
        self._began, self._homes = began, homes
        known = by_home(began if homes else None)
        held = {side: by_home(state if homes else None) for side, state in self._states.items()}
        self._titles = {
            home.collection: home.title
            for ids in (known, *held.values())
            for home in ids
            if home.field or any(map(split, ids[home])) or home in homes
        }
        self._new: dict[str, dict[str, set[str]]] = {side: defaultdict(set) for side in held}
        self._own: dict[forms.Pattern, str] = {}
        self._numbers = {n[1] for made in homes.values() for n in map(split, made.ids) if n}
        for home, made in homes.items():
            old = known[home].keys() - made.freed
            fresh = {side: held[side][home].keys() - old for side in held}
            records = [(text, held[side][home][text]) for side in held for text in fresh[side]]
            if generated_ids.is_generated(home, made, records, known):
                ours = {t for t in fresh["actual"] if self._could_make(made, t, spare)}
                # A record that the agent failed to remove is not a new one.
                ours -= {t for t in made.freed if held["actual"][home].get(t) == known[home][t]}
                self._new["actual"][home.collection] |= ours
                self._new["expected"][home.collection] |= fresh["expected"]
                tails = [("*", home.field), (home.field,)] if home.field else [(KEYS,)]
                self._own |= {(*home.path, *tail): home.collection for tail in tails}
        self._either = {
            name: ids | self._new["actual"][name] for name, ids in self._new["expected"].items()
        }
        self._freed = {text for made in homes.values() for text in made.freed}
        self._counters = gold.counters if self._either else frozenset()

    def _could_make(self, made: GeneratedIds, text: str, spare: int) -> bool:
        if made.is_random or generated_ids.UUID.search(text):
            return True
        prefix, number = split(text) or (None, 0)
        if prefix is None or not any(each.startswith(prefix) for each in islice(made.ids, 1)):
            return False
        slack = len(made.freed)
        return number in self._numbers or bool(
            (slack or spare > 0)
            and min(self._numbers) - slack <= number <= max(self._numbers) + slack + max(spare, 0)
        )

    @property
    def collections(self) -> list[str]:
        return list(self._titles)

    def gold_changes(self, rules: forms.Rules) -> bool:
        return bool(forms.form(rules, self._began) != forms.form(rules, self._states["expected"]))

    def lists(self) -> Iterator[forms.Pattern]:
        """The paths of the lists that are not the same on both sides."""
        ours, theirs = (
            dict.fromkeys((slot, repr(found)) for slot, found in forms.lists_in(state))
            for state in self._states.values()
        )
        differing = [slot for slot, text in ours if (slot, text) not in theirs]
        yield from differing + [slot for slot, _ in ours if self._either]

    def readings(self) -> dict[str, list[str | None]]:
        """What each field that holds a new id's number may point into, by its path."""
        values: dict[forms.Pattern, list[tuple[str, str | None]]] = defaultdict(list)

        def note(slot: forms.Pattern, value: Any, record: str | None, is_old: bool) -> Any:
            if str(value).isdigit() and self._may_link(slot, value, is_old):
                values[slot].append((str(value), record))
            return value

        for state in self._states.values() if self._either else ():
            _visited(state, self._began, note)
        return {
            ".".join(slot): links.readings(
                self._name(slot), self._holder(slot), found, self._titles, self._either
            )
            for slot, found in values.items()
        }

    def _may_link(self, slot: forms.Pattern, value: Any, is_old: bool) -> bool:
        is_stale = is_old and str(value) not in self._freed
        return not (is_stale or slot in self._own or slot in self._counters)

    def _name(self, slot: forms.Pattern) -> str:
        name = next((step for step in reversed(slot) if step not in ("*", KEYS)), "")
        if slot[-1] == KEYS:
            made = self._homes.get(IdLocation(slot[:-1], None))
            return (made and generated_ids.chooser(made)) or f"{name}[]"
        return f"{name}[]" if slot[-1] == "*" else name

    def _holder(self, slot: forms.Pattern) -> str | None:
        above = (".".join(slot[:n]) or "." for n in reversed(range(len(slot))))
        return next((name for name in above if name in self._either), None)

    def differences(
        self, rules: forms.Rules, targets: Mapping[str, str | None]
    ) -> list[Difference]:
        actual, expected = self._states.values()
        if self._either:
            # A counter only says how many ids were ever given out.
            rules = evolve(rules, ignore=rules.ignore | self._counters)
            # An ignored id must still tell which record a link leads to.
            of_ids = {
                p for p in rules.ignore if any(forms.reaches([p], slot) for slot in self._own)
            }
            seen = evolve(rules, ignore=rules.ignore - of_ids)
            ours = self._marked("actual", actual, targets)
            theirs = self._marked("expected", expected, targets)
            facts = [(forms.form(seen, ours),), (forms.form(seen, theirs),)]
            names = renaming(facts, "expected", list(self._either))
            expected = self._renamed(theirs, names)
        return list(documents.differences(rules, "", self._began, actual, expected))

    def _marked(self, side: str, state: Any, targets: Mapping[str, str | None]) -> Any:
        new = self._new[side]
        # An id that is more than a number is itself wherever it stands, even inside a sentence.
        marks = {
            t: forms.NewId(side, name, t) for name in new for t in new[name] if not t.isdigit()
        }

        def mark(slot: forms.Pattern, value: Any, _: str | None, is_old: bool) -> Any:
            is_free = slot in self._own or self._may_link(slot, value, is_old)
            if type(value) not in (int, str) or not is_free:
                return value
            name = self._own.get(slot) or targets.get(".".join(slot))
            if name and str(value) in new[name]:
                return type(value), forms.NewId(side, name, str(value))
            if isinstance(value, str) and marks:
                parts = [value] if value in marks else _WORD.split(value)
                if not marks.keys().isdisjoint(parts):
                    return str, *(marks.get(part, part) for part in parts if part)
            return value

        return _visited(state, self._began, mark)

    def _renamed(self, marked: Any, names: Mapping[forms.NewId, forms.NewId]) -> Any:
        """The gold's ids take the agent's names, so that the diff speaks of the transcript."""

        def text_of(part: Any) -> str:
            if not isinstance(part, forms.NewId):
                return str(part)
            if part in names:
                return str(names[part].value)
            return (
                f"new {part.value}" if part.value in self._new["actual"][part.table] else part.value
            )

        def plain(value: Any) -> Any:
            if not isinstance(value, tuple):
                return value
            text = "".join(map(text_of, value[1:]))
            return int(text) if value[0] is int and text.isdigit() else text

        return forms.mapped(marked, plain)


def _visited(
    value: Any, first: Any, visit: Visit, slot: forms.Pattern = (), record: str | None = None
) -> Any:
    """A copy in which `visit` has replaced each key and each plain value."""
    if not isinstance(value, dict | list):
        return visit(slot, value, record, value == first)
    twins = dict(forms.items(first))
    if isinstance(value, list):
        return [_visited(v, twins.get(n), visit, (*slot, "*"), record) for n, v in enumerate(value)]
    record = str(value["id"]) if "id" in value else record
    copy = {}
    for key, child in value.items():
        inner = forms.below(slot, value, key)
        holder = key if inner[-1] == "*" and isinstance(child, dict) else record
        name = visit((*slot, KEYS), key, None, key in twins)
        copy[name] = _visited(child, twins.get(key), visit, inner, holder)
    return copy
