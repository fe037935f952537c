"""What the hosted APIs ask of an output schema before they will enforce it."""

from typing import Any

from evalpact.resources import Json
from evalpact_runner.routes.wire import get_path

_STRUCTURE = {
    *("type", "title", "description", "enum", "const", "anyOf", "$defs", "$ref"),
    *("properties", "required", "additionalProperties", "items"),
}
_STRICT_KEYWORDS = _STRUCTURE | {
    *("minItems", "maxItems", "pattern", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_ANTHROPIC_KEYWORDS = _STRUCTURE | {"allOf", "definitions"}
_ANTHROPIC_FORMATS = (
    *("date-time", "time", "date", "duration"),
    *("email", "hostname", "uri", "ipv4", "ipv6", "uuid"),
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


def anthropic_format(schema: Json) -> Json:
    return {"type": "json_schema", "schema": _for_anthropic(schema)}


def _for_anthropic(node: Any) -> Any:
    """Close objects, and move a keyword that the API rejects into the description, as its SDK does.

    An object stays open if closing it would leave no valid reply. The API then rejects it aloud.
    """
    if not isinstance(node, dict):
        return node
    if "oneOf" in node and "anyOf" not in node:
        node = {"anyOf" if key == "oneOf" else key: value for key, value in node.items()}
    copy = {key: value for key, value in node.items() if _anthropic_takes(key, value)}
    if moved := ", ".join(f"{key}: {value}" for key, value in node.items() if key not in copy):
        copy["description"] = f"{node.get('description', '')}\n\n{{{moved}}}".lstrip()
    for key in node.keys() & {"properties", "$defs", "definitions"}:
        copy[key] = {name: _for_anthropic(child) for name, child in node[key].items()}
    if "anyOf" in node and "properties" not in node:
        copy["anyOf"] = [_for_anthropic(child) for child in node["anyOf"]]
        if all(get_path(child, "type") == node.get("type") for child in node["anyOf"]):
            copy.pop("type", None)  # each branch says it, and here it would have to be closed
    if "items" in node:
        copy["items"] = _for_anthropic(node["items"])
    lists_all = "properties" in node and set(node.get("required", ())) <= node["properties"].keys()
    if lists_all and node.keys().isdisjoint(_ADMITS_MORE):
        copy.setdefault("additionalProperties", False)
    return copy


def _anthropic_takes(key: str, value: Any) -> bool:
    if key == "format":
        return value in _ANTHROPIC_FORMATS
    return value in (0, 1) if key == "minItems" else key in _ANTHROPIC_KEYWORDS
