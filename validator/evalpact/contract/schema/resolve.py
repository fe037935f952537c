"""One walk over a value that checks it, writes its defaults and links the files that it names."""

import math
from collections.abc import Callable
from typing import Any

from evalpact.contract import limits
from evalpact.contract.problems import TASKS, Problems, in_task, label
from evalpact.contract.schema.formats import format_fault
from evalpact.contract.schema.messages import rule_message
from evalpact.contract.schema.nodes import SchemaNode
from evalpact.diagnostics import Key, quoted, suggestion
from evalpact.resources import Json

Linker = Callable[[Any, Json, Key], Any]

_LINKED = frozenset({"x-path", "x-module", "x-command"})
_NOTED = _LINKED | {"format", "x-url"}
_KIND_KEYS = ("kind", "api")


class Resolver:
    def __init__(self, problems: Problems, link: Linker) -> None:
        self._problems = problems
        self._link = link

    def resolve(self, value: Any, shape: SchemaNode, key: Key) -> Any:
        """A resolved copy. Whatever is wrong is reported, and comes back as None."""
        kind = type(value)
        plain = kind is dict or kind is list or (kind is str and value.isascii())
        if not (plain or self._is_json(value, key)):
            return None
        general, shape = shape, shape.of(value)
        if broken := shape.broken_rule(value):
            about = shape.notes.get("description", "")
            code, message, help = rule_message(*broken, value, label(key), about)
            self._problems.add(code, key, message, help)
            if kind is not dict or broken[0] in ("type", "enum", "const"):
                return None
        if kind is dict:
            value = self._table(value, shape, general, key)
        elif kind is list:
            if key == TASKS:
                return value  # Tasks are resolved one at a time, as those from a file are.
            value = [self.resolve(item, shape.items, (*key, n)) for n, item in enumerate(value)]
        elif kind is float and float not in shape.types:
            value = int(value) if self._is_json(int(value), key) else None
        return value if _NOTED.isdisjoint(shape.notes) else self._noted(value, shape.notes, key)

    def _noted(self, value: Any, notes: Json, key: Key) -> Any:
        if isinstance(value, str) and (fault := format_fault(value, notes)):
            self._problems.add("bad-value", key, f"{label(key)} {fault[0]}", fault[1])
            return None
        return value if _LINKED.isdisjoint(notes) else self._link(value, notes, key)

    def _table(self, table: Json, shape: SchemaNode, general: SchemaNode, key: Key) -> Json:
        resolved, unknown = {}, []
        for name, value in table.items():
            inner = shape.properties.get(name) or shape.others
            if inner is None:
                unknown.append(name)
            elif name.isascii() or self._is_json(name, key):
                resolved[name] = self.resolve(value, inner, (*key, name))
        for name, value in shape.defaults.items():
            if name not in table:
                resolved[name] = self.resolve(value, shape.properties[name], (*key, name))
        missing = [name for name in shape.required if name not in table]
        if unknown or missing:
            self._report_keys(resolved, unknown, missing, shape, general, key)
        return resolved

    def _report_keys(
        self,
        table: Json,
        unknown: list[str],
        missing: list[str],
        shape: SchemaNode,
        general: SchemaNode,
        key: Key,
    ) -> None:
        kind_key = next((name for name in _KIND_KEYS if name in shape.required), None)
        for name in unknown:
            owners = _kinds_with(name, general, kind_key)
            if owners and table.get(kind_key or "") is None:
                continue  # The kind is the mistake.
            help = suggestion(name, shape.properties)
            meant = next((m for m in shape.properties if help == suggestion(m, [m])), None)
            if meant in missing:
                missing.remove(meant)
            elif owners:
                help = f"it is only for {kind_key} {' or '.join(owners)}"
            elif homes := [k for k, s in shape.properties.items() if name in s.properties]:
                help = f"it belongs in {homes[0]}"
            if meant and meant not in table and not in_task(key):
                self._problems.broken.add((*key, meant))
            if in_task(key) and len(key) == 3:
                help += " (a dataset's own columns are mapped in spec.fields)"
            self._problems.add(
                "unknown-key", (*key, name), f"{label(key)} has no key {quoted(name)}", help
            )
        for name in missing:
            description = shape.child(name).notes.get("description", "")
            message = f"{label(key)} needs {quoted(name)}"
            self._problems.add(
                "missing-key", (*key, name), message, f"add {name}. {description}".strip()
            )

    def _is_json(self, value: Any, key: Key) -> bool:
        """Whether the value has a canonical form, which every language reads alike."""
        if isinstance(value, float) and not math.isfinite(value):
            fault = f"is {value}, which JSON cannot hold"
        elif isinstance(value, int) and abs(value) > limits.INTEGER:
            fault = "is a whole number past 2^53 - 1, which JSON readers round"
        elif isinstance(value, str) and not _is_unicode(value):
            fault = "holds half of a surrogate pair, which is not a character"
        else:
            return True
        self._problems.add("not-json", key, f"{label(key)} {fault}")
        return False


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _kinds_with(name: str, general: SchemaNode, kind_key: str | None) -> list[str]:
    """The kinds of a table that have this key."""
    return [
        quoted(test.get("properties", {}).get(kind_key, {}).get("const", "module:name"))
        for test, then in general.branches
        if kind_key and name in then.properties
    ]
