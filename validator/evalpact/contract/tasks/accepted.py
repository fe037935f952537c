"""Arguments in which a value may be a choice: `{"$any_of": [...], "$optional": true}`."""

import re
from collections.abc import Iterator
from typing import Any

from evalpact.contract.types import GoldCall
from evalpact.diagnostics import Key, quoted
from evalpact.resources import Json

ANY_OF, OPTIONAL = "$any_of", "$optional"
_NEAR = re.compile(r"(?i)\$(?:(?:any|one)[-_]?of|optional)")


def is_choice(value: Any) -> bool:
    return isinstance(value, dict) and (ANY_OF in value or OPTIONAL in value)


def is_optional(value: Any) -> bool:
    return is_choice(value) and value.get(OPTIONAL) is True


def gold_call(record: Json) -> GoldCall:
    written = record.get("arguments", {})
    arguments = _first(written)
    written = written | {name: {OPTIONAL: True} for name in record.get("ignore", ())}
    accepted = None if arguments == written else written
    fails = record.get("fails", False)
    return GoldCall(record["tool"], arguments, accepted, fails, "arguments" not in record)


def _first(value: Any) -> Any:
    """The reference takes the first of each choice, and leaves out what is optional."""
    if is_choice(value):
        listed = value.get(ANY_OF)
        return _first(listed[0]) if isinstance(listed, list) and listed else None
    if isinstance(value, dict):
        return {name: _first(inner) for name, inner in value.items() if not is_optional(inner)}
    return [_first(item) for item in value] if isinstance(value, list) else value


def mistakes(value: Any, key: Key, *, is_named: bool = False) -> Iterator[tuple[Key, str]]:
    if is_choice(value):
        listed = value.get(ANY_OF, [None] if is_optional(value) else None)
        if stray := value.keys() - {ANY_OF, OPTIONAL}:
            yield key, f"{quoted(min(stray))} cannot stand beside {ANY_OF} or {OPTIONAL}"
        elif not isinstance(listed, list) or not isinstance(value.get(OPTIONAL, False), bool):
            yield key, f"{ANY_OF} takes a list, and {OPTIONAL} true or false"
        elif is_optional(value) and not is_named:
            yield key, "only an argument, or a key of a table, can be optional"
        elif not listed and not is_optional(value):
            yield key, f"{ANY_OF} is empty, so no call could be right"
        else:
            yield from mistakes(listed, (*key, ANY_OF))
    elif isinstance(value, dict) and (near := [k for k in value if _NEAR.fullmatch(k)]):
        yield key, f"{quoted(near[0])} is not {ANY_OF} or {OPTIONAL}"
    elif isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from mistakes(inner, (*key, name), is_named=isinstance(value, dict))
