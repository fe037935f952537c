"""Telling a link to a new record from a plain number, where nothing declares it."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

_ID = frozenset("id uid uuid guid key pk fk ref reference no num number nr".split())  # noqa: SIM905
_COUNT = ("n", "num", "number", "total", "max", "min")
_MEASURE = frozenset(
    """qty quantity count amount total sum price cost fee balance cent size weight length
    age year month day hour minute second score rating priority rank level position index
    version percent rate stock unit point limit""".split()  # noqa: SIM905
)
_KIN = frozenset(
    """parent child children next prev previous predecessor successor duplicate original related
    depend dependency blocked blocker block merged reply manager boss supervisor""".split()  # noqa: SIM905
)
_POINTER = frozenset(
    "ref reference link linked target source src dst from to about of on for entity object".split()  # noqa: SIM905
)
_ROLE = frozenset(
    """owner assignee assigned author creator by manager lead sender recipient buyer seller
    reviewer requester reporter organizer host attendee member""".split()  # noqa: SIM905
)
_PEOPLE = frozenset(
    "user person employee staff member agent account customer client contact".split()  # noqa: SIM905
)


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """The words of `lineItems` or `line_items`, in lower case and in the singular."""
    found = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return tuple(map(_singular, found))


def _singular(word: str) -> str:
    if word == "people":
        return "person"
    word = re.sub(r"ies?$", "y", word)
    return re.sub(r"(?<=ss|ch|sh|us)es?$|(?<=x)es$|(?<![su])s$", "", word)


def is_id(name: str) -> bool:
    return bool(_ID.intersection(words(name)[-1:]))


def is_measure(name: str) -> bool:
    return bool(_MEASURE.intersection(words(name)[-1:]))


def _is_count_or_flag(name: str) -> bool:
    """As `num_tickets` and `isOpen` are."""
    return not is_id(name) and any(word in (*_COUNT, *words("is has")) for word in words(name)[:1])


def named(name: str, collections: Mapping[str, str]) -> list[str]:
    """The collections that a field is named for, as `last_ticket_id` is for `tickets`."""
    said, marked = words(name), is_id(name)
    if said and not marked and said[-1].endswith("id") and len(said[-1]) > 4:
        said, marked = (*said[:-1], said[-1][:-2], "id"), True
    stem = said[:-1] if marked else said
    if not stem or (not marked and stem[0] in _COUNT):
        return []
    fits = {}
    for key, title in collections.items():
        own = words(title) or ("",)
        is_short = marked and len(stem[-1]) > 2 and own[-1].startswith(stem[-1])
        if stem[-len(own) :] == own:
            fits[key] = 2 + len(own)
        elif stem[-1] == own[-1] or is_short:
            fits[key] = 1 if stem[-1] == own[-1] else 0
    return [key for key, fit in fits.items() if fit == max(fits.values())]


def readings(
    name: str,
    own: str | None,
    values: Sequence[tuple[str, str | None]],
    collections: Mapping[str, str],
    new: Mapping[str, Collection[str]],
) -> list[str | None]:
    """The collections that a field of `own` may point into. None reads it as a plain value.

    `values` pairs each of the field's values with the id of the record that holds it.
    `collections` gives the name of each collection, and `new` its new ids.
    """
    held = [key for key in new if any(value in new[key] for value, _ in values)]
    if not held:
        return [None]
    said = set(words(name))
    if found := named(name, collections):
        # `seats = 2` counts seats, and `seat = 2` is one.
        may_count = name.lower().endswith("s") and not is_id(name) and not name.endswith("[]")
        found_new: list[str | None] = [key if key in held else None for key in found]
        return list(dict.fromkeys(found_new + [None] * may_count))
    if is_measure(name) or _is_count_or_flag(name):
        return [None]
    if own in held and any(value == record for value, record in values):
        held.remove(own)  # A record does not point to itself.
    people = [key for key, title in collections.items() if _PEOPLE.intersection(words(title)[-1:])]
    if said & _KIN and own in held:
        return [own]
    if said & _ROLE and people:
        return list(dict.fromkeys(key if key in held else None for key in people))
    if said & (_KIN | _POINTER) and said <= _KIN | _POINTER | _ID | {"in"}:
        return [*held] or [None]
    return [None, *held]
