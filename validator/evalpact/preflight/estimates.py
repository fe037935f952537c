"""Signs that a count which stays flat is only an estimate, and so proves no loss."""

from evalpact.preflight.counting import count
from evalpact.preflight.prober import Prober
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import filler, first_message
from evalpact.rig import Message, Prompt

ESTIMATE = "but the count may be an estimate"
_MOST_TURNS = 256


async def counts_only_text(route: Prober) -> bool:
    """A count of the real prompt holds the template's markup around every message."""
    pairs = min(max(24, route.step), _MOST_TURNS)
    texts = [f" {filler(6)}" for _ in range(2 * pairs)]
    turns = [Message("user" if n % 2 else "assistant", text) for n, text in enumerate(texts)]
    try:
        apart = await count(route, Prompt((first_message("Hello."), *turns)))
        joined = await count(route, Prompt((first_message("Hello." + "".join(texts)),)))
    except Rejected:
        return False
    return 4 * pairs > route.step and -3 * pairs < apart - joined < pairs
