"""Evidence from input counts: filler in a slot raises the count if the slot is delivered.

Counting happens before generation, so no weakness of the model can change it.
"""

from collections.abc import Callable, Collection, Sequence

from evalpact.preflight.canaries import PASSED_OVER, Slot, is_seen, is_whole_reply
from evalpact.preflight.prober import Prober, inconclusive, supported, unsupported
from evalpact.preflight.sending import Rejected, Unanswered
from evalpact.preflight.synthetic import (
    CODES,
    after_call,
    asking,
    filler,
    first_message,
    invented_calls,
    new_canary,
    with_canary,
)
from evalpact.rig import Finding, Message, Prompt

ESTIMATE = "but the count may be an estimate"
_MOST_TURNS = 256

FILLER = 64
"""Words in a first look. It is small, as a CPU may read only some 60 tokens a second."""
CONFIRMING = 512
"""Words in the second look that every loss must survive."""
NO_COUNTS = "the route reports no usable input counts"
COUNTS_FIX = "use a route that reports token usage"

Slots = Callable[[Collection[str], str], Prompt]
"""A prompt with the given text in each of the named places."""

JITTER = 3
"""Tokens by which the seams around filler may move a count."""
_GROUP = 16


def user_slot(text: str) -> Prompt:
    return asking(f"{text}\n{CODES}")


def rate(route: Prober) -> float:
    """Tokens for a word of filler. It is 1 by design, unless the counts show otherwise."""
    scale = route.scale
    if scale is None or abs(scale.growth - scale.words) <= route.step + JITTER:
        return 1.0
    return scale.growth / scale.words


async def count(route: Prober, prompt: Prompt, *, large: bool = False) -> int:
    tokens = (await route.glance(prompt, large=large)).usage.input_tokens
    if tokens is None:
        raise Unanswered("a reply came without its input count")
    return tokens


async def loop_count(route: Prober) -> int | None:
    """The count of a plain second turn, from which each slot of a tool loop is measured."""
    if route.scale and route.plain_loop is None:
        route.plain_loop = await count(route, after_call(route.call or invented_calls()))
    return route.plain_loop


async def growth(
    route: Prober, slot: Slot, words: int, before: int | None = None
) -> tuple[int, bool]:
    """What `words` of filler add to the count, and whether the model repeated the slot's code."""
    code = new_canary()
    if before is None:
        before = await count(route, slot(with_canary(code)))
    try:
        after = await count(route, slot(with_canary(code, words)))
    except Rejected as rejected:
        raise Unanswered(f"the route rejects the filler: {rejected}") from rejected
    return after - before, any(code in reply.message.text for reply in route.sender.replies[-2:])


async def delivery(
    route: Prober, slot: Slot, what: str, before: int | None = None, *, spoken: bool = True
) -> Finding:
    """Whether the model is shown what is put in a slot.

    `before` is the count without filler, if it is known. A slot is `spoken` if it is the text of
    a message, from which an able model would repeat a code.
    """
    if route.scale is None:
        return await _by_echo(route, slot, what, spoken=spoken)
    for words, known in ((_first_look(route), before), (_confirming(route), None)):
        added, echoed = await growth(route, slot, words, known)
        if added >= words * rate(route) / 2:
            evidence = f"filler in {what} raised the input by {added} tokens"
            silent = spoken and not echoed and is_whole_reply(route.sender.replies[-1])
            if silent and route.can_echo and await is_seen(route, slot) is False:
                fix = "check whether a gateway drops it after counting it"
                return inconclusive(f"{evidence}, yet {PASSED_OVER} from there", fix=fix)
            if echoed:
                evidence += ", and the model repeated a code from it"
            return supported(evidence)
        if echoed:
            return supported(f"the model repeated a code from {what}")
    evidence = f"{words} words of filler in {what} added {added} input tokens"
    if _is_flat(route, added, words):
        return unsupported(f"{evidence}: the route drops it silently")
    return inconclusive(f"{evidence}, where about {words * rate(route):.0f} were due")


async def lost_among(
    route: Prober, names: Sequence[str], slots: Slots, before: int | None = None
) -> list[str]:
    """Which of many slots are dropped. They are filled in groups, and a short group is halved.

    `before` is the count with all of them empty, if it is known.
    """

    async def search(group: Sequence[str]) -> list[str]:
        words = max(_first_look(route), 4 * route.step)
        added = await count(route, slots(group, filler(words))) - empty
        if added >= (len(group) - 0.5) * words * rate(route):
            return []
        if len(group) == 1 or added < words * rate(route) / 2:
            words = max(words, _confirming(route) // len(group))
            again = await count(route, slots((), ""))
            added = await count(route, slots(group, filler(words))) - again
            if _is_flat(route, added, words):
                return list(group)
        half = len(group) // 2
        return await search(group[:half]) + await search(group[half:]) if half else []

    try:
        empty = await count(route, slots((), "")) if before is None else before
        groups = [names[start : start + _GROUP] for start in range(0, len(names), _GROUP)]
        return [name for group in groups for name in await search(group)]
    except Rejected as rejected:
        raise Unanswered(f"the route rejects the filler: {rejected}") from rejected


async def _by_echo(route: Prober, slot: Slot, what: str, *, spoken: bool) -> Finding:
    code = new_canary()
    seen: bool | None = code in (await route.glance(slot(with_canary(code)))).message.text or None
    if not seen and spoken and route.can_echo:
        seen = await is_seen(route, slot)
    if seen:
        return supported(f"the model repeated a code from {what}")
    if seen is False:
        return unsupported(f"{PASSED_OVER} from {what}: the route drops it silently")
    evidence = f"{NO_COUNTS}, and the model did not repeat a code from {what}"
    return inconclusive(evidence, fix=COUNTS_FIX)


def _first_look(route: Prober) -> int:
    exact = route.scale is not None and route.scale.growth == route.scale.words
    return max(FILLER // 2 if exact else FILLER, 2 * route.step)


def _confirming(route: Prober) -> int:
    return max(CONFIRMING, 4 * route.step)


def _is_flat(route: Prober, added: int, words: int) -> bool:
    return abs(added) <= max(JITTER, words * rate(route) / 8)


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
