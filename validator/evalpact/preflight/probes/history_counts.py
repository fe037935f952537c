"""Can the input counts show that a conversation is cut in mid-run?"""

from attrs import evolve

from evalpact.preflight.counting import COUNTS_FIX, FILLER, count, loop_count, rate, user_slot
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, unsupported
from evalpact.preflight.report import Counts
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import CODES, NOTE, after_call, filler, invented_calls
from evalpact.rig import Message

_NOISE = 24


@probe("history-counts", when=lambda needs: needs.turns or needs.tools, fix=COUNTS_FIX)
async def history_counts(route: Prober) -> Findings:
    """A request that goes on from the last must count for more."""
    if route.scale is None:
        return
    prompt, first = route.sent.prompt, route.sender.replies[-1].usage.input_tokens
    if first is None or first < FILLER * rate(route):
        first = await count(route, prompt := user_slot(filler(FILLER)))
    more = (Message("assistant", "Noted."), Message("user", CODES))
    again = await count(route, evolve(prompt, messages=(*prompt.messages, *more)))
    if again < first - max(_NOISE, FILLER * rate(route) / 2):
        evidence = f"a longer request was counted as {again} tokens after {first}, as from a cache"
        yield inconclusive(f"{evidence}, so a cut history cannot be seen", required=False)
    else:
        exact = again > first and route.scale.growth == route.scale.words
        route.counts = Counts(slack=0 if exact else _NOISE)


@probe(
    "tools-after-results",
    when=lambda needs: needs.tools,
    after=("tools", "counted-tools", "second-turn", "tool-results"),
    fix="serve a chat template that always renders the tools, if a task takes several calls",
)
async def tools_after_results(route: Prober) -> Findings:
    """Some templates write the tools into the last message only, and only if it is the user's."""
    if route.counts is None:
        return
    words = max(FILLER, 2 * route.step)
    tool = evolve(NOTE, description=f"{NOTE.description} {filler(words)}")
    try:
        before = await loop_count(route) or 0
        after = await count(
            route, evolve(after_call(route.call or invented_calls()), tools=(tool,))
        )
    except Rejected:
        return
    if after - before < words * rate(route) / 2:
        route.counts = evolve(route.counts, tools_leave=True)
        yield unsupported("after a tool's result, the model is not shown the tools", required=False)
