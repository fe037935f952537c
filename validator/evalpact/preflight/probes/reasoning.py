"""Is the model shown its own reasoning from the step before?"""

from attrs import evolve

from evalpact.preflight.counting import count, delivery, loop_count
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.rewriting import with_more_reasoning
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import after_call, results_of
from evalpact.rig import Finding, Message, Prompt
from evalpact.rig.signed import unsigned


@probe(
    "replayed-reasoning",
    when=lambda needs: needs.tool_results,
    after=("tools", "second-turn"),
    fix="use a route and template that keep reasoning between tool calls, or turn reasoning off",
)
async def reasoning(route: Prober) -> Findings:
    """Only within a tool loop: many templates drop the reasoning of older turns by design."""
    said = route.call
    if said is None or not said.reasoning:
        if route.thinks:
            yield inconclusive("no call came with readable reasoning to trace", required=False)
        return
    if prompt := route.sender.signed_after.get(said):
        yield await _signed(route, prompt, said)
        return
    try:
        finding = await delivery(
            route,
            lambda text: after_call(with_more_reasoning(said, text)),
            "replayed reasoning",
            await loop_count(route),
            spoken=False,
        )
    except Rejected:
        yield supported("the route takes its reasoning back unchanged, and rejects it altered")
        return
    if finding.verdict == "unsupported" and _is_sealed(said):
        # What we can read may be a summary, and the model is given the sealed original.
        if await _removal_shows(route, said):
            finding = supported("leaving the sealed reasoning out changes what the route reads")
        elif route.step > 1:
            finding = inconclusive("the input counts are too coarse to trace sealed reasoning")
    if finding.verdict == "unsupported" and "counted-tools" in route.lacks:
        finding = inconclusive("the count leaves tools out, so it may leave reasoning out too")
    yield finding


async def _signed(route: Prober, prompt: Prompt, said: Message) -> Finding:
    """Signed thinking cannot be altered or moved, so it is sent in its place, and then left out."""

    def turn(message: Message) -> Prompt:
        return evolve(prompt, messages=(*prompt.messages, message, *results_of(said)))

    if route.scale is None:
        return inconclusive("without input counts, signed reasoning cannot be traced")
    whole = await count(route, turn(said))
    try:
        shows = await count(route, turn(unsigned(said))) < whole
    except Rejected:
        shows = True
    if shows:
        return supported("leaving the signed reasoning out changes what the route reads")
    if route.step > 1 or "counted-tools" in route.lacks:
        return inconclusive("the input counts are too coarse to trace signed reasoning")
    return unsupported("the route reads as much without the signed reasoning as with it")


def _is_sealed(said: Message) -> bool:
    return any(word in str(said.wire) for word in ("signature", "encrypted", "redacted"))


async def _removal_shows(route: Prober, said: Message) -> bool:
    whole = await count(route, after_call(said))
    try:
        return await count(route, after_call(evolve(said, reasoning="", wire=None))) < whole
    except Rejected:
        return True
