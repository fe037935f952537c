"""Do the JSON Schema keywords in the contract's tools survive on their way to the model?"""

from collections.abc import Callable, Collection
from functools import partial

from evalpact.phrases import listed
from evalpact.preflight.counting import COUNTS_FIX, NO_COUNTS, lost_among
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.schemas import keywords_of
from evalpact.preflight.synthetic import GREETING, NOTE, asking
from evalpact.resources import Json
from evalpact.rig import Prompt, Tool

_OWN_TEXT: dict[str, Callable[[str], Json]] = {
    "description": lambda text: {"type": "string", "description": text},
    "enum": lambda text: {"type": "string", "enum": [text]},
    "const": lambda text: {"type": "string", "const": text},
    "pattern": lambda text: {"type": "string", "pattern": f"^{text}$"},
    "default": lambda text: {"type": "string", "default": text},
}
_AROUND: dict[str, Callable[[Json], Json]] = {
    "anyOf": lambda inner: {"anyOf": [inner, {"type": "null"}]},
    "oneOf": lambda inner: {"oneOf": [inner, {"type": "integer"}]},
    "allOf": lambda inner: {"allOf": [inner]},
    "items": lambda inner: {"type": "array", "items": inner},
    "properties": lambda inner: {"type": "object", "properties": {"inner": inner}},
    "additionalProperties": lambda inner: {"type": "object", "additionalProperties": inner},
    "$ref": lambda inner: {"$ref": "#/$defs/inner"},
}
_MINOR = ("pattern", "default", "additionalProperties")
"""Many sound templates leave these out, and a model can call a tool without them."""


@probe(
    "schema-keywords",
    when=lambda needs: any(keywords_of(tool) for tool in needs.tools),
    after=("tools", "counted-tools"),
    fix="rewrite those schemas without the keyword, or use a route that passes them on whole",
)
async def schema_keywords(route: Prober) -> Findings:
    used = {tool.name: keywords_of(tool) for tool in route.needs.tools}
    keywords = sorted(set().union(*used.values()))
    if route.scale is None:
        yield inconclusive(f"{NO_COUNTS} to trace {listed(keywords, 5)} by", fix=COUNTS_FIX)
        return
    lost = await lost_among(route, keywords, partial(_slots, keywords, "enum"))
    # A keyword that holds a schema is lost only if nothing inside it arrives.
    if around := [keyword for keyword in lost if keyword in _AROUND]:
        still = await lost_among(route, around, partial(_slots, around, "description"))
        lost = [keyword for keyword in lost if keyword in still or keyword not in around]
    if kept := [keyword for keyword in keywords if keyword not in lost]:
        yield supported(f"filler inside {listed(kept, most=12)} raised the input count")
    for required in (True, False):
        if some := [keyword for keyword in lost if (keyword not in _MINOR) == required]:
            users = listed([name for name, own in used.items() if own.intersection(some)])
            evidence = f"filler inside {listed(some, 5)} added no input tokens"
            yield unsupported(f"{evidence}: the route strips it from {users}", required=required)


def _slots(keywords: list[str], carrier: str, filled: Collection[str], text: str) -> Prompt:
    return asking(GREETING, (keyword_tool(keywords, carrier, filled, text),))


def keyword_tool(keywords: list[str], carrier: str, filled: Collection[str], text: str) -> Tool:
    """A tool with an argument for each keyword. Those that are `filled` hold the text."""
    properties = {}
    schema: Json = {"type": "object"}
    for number, keyword in enumerate(keywords):
        own = f"tea {text}" if keyword in filled else "tea"
        inner = _OWN_TEXT.get(keyword, _OWN_TEXT[carrier])(own)
        properties[f"p{number}"] = _AROUND[keyword](inner) if keyword in _AROUND else inner
        if keyword == "$ref":
            schema["$defs"] = {"inner": inner}
    return Tool(NOTE.name, NOTE.description, schema | {"properties": properties})
