"""The contract's schema in a form for editors, which complete no key that is behind an `if`.

It is looser than the real one. It requires no key, since a base may hold it.
"""

from evalpact.resources import Json

_PER_KIND = ("allOf", "unevaluatedProperties")


def for_editors(node: Json) -> Json:
    only_requires = ("if", "else") if "required" in node.get("else", {}) else ()
    node = {word: rule for word, rule in node.items() if word not in ("required", *only_requires)}
    if "items" in node:
        node["items"] = for_editors(node["items"])
    if "properties" not in node:
        return node
    if all(word in node for word in _PER_KIND) and {"kind", "api"} & node["properties"].keys():
        kinds = [for_editors(_kind(node["properties"], branch)) for branch in node["allOf"]]
        return {"description": node.get("description", ""), "anyOf": kinds}
    return node | {"properties": {k: for_editors(v) for k, v in node["properties"].items()}}


def _kind(shared: Json, branch: Json) -> Json:
    own = _keys(branch["then"])
    keys = shared | {name: shared.get(name, {}) | inner for name, inner in own.items()}
    ((name, test),) = branch["if"]["properties"].items()
    about = branch["then"].get("description", shared[name]["description"])
    keys[name] = {"type": "string", "description": about, **test}
    return {"type": "object", "properties": keys, "additionalProperties": False}


def _keys(node: Json) -> Json:
    """Every key that a kind may have, under any condition."""
    keys: Json = {}
    for inner in (*node.get("allOf", ()), *(node[w] for w in ("then", "else") if w in node)):
        keys |= _keys(inner)
    keys |= node.get("properties", {})
    return {name: inner for name, inner in keys.items() if isinstance(inner, dict)}
