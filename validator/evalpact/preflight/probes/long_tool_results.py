"""Does a long tool result arrive whole? Some gateways shorten each one."""

from functools import partial

from evalpact.preflight.counting import COUNTS_FIX, NO_COUNTS, Bulk, Slot, user_slot
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.sending import Rejected, Unanswered
from evalpact.preflight.synthetic import SMALL_CAP, after_call, invented_calls
from evalpact.rig import Finding

LEAST = 1_000
MOST = 32_000


@probe(
    "long-tool-results",
    when=lambda needs: needs.tools,
    after=("tools", "second-turn", "tool-results", "context"),
    fix="turn off the gateway's limit on the length of a tool result",
)
async def long_tool_results(route: Prober) -> Findings:
    if route.carried is None:
        yield inconclusive("not tried, as the probe of the context got no reply", required=False)
        return
    try:
        yield await _at(route, min(max(LEAST, int(0.9 * route.carried)), MOST))
    except Unanswered as unanswered:
        yield inconclusive(str(unanswered), required=False)


async def _at(route: Prober, size: int) -> Finding:
    result = Bulk(route, partial(after_call, route.call or invented_calls()))
    try:
        await result.start()
    except Rejected as rejected:
        raise Unanswered(f"the route rejects the result of a made-up call: {rejected}") from None
    words = max(result.words_for(size), LEAST // 2)
    try:
        if await result.arrives(words, SMALL_CAP if route.scale else route.room):
            if route.scale or result.echoed:
                return supported(f"a result of {words:,} words arrived whole")
            return inconclusive(f"accepted, but {NO_COUNTS}", required=False, fix=COUNTS_FIX)
        fault = f"a result of {words:,} words added only {result.counted - result.empty:,} tokens"
    except Rejected as rejected:
        fault = f"the route rejects a result of {words:,} words ({rejected})"
    if await _arrives(route, user_slot, result.tokens_in(words)):
        return unsupported(f"{fault}, though as much arrives whole in a user message")
    return inconclusive(f"the context is too small for a result of {words:,} words", required=False)


async def _arrives(route: Prober, slot: Slot, tokens: int) -> bool:
    control = Bulk(route, slot)
    await control.start()
    try:
        return await control.arrives(control.words_for(1.05 * tokens), SMALL_CAP)
    except Rejected:
        return False
