"""Can a reply run to the needed length? Only a cut counts: a model may stop when it likes."""

from evalpact.preflight import reply_faults
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.sending import Unanswered
from evalpact.preflight.synthetic import SMALL_CAP, counting_to
from evalpact.rig import Finding, Reply

LONGEST_UNDECLARED = 10_000
"""Past the usual hidden limits of 2,048, 4,096 and 8,192, at a cost that one can bear."""


@probe(
    "output-length",
    when=lambda needs: needs.output.most > SMALL_CAP,
    after=("output-cap",),
    fix="serve a larger output limit or context, or lower model.max_output_tokens",
)
async def output_length(route: Prober) -> Findings:
    demand = route.needs.output
    size = demand.most if demand.declared else min(demand.most, LONGEST_UNDECLARED)
    try:
        finding = await _at(route, size)
    except Unanswered as unanswered:
        finding = inconclusive(str(unanswered), required=demand.declared)
    claimed = route.facts.output_tokens
    if finding.verdict == "inconclusive" and claimed and claimed < demand.most:
        evidence = f"the server states a limit of {claimed:,} tokens; {demand.most:,} are needed"
        finding = unsupported(evidence, tasks=demand.tasks_over(claimed))
    yield finding


async def _at(route: Prober, size: int) -> Finding:
    demand = route.needs.output
    cuts: list[int] = []
    # A cut must repeat to count. A short one is cheap to repeat, and likelier to be an accident.
    while len(cuts) < (2 if cuts and min(cuts) > 500 else 4):
        reply = await route.ask(counting_to(size), size, large=True)
        written = reply_faults.tokens_written(reply)
        # Rounded up that far, the count of half a reply is the count of a whole one.
        blurred = route.output_step > max(SMALL_CAP, size // 2)
        if (written is None or blurred) and reply.stop == "length" and reply.message.text:
            return await _by_text(route, size, reply)
        if written is not None and written + max(8, size // 20) >= size:
            return supported(f"a reply ran to {written:,} tokens")
        if reply.stop != "length" or written is None:
            after = f" after {written:,} of" if written else " before"
            evidence = f"the model stopped by itself{after} {size:,} tokens"
            return inconclusive(evidence, required=demand.declared)
        cuts.append(written)
    limit = max(cuts)
    if limit + route.output_step > size and _rounds_down(route):
        return inconclusive("the output counts are too coarse to tell", required=demand.declared)
    evidence = f"replies are cut off at {limit:,} tokens, and {demand.most:,} are needed"
    return unsupported(evidence, tasks=demand.tasks_over(limit))


def _rounds_down(route: Prober) -> bool:
    """Rounding up never hides tokens, and rounding down shows as a 0 for the small replies."""
    return any(each.usage.output_tokens == 0 for each in route.sender.replies)


async def _by_text(route: Prober, size: int, full: Reply) -> Finding:
    """Without counts: if half the cap gives as much text as all of it, another limit binds."""
    demand, length = route.needs.output, len(full.message.text)
    for cap in (size // 2, size):
        other = await route.ask(counting_to(size), cap, large=True)
        alike = other.stop == "length" and 0.85 < len(other.message.text) / length < 1.15
        if not alike or route.sent.model.max_output_tokens != cap:
            evidence = "a reply ran until it was cut off, but has no usable count of its tokens"
            return inconclusive(evidence, required=demand.declared)
    evidence = f"replies are cut off at about {length:,} characters under caps of {size // 2:,}"
    return unsupported(f"{evidence} and {size:,} alike", tasks=demand.tasks_over(size // 2))
