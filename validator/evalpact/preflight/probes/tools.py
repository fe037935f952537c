"""Is each of the contract's own tools accepted, and shown to the model?"""

from collections.abc import Collection

from attrs import evolve

from evalpact.phrases import listed, plural
from evalpact.preflight.counting import (
    COUNTS_FIX,
    ESTIMATE,
    FILLER,
    NO_COUNTS,
    count,
    counts_only_text,
    delivery,
    growth,
    lost_among,
    rate,
)
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import CALL, CODES, GREETING, NOTE, SMALL_CAP, asking
from evalpact.rig import Finding, Prompt, Tool

_MOST_NAMED = 5


@probe(
    "tools",
    when=lambda needs: needs.tools,
    fix='serve a chat template that renders tools, or set scaffold.kind = "json-actions"',
)
async def tools(route: Prober) -> Findings:
    offered = route.needs.tools
    try:
        reply = await route.ask(asking(GREETING, offered), SMALL_CAP)
    except Rejected as rejected:
        yield await _why_rejected(route, rejected)
        return
    definitions = plural(len(offered), "tool definition")
    if route.scale is None or reply.usage.input_tokens is None:
        yield await _without_counts(route, definitions)
        return

    def slots(names: Collection[str], text: str) -> Prompt:
        filled = (
            evolve(tool, description=f"{tool.description} {text}") if tool.name in names else tool
            for tool in offered
        )
        return asking(GREETING, tuple(filled))

    names = [tool.name for tool in offered]
    lost = await lost_among(route, names, slots, before=reply.usage.input_tokens)
    if not lost:
        yield supported(f"{definitions} accepted, and filler in each raised the input count")
    elif len(lost) < len(offered):
        evidence = f"filler in {listed(lost, 5)} added no input tokens, unlike in the other tools"
        fix = "offer fewer tools with scaffold.tools, or use a route that renders them all"
        yield unsupported(f"{evidence}: the route drops some silently", fix=fix)
    else:
        added = reply.usage.input_tokens - await count(route, asking(GREETING))
        yield await _why_all_lost(route, definitions, added)


def _small_tool(text: str) -> Prompt:
    parameters = {"type": "object", "properties": {"text": {"type": "string", "enum": [text]}}}
    return asking(CODES, (Tool(NOTE.name, text, parameters),))


async def _calls(route: Prober) -> bool:
    reply = await route.ask_full(route.asking_for_calls(CALL))
    return bool(reply.message.calls)


async def _without_counts(route: Prober, definitions: str) -> Finding:
    if await _calls(route):
        return supported(f"{definitions} accepted, and the model called a tool")
    echo = await delivery(route, _small_tool, "a tool definition", spoken=False)
    if echo.verdict == "supported":
        return echo
    evidence = f"{definitions} accepted, but {NO_COUNTS} and the model made no call"
    return inconclusive(evidence, fix=COUNTS_FIX)


async def _why_all_lost(route: Prober, definitions: str, added: int) -> Finding:
    evidence, words = f"{definitions} added {added} input tokens", max(FILLER, 2 * route.step)
    grown, echoed = await growth(route, _small_tool, words)
    if grown >= words * rate(route) / 2:
        return unsupported(
            f"{evidence}, and longer descriptions added none: they are stripped or cut off",
            fix="serve a template that renders descriptions, and a context that holds the tools",
        )
    if not echoed and added < FILLER / 2 and not await _calls(route):
        if not await counts_only_text(route):
            return unsupported(f"{evidence}: the route drops them silently")
        route.lacks.add("counted-tools")
        return inconclusive(f"{evidence} and the model made no call, {ESTIMATE}", fix=COUNTS_FIX)
    route.lacks.add("counted-tools")
    if echoed:
        return supported(f"{definitions} accepted, and the model repeated a code from a tool")
    yet = "however long they were" if added >= FILLER / 2 else "yet the model called one"
    return inconclusive(f"{evidence}, {yet}: the count may be an estimate")


async def _why_rejected(route: Prober, rejected: Rejected) -> Finding:
    offered = route.needs.tools
    if rejected.overflow:
        evidence = f"the tool definitions alone do not fit: {rejected}"
        fix = "serve a larger context, or offer fewer tools with scaffold.tools"
        return unsupported(evidence, capability="context", fix=fix)
    if await _is_rejected(route, (NOTE,)):
        return unsupported(f"the route rejects any request with tools: {rejected}")
    if culprits := await _rejected_among(route, offered):
        evidence = f"the route rejects the definition of {listed(culprits, 5)}: {rejected}"
        return unsupported(evidence, fix="simplify its schema, or leave it out of scaffold.tools")
    evidence = f"the route accepts these tools apart, but not all {len(offered)}: {rejected}"
    return unsupported(evidence, fix="offer fewer tools with scaffold.tools")


async def _rejected_among(route: Prober, suspects: tuple[Tool, ...]) -> list[str]:
    """The tools that are rejected alone, among some that are rejected together."""
    if len(suspects) == 1:
        return [suspects[0].name]
    found: list[str] = []
    for half in (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]):
        if len(found) < _MOST_NAMED and await _is_rejected(route, half):
            found += await _rejected_among(route, half)
    return found


async def _is_rejected(route: Prober, offered: tuple[Tool, ...]) -> bool:
    try:
        await route.ask(asking(GREETING, offered), SMALL_CAP)
    except Rejected:
        return True
    return False
