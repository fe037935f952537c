"""Can the input counts show that a conversation is cut in mid-run?"""

from attrs import evolve

from evalpact.preflight.counting import COUNTS_FIX, FILLER, count, rate, user_slot
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe
from evalpact.preflight.report import Counts
from evalpact.preflight.synthetic import CODES, filler
from evalpact.rig import Message

_NOISE = 24


@probe(
    "history-counts",
    when=lambda needs: needs.turns or needs.tool_results or needs.unbounded,
    fix=COUNTS_FIX,
)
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
