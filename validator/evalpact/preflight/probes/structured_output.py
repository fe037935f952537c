"""Is an output schema enforced? The prompt asks for one thing, and the schema allows another."""

from attrs import evolve

from evalpact.preflight import reply_faults
from evalpact.preflight.prober import (
    Findings,
    Prober,
    always_fails,
    inconclusive,
    probe,
    supported,
    unsupported,
)
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import CALL, GREETING, asking, new_canary
from evalpact.resources import Json
from evalpact.rig import Finding, Reply, Tool

_WITH_TOOLS = "structured-output-with-tools"
_TRIES = 3


@probe(
    "structured-output",
    when=lambda needs: needs.schema is not None,
    fix="use a route that enforces a JSON Schema, or a scaffold that needs none",
)
async def structured_output(route: Prober) -> Findings:
    assert route.needs.schema is not None
    alone = await _enforced(route, ())
    if alone.verdict == "supported":
        alone = await _against_own(route, route.needs.schema) or alone
    yield alone
    if alone.verdict != "unsupported" and route.small_tools:
        fix = 'remove scaffold.output_schema, or set scaffold.kind = "json-actions"'
        found = await _with_tools(route)
        fixed = found.verdict == "unsupported"
        yield evolve(found, capability=_WITH_TOOLS, fix=fix if fixed else None)


def _only(code: str) -> Json:
    return {
        "type": "object",
        "properties": {"code": {"type": "string", "enum": [code]}},
        "required": ["code"],
        "additionalProperties": False,
    }


async def _enforced(route: Prober, tools: tuple[Tool, ...]) -> Finding:
    broken = 0
    for _ in range(_TRIES):
        code = new_canary()
        reply = await route.ask_full(evolve(asking(GREETING, tools), schema=_only(code)))
        text = reply.message.text
        if reply_faults.parsed(text) == {"code": code} or (_is_unfinished(reply) and code in text):
            return supported("the reply held a value that only the schema names")
        broken += not _is_unfinished(reply)
    if broken == _TRIES:
        return unsupported(f"the route accepts a schema and ignores it: a reply was {text[:60]!r}")
    return inconclusive("no reply came to an end under the schema")


async def _against_own(route: Prober, schema: Json) -> Finding | None:
    """The finding against the contract's own schema, if there is one."""
    # Imported here, as jsonschema is slow to load and few contracts come this far.
    from evalpact.rig.conformity import SchemaCheck

    prose, mistake = 0, None
    for _ in range(_TRIES):
        try:
            reply = await route.ask_full(evolve(asking(GREETING), schema=schema))
        except Rejected as rejected:
            evidence = f"the route enforces a simple schema, and rejects the contract's: {rejected}"
            return unsupported(evidence, fix="simplify the schema, or the tools' that it holds")
        value = reply_faults.parsed(reply.message.text)
        if _is_unfinished(reply) or not (mistake := SchemaCheck(schema).mistake(value)):
            return None
        prose += value is None
    if prose == _TRIES:
        evidence = "the route enforces a simple schema, but under the contract's a reply was"
        return unsupported(f"{evidence} {reply.message.text[:60]!r}", fix="simplify the schema")
    return inconclusive(f"the contract's schema is enforced only in part: {mistake}")


async def _with_tools(route: Prober) -> Finding:
    async def calls(schema: Json | None) -> bool:
        prompt = evolve(route.asking_for_calls(CALL), schema=schema)
        return bool((await route.ask_full(prompt)).message.calls)

    try:
        enforced = await _enforced(route, route.small_tools)
        if enforced.verdict == "unsupported":
            return enforced
        blocked = await always_fails(lambda: calls(route.needs.schema), lambda: calls(None))
    except Rejected as rejected:
        return unsupported(f"the route rejects a schema together with tools: {rejected}")
    if blocked:
        return unsupported("the model always calls a tool when asked, and never under a schema")
    if blocked is None:
        return inconclusive("the model does not reliably call a tool, with a schema or without")
    return supported("the model called a tool under the schema")


def _is_unfinished(reply: Reply) -> bool:
    """A call, a refusal, or the start of some JSON that a cap cut off, breaks no schema."""
    start = reply.message.text.lstrip()[:1]
    cut = reply.stop == "length" and start in ("", "{", "[", '"', "<")
    return cut or bool(reply.message.calls) or reply.stop == "refusal"
