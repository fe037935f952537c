"""What running a contract would touch, for a reader who must decide whether to trust it."""

import shlex
from typing import Any

from attrs import frozen

from evalpact.contract.schema.nodes import annotated
from evalpact.resources import Json


@frozen
class Permissions:
    programs: tuple[str, ...]
    """Whole command lines, and words for code that a kind runs without naming it."""
    modules: tuple[str, ...]
    hosts: tuple[str, ...]
    """Whole URLs, since the path decides who gets a key as much as the host does."""
    key_variables: tuple[str, ...]


def permissions(resolved: Json) -> Permissions:
    values = list(annotated(resolved))

    def marked(*words: str) -> list[Any]:
        return [value for _, value, notes in values if any(notes.get(word) for word in words)]

    def texts(word: str) -> tuple[str, ...]:
        listed = (value if isinstance(value, list) else [value] for value in marked(word))
        return tuple(dict.fromkeys(t for each in listed for t in each if isinstance(t, str)))

    commands = (c if isinstance(c, list) else [c] for c in marked("x-command", "x-program"))
    described = [notes["x-runs"] for _, _, notes in values if "x-runs" in notes]
    return Permissions(
        programs=tuple(dict.fromkeys([*(shlex.join(map(str, c)) for c in commands), *described])),
        modules=tuple(name for name in texts("x-module") if ":" in name),
        hosts=texts("x-url"),
        key_variables=texts("x-key-variable"),
    )
