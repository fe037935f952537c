"""A schema's complaint in words that a person can act on."""

from typing import Any

from evalpact.diagnostics import quoted, suggestion

_TYPE_NAMES = {
    "object": "a table",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
}
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "const": "{}",
}


def rule_message(
    word: str, rule: Any, value: Any, name: str, description: str
) -> tuple[str, str, str]:
    """The code, the message and the help line for a value that does not meet a keyword."""
    if word == "type":
        types = [rule] if isinstance(rule, str) else rule
        wanted = " or ".join(_TYPE_NAMES[each] for each in types)
        found = {"dict": "a table", "list": "a list"}.get(type(value).__name__) or quoted(value)
        return (
            "wrong-type",
            f"{name} must be {wanted}, not {found}",
            _retyped(value, types) or description,
        )
    if word == "enum":
        help = suggestion(str(value), map(str, rule))
        return "bad-value", f"{name} cannot be {quoted(value)}", help
    if word in _BOUNDS:
        wanted = _BOUNDS[word].format(quoted(rule))
        return "bad-value", f"{name} must be {wanted}, not {quoted(value)}", description
    if word in ("anyOf", "oneOf") and all(set(one) == {"required"} for one in rule):
        keys = " or ".join(" with ".join(one["required"]) for one in rule)
        if any(all(key in value for key in one["required"]) for one in rule):
            return "conflicting-keys", f"{name} takes {keys}, but only one", "keep one of them"
        return "missing-key", f"{name} needs {keys}", description
    if word == "not" and set(rule) == {"required"}:
        keys = " with ".join(rule["required"])
        return "conflicting-keys", f"{name} cannot have {keys} here", "remove one key"
    if word == "dependentRequired":
        key, needs = next((k, n) for k in rule if k in value for n in rule[k] if n not in value)
        return "missing-key", f"{name} needs {needs}, since it has {key}", f"add {needs}"
    return "bad-value", f"{name} {_fault(word, rule, value)}", description


def _fault(word: str, rule: Any, value: Any) -> str:
    if word in ("minLength", "minItems", "minProperties"):
        return (
            "is empty" if rule == 1 else f"needs a length of at least {rule}, and has {len(value)}"
        )
    if word in ("maxLength", "maxItems", "maxProperties"):
        return f"may have a length of {rule} at most, and has {len(value)}"
    if word == "propertyNames":
        return f"has a key that does not have the form {rule.get('pattern', rule)}"
    if word == "uniqueItems":
        return "holds the same value twice"
    if word == "pattern":
        return f"is {quoted(value)}, which does not have the form {rule}"
    return f"cannot be {quoted(value)}"


def _retyped(value: Any, types: list[str]) -> str:
    if isinstance(value, str) and {"integer", "number", "boolean"} & set(types):
        bare = value in ("true", "false") or value.lstrip("-").replace(".", "", 1).isdigit()
        return f"write it without quotes: {value[:40]}" if bare else ""
    if "string" in types and isinstance(value, int | float):
        return "put it in quotes"
    if "array" in types and isinstance(value, dict):
        return "a list of tables has two brackets around its header in TOML: [[…]]"
    if "array" in types and isinstance(value, str):
        return f"put it in brackets: [{quoted(value)}]"
    return ""
