"""What the hosted APIs ask of an output schema before they will enforce it."""

from typing import Any

from evalpact.resources import Json
from evalpact_runner.routes._wire import dig

_STRICT_KEYWORDS = frozenset(
    {"type", "title", "description", "enum", "const", "anyOf", "$defs", "$ref"}
    | {"properties", "required", "additionalProperties", "items", "minItems", "maxItems"}
    | {"pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
)
_ADMITS_MORE = ("allOf", "anyOf", "oneOf", "$ref", "patternProperties", "minProperties", "if")


def openai_format(schema: Json) -> Json:
    """Ask for strict mode only where OpenAI offers it, since it rejects any other schema."""
    strict = schema.get("type") == "object" and "anyOf" not in schema and _is_strict(schema)
    return {"name": "reply", "schema": schema, "strict": strict}


def _is_strict(node: Any) -> bool:
    if not isinstance(node, dict) or not node.keys() <= _STRICT_KEYWORDS:
        return False
    kinds = node.get("type", ())
    properties = node.get("properties", {})
    if not kinds and "anyOf" not in node and "$ref" not in node:
        return False
    if "object" in kinds and (
        node.get("additionalProperties") is not False
        or set(node.get("required", ())) != properties.keys()
    ):
        return False
    children = [*properties.values(), *node.get("anyOf", ()), *node.get("$defs", {}).values()]
    if "array" in kinds:
        children.append(node.get("items"))
    return all(map(_is_strict, children))


def closed(node: Any) -> Any:
    """Forbid unlisted properties, as Anthropic demands. What meets the result meets `node`."""
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key in node.keys() & {"properties", "$defs"}:
        copy[key] = {name: closed(child) for name, child in node[key].items()}
    if "anyOf" in node and "properties" not in node:
        copy["anyOf"] = [closed(child) for child in node["anyOf"]]
        if all(dig(child, "type") == node.get("type") for child in node["anyOf"]):
            copy.pop("type", None)  # each branch says it, and here it would have to be closed
    if "items" in node:
        copy["items"] = closed(node["items"])
    lists_all = "properties" in node and set(node.get("required", ())) <= node["properties"].keys()
    if lists_all and node.keys().isdisjoint(_ADMITS_MORE):
        copy.setdefault("additionalProperties", False)
    return copy
