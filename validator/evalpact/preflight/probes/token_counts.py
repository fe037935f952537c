"""Can the route's input counts serve as evidence? Every probe of delivery starts from this."""

from evalpact.preflight.counting import CONFIRMING, COUNTS_FIX, FILLER, NO_COUNTS, growth, user_slot
from evalpact.preflight.needs import Needs
from evalpact.preflight.prober import Findings, Prober, TokenScale, inconclusive, probe, supported
from evalpact.preflight.probes.context import needs_room
from evalpact.preflight.sending import Rejected, Unanswered
from evalpact.preflight.synthetic import new_canary, with_canary


def _counts_matter(needs: Needs) -> bool:
    slots = needs.system or needs.later_system or needs.turns or needs.tools or needs.images.most
    return bool(slots) or needs_room(needs)


@probe("token-counts", when=_counts_matter, fix=COUNTS_FIX)
async def token_counts(route: Prober) -> Findings:
    first = route.sender.replies[0].usage.input_tokens
    # A flat count may only be rounded, by as much as the first count itself.
    sizes = [] if first is None else [FILLER, CONFIRMING]
    if first is not None and first >= CONFIRMING:
        sizes.append(4096)
    for words in sizes:
        route.scale = TokenScale(words=words, growth=words)
        try:
            added, route.can_echo = await growth(route, user_slot, words)
        except (Rejected, Unanswered):
            break
        if added >= words / 4:
            route.scale = TokenScale(words=words, growth=added)
            evidence = f"{words} words of filler raised the input by {added} tokens"
            yield supported(evidence, required=False)
            return
    route.scale, code = None, new_canary()
    route.can_echo = code in (await route.glance(user_slot(with_canary(code)))).message.text
    evidence = f"{NO_COUNTS}, so only an echo from the model can prove delivery"
    yield inconclusive(evidence, required=False, fix=COUNTS_FIX)
