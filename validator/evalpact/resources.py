"""The specification's files and the example contracts, wherever the package is installed."""

import json
from functools import cache
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_PACKAGE = Path(__file__).parent
# A wheel holds the two folders inside the package; an editable install leaves them in the checkout.
_ROOT = _PACKAGE if (_PACKAGE / "spec").is_dir() else _PACKAGE.parents[1]

SPEC = _ROOT / "spec"
EXAMPLES = _ROOT / "contracts"
_MODULE_NAME = r"^[^:\s][^:]*:[A-Za-z_]\w*$"


@cache
def schema(name: str) -> Json:
    """Return `spec/schemas/NAME.schema.json` with every reference written out in place."""
    path = SPEC / "schemas" / f"{name}.schema.json"
    whole: Json = _inline(_read(path), path)
    return whole


def metrics() -> dict[str, Json]:
    """The metrics that have a unit, by key. These can be gated, and reports take them from here."""
    every = _read(SPEC / "schemas" / "summary.schema.json")["properties"]["metrics"]["properties"]
    return {key: metric for key, metric in every.items() if "x-unit" in metric}


@cache
def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _inline(node: Any, path: Path) -> Any:
    if isinstance(node, list):
        return [_inline(item, path) for item in node]
    if not isinstance(node, dict):
        return node
    if "x-kinds" in node:
        node = _with_kinds(dict(node), path.parent)
    if "x-metrics" in node:
        node = {"description": node["description"], "enum": ["score", *metrics()]}
    own = {key: _inline(value, path) for key, value in node.items() if key not in ("$ref", "$defs")}
    if "$ref" not in node:
        return own
    file, _, pointer = node["$ref"].partition("#")
    source = path.parent / file if file else path
    target = _read(source)
    for step in pointer.split("/")[1:]:
        target = target[step]
    named = _inline(target, source)
    named.pop("$schema", None)
    return named | own


def _with_kinds(table: Json, root: Path) -> Json:
    """Give a table a branch for each file in its folder of kinds, and one for a third party's."""
    key, folder = table.pop("x-kinds").values()
    kinds = sorted(path.stem for path in (root / folder).glob("*.json"))

    def branch(test: Json, then: Json) -> Json:
        return {"if": {"required": [key], "properties": {key: test}}, "then": then}

    branches = [branch({"const": kind}, {"$ref": f"{folder}/{kind}.json"}) for kind in kinds]
    branches.append(branch({"type": "string", "pattern": ":"}, {"$ref": "shared/third-party.json"}))
    names = {"if": {"pattern": ":"}, "then": {"pattern": _MODULE_NAME}, "else": {"enum": kinds}}
    properties = table["properties"] | {key: table["properties"][key] | names}
    return table | {"properties": properties, "allOf": branches, "unevaluatedProperties": False}
