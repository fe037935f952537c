"""The types of stored JSON have the keys of their schemas."""

from typing import get_args, get_type_hints, is_typeddict

import pytest

from evalpact.resources import schema
from evalpact_runner import shapes


def typed_in(hint):
    return [hint] if is_typeddict(hint) else [t for arg in get_args(hint) for t in typed_in(arg)]


def table_in(node):
    inner = node.get("items") or node.get("additionalProperties")
    return table_in(inner) if "properties" not in node and isinstance(inner, dict) else node


def differences(shape, node, path):
    hints, known = get_type_hints(shape), node["properties"]
    yield from (f"{path}.{key}" for key in known.keys() - hints.keys())
    yield from (f"{path}.{key}" for key in shape.__required_keys__ - set(node.get("required", ())))
    for key in hints.keys() & known.keys():
        table = table_in(known[key])
        for inner in typed_in(hints[key]) if "properties" in table else ():
            yield from differences(inner, table, f"{path}.{key}")


@pytest.mark.parametrize(
    ("name", "shape"),
    [("summary", shapes.Summary), ("run", shapes.RunHeader), ("comparison", shapes.Comparison)],
)
def test_a_shape_has_each_key_of_its_schema_and_requires_no_other(name, shape):
    assert list(differences(shape, schema(name), name)) == []
    assert get_type_hints(shape).keys() == schema(name)["properties"].keys()


def test_an_event_has_the_keys_of_every_kind():
    kinds = schema("trace")["properties"]["events"]["items"]["allOf"]
    assert {key for kind in kinds for key in kind["then"]["properties"]} == set(
        get_type_hints(shapes.Event)
    )
