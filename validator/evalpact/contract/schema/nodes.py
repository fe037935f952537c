"""The schemas as a tree that can be walked beside a value.

A validator judges each value, but has no way to say which subschemas applied to it. The loader
needs those for defaults, annotations and unknown keys.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from jsonschema_rs import Draft202012Validator

from evalpact.diagnostics import Key
from evalpact.resources import Json, schema

ENDPOINTS: tuple[Key, ...] = ((), ("grader", "judge"), ("environment", "user"))
"""The tables that hold a model and its route."""

# The keywords that the walk itself follows, and those that assert nothing.
_NOT_TESTED = {
    *("allOf", "if", "then", "else", "required"),
    *("properties", "additionalProperties", "unevaluatedProperties", "items"),
    *("$schema", "title", "description", "default", "format"),
}
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


class SchemaNode:
    """All the subschemas that hold for one place in a document."""

    def __init__(self, parts: Iterable[Json | bool] = (), *, settled: bool = False) -> None:
        self.parts = [flat for part in parts for flat in _flattened(part)]
        self._conditions = [] if settled else _conditions(self.parts)
        self._narrowed: dict[tuple[bool, ...], SchemaNode] = {}
        self.notes: Json = {key: value for part in self.parts for key, value in part.items()}
        """Annotations, such as `default` and `x-path`."""
        self.required = list(dict.fromkeys(k for p in self.parts for k in p.get("required", ())))

    def of(self, value: Any) -> "SchemaNode":
        """This shape with each `if` decided for a value, as by the value's kind."""
        if not self._conditions:
            return self
        met = tuple(_holds(test, value) for test, _, _, _ in self._conditions)
        if met not in self._narrowed:
            chosen = SchemaNode(
                then if held else other
                for held, (_, _, then, other) in zip(met, self._conditions, strict=True)
            )
            narrowed = SchemaNode(self.parts + chosen.parts, settled=True)
            narrowed._conditions = chosen._conditions
            self._narrowed[met] = narrowed
        return self._narrowed[met].of(value)

    def child(self, step: str | int) -> "SchemaNode":
        if isinstance(step, int):
            return self.items
        return self.properties.get(step) or self.others or ANY

    @cached_property
    def properties(self) -> dict[str, "SchemaNode"]:
        tables = [part.get("properties", {}) for part in self.parts]
        names = dict.fromkeys(name for table in tables for name in table)
        return {
            name: SchemaNode(table[name] for table in tables if name in table) for name in names
        }

    @cached_property
    def others(self) -> "SchemaNode | None":
        """The shape of a key that is not in `properties`. None if there may be no such key."""
        words = ("additionalProperties", "unevaluatedProperties")
        parts = [part[word] for part in self.parts for word in words if word in part]
        return None if False in parts else SchemaNode(parts) if parts else ANY

    @cached_property
    def items(self) -> "SchemaNode":
        parts = [part["items"] for part in self.parts if "items" in part]
        return SchemaNode(parts) if parts else ANY

    @cached_property
    def defaults(self) -> Json:
        return {k: s.notes["default"] for k, s in self.properties.items() if "default" in s.notes}

    @cached_property
    def branches(self) -> list[tuple[Json, "SchemaNode"]]:
        """Each `if` that is still open, with what it would add."""
        return [(test, SchemaNode([then])) for _, test, then, _ in self._conditions]

    @cached_property
    def types(self) -> set[type]:
        allowed = {kind for kinds in _TYPES.values() for kind in kinds}
        for names in (part["type"] for part in self.parts if "type" in part):
            listed = [names] if isinstance(names, str) else names
            allowed &= {kind for name in listed for kind in _TYPES[name]}
        return allowed

    def broken_rule(self, value: Any) -> tuple[str, Any] | None:
        """The first keyword that the value itself, as opposed to its members, does not meet."""
        if not self._rules or _holds(self._all_rules, value):
            return None
        alone = ((word, rule, Draft202012Validator({word: rule})) for word, rule in self._rules)
        return next((word, rule) for word, rule, test in alone if not _holds(test, value))

    @cached_property
    def _all_rules(self) -> Draft202012Validator:
        return Draft202012Validator({"allOf": [{word: rule} for word, rule in self._rules]})

    @cached_property
    def _rules(self) -> list[tuple[str, Any]]:
        rules = [pair for part in self.parts for pair in part.items()]
        return [
            (word, rule)
            for word, rule in sorted(rules, key=lambda pair: pair[0] != "type")
            if word not in _NOT_TESTED and not word.startswith("x-")
        ]


def _holds(test: Draft202012Validator, value: Any) -> bool:
    try:
        return test.is_valid(value)
    except ValueError:
        # The validator takes no subclass of str, which a linked path is.
        with suppress(ValueError):
            return test.is_valid(json.loads(json.dumps(value)))
    return False  # Half of a surrogate pair, which is reported when the walk reaches it.


def _flattened(part: Json | bool) -> Iterator[Json]:
    if isinstance(part, bool):
        yield {} if part else {"not": {}}
        return
    for inner in part.get("allOf", ()):
        yield from _flattened(inner)
    yield {key: value for key, value in part.items() if key != "allOf"}


def _conditions(parts: list[Json]) -> list[tuple[Draft202012Validator, Json, Json, Json]]:
    found = [(p["if"], p.get("then", {}), p.get("else", {})) for p in parts if "if" in p]
    # An alternative that holds gives its annotations too.
    found += [(one, one, {}) for p in parts for one in (*p.get("anyOf", ()), *p.get("oneOf", ()))]
    return [(Draft202012Validator(test), test, then, other) for test, then, other in found]


ANY = SchemaNode()


@cache
def contract_schema() -> SchemaNode:
    return SchemaNode([schema("contract")])


@cache
def task_schema() -> SchemaNode:
    return SchemaNode([schema("task")])


def node_at(document: Any, key: Key) -> SchemaNode:
    """The shape of a place in a contract, whether or not it holds a value yet."""
    shape, value = contract_schema(), document
    for step in key:
        shape, value = shape.of(value).child(step), member(value, step)
    return shape if value is None else shape.of(value)


def has_trait(document: Any, trait: str, *key: str | int) -> bool:
    """Whether the schema of the kind at this key says `x-TRAIT`.

    `spec/contract.md` has the annotations that every validator needs. These are the others:

    - `runs`: the kind runs code. `own-code`: its work is done by a user's or a third party's.
    - `one-reply`, `tools-in-prompt`, `may-hang`: a scaffold that asks once, that describes the
      tools in its prompt, or that needs `trial_timeout_s`.
    - `outside`: a scaffold that has tools of its own, and may send requests in any order.
    - `needs-turns`: an environment that is of no use without calls to its tools.
    - `shows-tests`: a check whose feedback holds the output of hidden tests.
    - `task-tools`: a check that suits any environment if the tasks or the agent bring tools.
    """
    return bool(node_at(document, key).notes.get(f"x-{trait}"))


def member(value: Any, *key: str | int) -> Any:
    """What is under a key, or None."""
    for step in key:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def annotated(document: Json) -> Iterator[tuple[Key, Any, Json]]:
    """Each value of a contract outside its tasks, with its key and its schema's annotations."""

    def walk(value: Any, shape: SchemaNode, key: Key) -> Iterator[tuple[Key, Any, Json]]:
        shape = shape.of(value)
        yield key, value, shape.notes
        if isinstance(value, dict | list) and key != ("spec", "tasks"):
            for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(inner, shape.child(step), (*key, step))

    return walk(document, contract_schema(), ())
