"""The schemas explain every key, and the classes hold exactly the keys that the schemas name."""

import json
import types
import typing
from collections.abc import Mapping

import attrs
import jsonschema_rs
import pytest

from evalpact.contract.schema.nodes import contract_schema, task_schema
from evalpact.contract.schema.structure import TABLES
from evalpact.contract.types import Gold, Settings, Task
from evalpact.resources import SPEC, schema

NAMES = sorted(path.name.partition(".")[0] for path in SPEC.glob("schemas/*.schema.json"))
# The loader uses these up, or moves them to a class of their own.
NOT_HELD = {"GoldCall": {"ignore"}, "Spec": {"tasks", "fields", "subset"}, "Task": {"gold"}}


def undescribed(node, key="", around=frozenset()):
    """A branch may narrow a key that the table around it describes, with no words of its own."""
    if not isinstance(node, dict):
        return
    properties = node.get("properties", {})
    described = around | {name for name, inner in properties.items() if is_described(inner)}
    for name, inner in properties.items():
        if name not in described and inner is not False:
            yield f"{key}.{name}"
        if name not in around:
            yield from undescribed(inner, f"{key}.{name}")
    for word in ("items", "additionalProperties"):
        yield from undescribed(node.get(word), f"{key}[]")
    branches = [each for word in ("allOf", "anyOf", "oneOf") for each in node.get(word, ())]
    for branch in (*branches, node.get("then"), node.get("else")):
        yield from undescribed(branch, key, described)


def is_described(node):
    return isinstance(node, dict) and bool(node.get("description", "").strip())


@pytest.mark.parametrize("name", NAMES)
def test_every_key_has_a_description(name):
    assert sorted(set(undescribed(schema(name)))) == []


def test_a_key_without_a_description_would_be_found():
    branch = {
        "then": {"properties": {"a": {"default": 1}, "b": {"items": {"properties": {"c": {}}}}}}
    }
    table = {"properties": {"a": {"description": "A."}}, "allOf": [branch]}
    assert list(undescribed(table)) == [".b", ".b[].c"]


def test_every_schema_file_is_a_json_schema():
    for path in SPEC.glob("schemas/**/*.json"):
        assert jsonschema_rs.meta.is_valid(json.loads(path.read_bytes())), path


def shapes_under(shape):
    yield shape
    inner = [*shape.properties.values(), *(then for _, then in shape.branches)]
    for each in inner + [shape.items] * bool(shape.items.parts):
        yield from shapes_under(each)


def test_every_default_is_a_value_that_its_key_takes():
    with_default = [each for each in shapes_under(contract_schema()) if "default" in each.notes]
    assert with_default
    for shape in with_default:
        assert shape.broken_rule(shape.notes["default"]) is None, shape.notes


def assert_matches(annotation, shape, key):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        (only,) = set(arguments) - {type(None)}
        assert_matches(only, shape, key)
    elif origin is typing.Literal:
        assert set(arguments) == set(shape.notes["enum"]), key
    elif origin is tuple:
        assert shape.types == {list}, key
        assert_matches(arguments[0], shape.items, f"{key}[]")
    elif key == "task.choices":  # A list is given its letters when it is read.
        assert (origin, shape.types) == (Mapping, {dict, list})
    elif origin is Mapping:
        assert shape.types == {dict}, key
        assert_matches(arguments[1], shape.others, f"{key}.*")
    elif key in ("task.history[]", "task.progress[]", "task.tools[]"):  # They have an API's form.
        assert shape.types == {dict}
    elif attrs.has(annotation):
        assert_has_the_keys(annotation, shape, key)
    elif "enum" in shape.notes:
        assert {type(each) for each in shape.notes["enum"]} == {annotation}, key
    elif annotation is not typing.Any:
        assert shape.types == ({int, float} if annotation is float else {origin or annotation}), key


def assert_has_the_keys(kind, shape, key):
    fields = attrs.fields_dict(kind)
    held = fields.keys() - ({"options"} if issubclass(kind, Settings) else set())
    held -= {"accepted", "any_arguments"}  # Both come from a gold call's arguments.
    assert held == shape.properties.keys() - NOT_HELD.get(kind.__name__, set()), key
    for name in held:
        inner, default = shape.properties[name], fields[name].default
        if default is attrs.NOTHING and f"{key}.{name}" != "grader.checks[].name":
            assert name in shape.required or name in shape.defaults, f"{key}.{name}"
        elif name in shape.defaults and not isinstance(default, attrs.Factory):
            assert default == shape.defaults[name], f"{key}.{name}"
        assert_matches(fields[name].type, inner, f"{key}.{name}")


@pytest.mark.parametrize("name", TABLES)
def test_a_component_has_the_keys_and_types_of_its_schema(name):
    assert_matches(TABLES[name], contract_schema().properties[name], name)


def test_a_task_and_its_gold_have_the_keys_and_types_of_their_schema():
    assert_matches(Task, task_schema(), "task")
    assert_matches(Gold, task_schema().properties["gold"], "gold")
