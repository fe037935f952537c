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


@cache
def schema(name: str) -> Json:
    """Return `spec/schemas/NAME.schema.json` with every reference written out in place."""
    path = SPEC / "schemas" / f"{name}.schema.json"
    whole: Json = _inline(_read(path), path)
    return whole


@cache
def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _inline(node: Any, path: Path) -> Any:
    if isinstance(node, list):
        return [_inline(item, path) for item in node]
    if not isinstance(node, dict):
        return node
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
