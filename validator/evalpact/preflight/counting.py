"""Evidence from input counts: filler in a slot raises the count if the slot is delivered.

Counting happens before generation, so no weakness of the model can change it.
"""

from collections.abc import Callable, Collection, Sequence

from evalpact.preflight.prober import Prober, Scale, inconclusive, supported, unsupported
from evalpact.preflight.sending import Rejected, Unanswered
from evalpact.preflight.synthetic import CODES, asking, carrying, filler, new_code
from evalpact.rig import Finding, Prompt

FILLER = 64
"""Words in a first look. It is small, as a CPU may read only some 60 tokens a second."""
CONFIRMING = 512
"""Words in the second look that every loss must survive."""
NO_COUNTS = "the route reports no usable input counts"
COUNTS_FIX = "use a route that reports token usage"

Slot = Callable[[str], Prompt]
"""A prompt with the given text in the one place under test."""
Slots = Callable[[Collection[str], str], Prompt]
"""A prompt with the given text in each of the named places."""

_JITTER = 3
"""Tokens by which the seams around filler may move a count."""
_GROUP = 16


def user_slot(text: str) -> Prompt:
    return asking(f"{text}\n{CODES}")


def rate(route: Prober) -> float:
    """Tokens for a word of filler. It is 1 by design, unless the counts show otherwise."""
    scale = route.scale
    if scale is None or abs(scale.growth - scale.words) <= route.step + _JITTER:
        return 1.0
    return scale.growth / scale.words


async def count(route: Prober, prompt: Prompt, *, large: bool = False) -> int:
    tokens = (await route.glance(prompt, large=large)).usage.input_tokens
    if tokens is None:
        raise Unanswered("a reply came without its input count")
    return tokens


async def growth(route: Prober, slot: Slot, words: int) -> tuple[int, bool]:
    """What `words` of filler add to the count, and whether the model repeated the slot's code."""
    code = new_code()
    before = await count(route, slot(carrying(code)))
    echoed = code in route.sender.replies[-1].message.text
    try:
        after = await count(route, slot(carrying(code, words)))
    except Rejected as rejected:
        raise Unanswered(f"the route rejects the filler: {rejected}") from rejected
    return after - before, echoed or code in route.sender.replies[-1].message.text


async def delivery(route: Prober, slot: Slot, what: str) -> Finding:
    """Whether the model is shown what is put in a slot."""
    if route.scale is None:
        return await _by_echo(route, slot, what)
    for words in (FILLER, _confirming(route)):
        added, echoed = await growth(route, slot, words)
        if added >= words * rate(route) / 2:
            route.echoes[what] = echoed
            also = ", and the model repeated a code from it" if echoed else ""
            return supported(f"filler in {what} raised the input by {added} tokens{also}")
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
        words = max(FILLER // 2, 4 * route.step)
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


class Bulk:
    """Sends large amounts of filler in one slot, and says whether all of it arrived."""

    TOLERANCE = 0.93

    def __init__(self, route: Prober, slot: Slot) -> None:
        self.empty = 0
        """The input count with nothing in the slot."""
        self.counted = 0
        self.echoed = False
        self._route = route
        self._slot = slot

    async def start(self) -> None:
        prompt = self._slot(self._text(0, [new_code()] * 3))
        guess = sum(len(message.text) for message in prompt.messages) // 4
        self.empty = await count(self._route, prompt) if self._route.scale else guess

    def words_for(self, tokens: float) -> int:
        return max(1, int((tokens - self.empty) / rate(self._route)))

    def tokens_in(self, words: int) -> int:
        return self.empty + round(words * rate(self._route))

    async def arrives(self, words: int, cap: int | None) -> bool:
        """False if the count shows a cut. Without counts, only `echoed` proves anything."""
        route, codes = self._route, [new_code() for _ in range(3)]
        reply = await route.ask(self._slot(self._text(words, codes)), cap, large=True)
        self.echoed = all(code in reply.message.text for code in codes)
        if route.scale is None:
            self.counted = self.tokens_in(words)
            return True
        if reply.usage.input_tokens is None:
            raise Unanswered("a reply came without its input count")
        self.counted = reply.usage.input_tokens
        added = self.counted - self.empty
        if added < self.TOLERANCE * words * rate(route) and await self._is_short(added, words):
            return False
        if words > route.scale.words and added > 0:
            route.scale = Scale(words=words, growth=added)
        return True

    async def _is_short(self, added: int, words: int) -> bool:
        """A rate from a few words can be far off, so it is taken again at a size that fits."""
        route = self._route
        assert route.scale
        sample = max(min(words // 2, 256), int(added / rate(route) / 2))
        if sample > 1.5 * route.scale.words:
            grown, _ = await growth(route, user_slot, sample)
            route.scale = Scale(words=sample, growth=grown) if grown > 0 else route.scale
        least = (route.scale.growth - route.step - _JITTER) / route.scale.words
        return not self.echoed and added + route.step < self.TOLERANCE * words * least

    @staticmethod
    def _text(words: int, codes: Sequence[str]) -> str:
        halves = (words // 2, words - words // 2, 0)
        return "\n".join(map(carrying, codes, halves))


async def _by_echo(route: Prober, slot: Slot, what: str) -> Finding:
    """An echo proves delivery. Its absence proves nothing: the model may be too weak."""
    for _ in range(2 if any(route.echoes.values()) else 1):
        code = new_code()
        if code in (await route.glance(slot(carrying(code)))).message.text:
            route.echoes[what] = True
            return supported(f"the model repeated a code from {what}")
    others = [name for name, echoed in route.echoes.items() if echoed]
    hint = f", though it did from {' and '.join(others)}" if others else ""
    evidence = f"{NO_COUNTS}, and the model did not repeat a code from {what}{hint}"
    return inconclusive(evidence, fix=COUNTS_FIX)


def _confirming(route: Prober) -> int:
    return max(CONFIRMING, 4 * route.step)


def _is_flat(route: Prober, added: int, words: int) -> bool:
    return abs(added) <= max(_JITTER, words * rate(route) / 8)
