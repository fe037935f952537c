"""Opening the contract of a bundle, which an earlier release may have resolved and checked."""

import re
from collections.abc import Callable
from typing import Any

from evalpact.contract.problems import TASKS, Problems
from evalpact.diagnostics import Key, Place
from evalpact.resources import Json

_SHEET = re.compile(r"\.[ct]sv(\.gz)?$", re.IGNORECASE)


def _with_csv_quotes(document: Json) -> Json:
    """Under version 1, a quote in a file of tabs always opened a cell."""
    match document:
        case {"spec": {"tasks": str(name)} as spec} if _SHEET.search(name):
            fields = spec.get("fields", {})
            if isinstance(fields, dict):
                return document | {"spec": spec | {"fields": {"quotes": "csv"} | fields}}
    return document


def _without_conversations(document: Json) -> Json:
    """Under version 1, a sheet's columns of these names were not used."""
    match document:
        case {"spec": {"tasks": str(name), "fields": dict(fields)} as spec} if _SHEET.search(name):
            skipped = {"skip": ["history", "progress", "tools", "calls", "cluster"]}
            return document | {"spec": spec | {"fields": skipped | fields}}
    return document


def _with_stored_cells(document: Json) -> Json:
    """Up to version 2, a workbook's cell gave its stored value, whatever its format showed."""
    match document:
        case {"spec": {"tasks": str(name)} as spec} if name.lower().endswith(".xlsx"):
            fields = spec.get("fields", {})
            if isinstance(fields, dict):
                return document | {"spec": spec | {"fields": {"cells": "stored"} | fields}}
    return document


MIGRATIONS: tuple[tuple[int, Callable[[Json], Json]], ...] = (
    (1, _with_csv_quotes),
    (1, _without_conversations),
    (2, _with_stored_cells),
)
"""Every migration, with the last version of the grading rules whose bundles need it.

Add one when a contract's files come to be read another way, or its schema narrows. It returns the
contract with a key that asks for the earlier reading, so that a regrade or a repeat of the bundle
inherits it. No digest may cover that key. The contract has not been held to its schema yet.
"""


MOVED_MODULES = {
    "evalpact_runner.interchange.thinkingbox.check": "evalpact_runner.suites.thinkingbox.check",
}
"""Where to find each module that saved contracts name. A digest covers the name, so it stays."""


def migrated(document: Json, grading_rules: int) -> Json:
    for last, migrate in MIGRATIONS:
        if grading_rules <= last:
            document = migrate(document)
    return document


class Stored:
    """Keeps the defaults and rules that came after a contract was run from applying to it."""

    def __init__(self, document: Json) -> None:
        self._document = document
        self._excused: set[tuple[str, Key]] = set()
        self._open = True

    def stop_excusing(self) -> None:
        """From here on, a fault that the stored contract did not have is an override's."""
        self._open = False

    def excusing(self, problems: Problems) -> Problems:
        """For rules to report to. The contract met those of its day, or it would not have run."""
        return _Filtered(problems, self._excuses)

    def _excuses(self, code: str, key: Key) -> bool:
        if self._open:
            self._excused.add((code, key))
        return (code, key) in self._excused

    def without_later_defaults(self, resolved: Json, given: Json) -> Json:
        """`given` is the stored contract with its overrides, and `resolved` adds the defaults."""
        kept: Json = _pruned(resolved, given, self._document, ())
        return kept


class _Filtered(Problems):
    def __init__(self, problems: Problems, excuses: Callable[[str, Key], bool]) -> None:
        super().__init__(problems.locate)
        self.broken, self.secrets = problems.broken, problems.secrets
        self._problems, self._excuses = problems, excuses

    def add(
        self, code: str, key: Key, message: str, help: str = "", place: Place | None = None
    ) -> None:
        if not self._excuses(code, key):
            self._problems.add(code, key, message, help, place)


def _pruned(resolved: Any, given: Any, stored: Any, key: Key) -> Any:
    match resolved, given, stored:
        case dict(), dict(), dict() if _is_same_table(given, stored):
            return {
                name: _pruned(value, given[name], stored.get(name), (*key, name))
                for name, value in resolved.items()
                if name in given
            }
        case list(), list(), list() if key != TASKS and len(given) == len(stored):
            items = zip(resolved, given, stored, strict=True)
            return [_pruned(*each, (*key, n)) for n, each in enumerate(items)]
    return resolved


def _is_same_table(given: Json, stored: Json) -> bool:
    """False for a table that an override wrote anew, which needs its defaults."""
    same_kind = all(given.get(name) == stored.get(name) for name in ("kind", "api"))
    return same_kind and stored.keys() <= given.keys()
