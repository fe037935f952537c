"""Large amounts of filler in one slot, and whether all of it arrives."""

import contextlib

from evalpact.preflight.canaries import Slot, is_whole_reply
from evalpact.preflight.counting import (
    COUNTS_FIX,
    JITTER,
    NO_COUNTS,
    count,
    growth,
    rate,
    user_slot,
)
from evalpact.preflight.prober import (
    Prober,
    TokenScale,
    always_fails,
    inconclusive,
    supported,
    unsupported,
)
from evalpact.preflight.sending import Rejected, Unanswered
from evalpact.preflight.synthetic import SMALL_CAP, new_canary, with_canary
from evalpact.rig import Finding, Prompt, Reply

TOLERANCE = 0.93
_CODES_CAP = 2 * SMALL_CAP
_CONTROL_WORDS = 192


class LongInput:
    """The filler holds a code at its start, middle and end, for a model that can repeat them."""

    def __init__(self, route: Prober, slot: Slot) -> None:
        self.empty = 0
        """The input count with nothing in the slot."""
        self.counted = 0
        self.echoed = False
        self.doubt = ""
        """Set when the count shows all of an input, and the model's echo does not."""
        self._route = route
        self._slot = slot
        self._cut_by_echo = False

    async def start(self, empty: int | None = None) -> None:
        prompt, _ = self._prompt(0)
        if empty is None and self._route.scale:
            empty = await count(self._route, prompt)
        self.empty = sum(len(m.text) for m in prompt.messages) // 4 if empty is None else empty

    def words_for(self, tokens: float) -> int:
        return max(1, int((tokens - self.empty) / rate(self._route)))

    def tokens_in(self, words: int) -> int:
        return self.empty + round(words * rate(self._route))

    @property
    def cap(self) -> int | None:
        return _CODES_CAP if self._route.scale else self._route.reply_cap

    async def loss(self, words: int, cap: int | None) -> str | None:
        """The evidence that some was lost. Without counts, only `echoed` proves the opposite."""
        route = self._route
        reply, repeated = await self._send(words, cap)
        self.echoed = all(repeated)
        missed = route.can_echo and is_whole_reply(reply) and not self.echoed
        if self._had_no_room(reply) and self._had_no_room((await self._send(words, cap))[0]):
            return "the route ended the reply at once"
        if route.scale is None:
            self.counted = self.tokens_in(words)
            if missed and await self._always_misses(words, cap, repeated):
                return "the model always missed the same codes, which it repeats from a short input"
            return None
        if reply.usage.input_tokens is None:
            raise Unanswered("a reply came without its input count")
        self.counted = reply.usage.input_tokens
        added = self.counted - self.empty
        if added < TOLERANCE * words * rate(route) and await self._is_short(added, words):
            return f"the route cut the input to {self.counted:,} tokens"
        if words > route.scale.words and added > 0:
            route.scale = TokenScale(words=words, growth=added)
        if missed and not self.doubt and all((await self._send(0, cap))[1]):
            self.doubt = (
                "the model missed codes in it that it repeats from a short input: "
                "it may be forgetful, or a gateway may count the input before it is cut"
            )
        return None

    async def _send(self, words: int, cap: int | None) -> tuple[Reply, list[bool]]:
        prompt, codes = self._prompt(words)
        reply = await self._route.ask(prompt, cap, large=True)
        return reply, [code in reply.message.text for code in codes]

    def _prompt(self, words: int) -> tuple[Prompt, list[str]]:
        codes, halves = [new_canary() for _ in range(3)], (words // 2, words - words // 2, 0)
        return self._slot("\n".join(map(with_canary, codes, halves))), codes

    async def _always_misses(self, words: int, cap: int | None, first: list[bool]) -> bool:
        """A cut loses the same codes each time. A forgetful model loses now one, now another."""

        async def differs() -> bool:
            reply, repeated = await self._send(words, cap)
            return repeated != first or not is_whole_reply(reply)

        async def control() -> bool:
            # With some filler, or a model that only parrots its last line would pass.
            return all((await self._send(min(words // 4, _CONTROL_WORDS), cap))[1])

        self._cut_by_echo = self._cut_by_echo or bool(await always_fails(differs, control))
        return self._cut_by_echo

    def _had_no_room(self, reply: Reply) -> bool:
        """A window may take a whole input, and end the reply at once."""
        smallest, step = self._route.sender.replies[0], self._route.output_step
        return _ends_at_once(reply, step) and not _ends_at_once(smallest, step)

    async def _is_short(self, added: int, words: int) -> bool:
        """A rate from a few words can be far off, so it is taken again at a size that fits."""
        route = self._route
        assert route.scale
        sample = max(min(words // 2, 256), int(added / rate(route) / 2))
        if sample > 1.5 * route.scale.words:
            grown, _ = await growth(route, user_slot, sample)
            route.scale = TokenScale(words=sample, growth=grown) if grown > 0 else route.scale
        least = (route.scale.growth - route.step - JITTER) / route.scale.words
        return not self.echoed and added + route.step < TOLERANCE * words * least


async def at_length(route: Prober, long_input: LongInput, words: int, noun: str) -> Finding:
    """Whether a slot has a limit of its own. One that a user's message shares is the context's."""
    what = f"{noun} of {words:,} words"
    try:
        loss = await long_input.loss(words, long_input.cap)
    except Rejected as rejected:
        loss = f"the route rejects it ({rejected})"
    if loss is None:
        if long_input.doubt:
            return inconclusive(f"{what} was counted whole, but {long_input.doubt}", required=False)
        if route.scale or long_input.echoed:
            return supported(f"{what} arrived whole")
        return inconclusive(f"{what} was accepted, but {NO_COUNTS}", required=False, fix=COUNTS_FIX)
    control = LongInput(route, user_slot)
    await control.start()
    with contextlib.suppress(Rejected):
        lost = await control.loss(
            control.words_for(1.05 * long_input.tokens_in(words)), control.cap
        )
        if not lost and (route.scale or control.echoed):
            return unsupported(f"{what} was sent, and {loss}; a user's message takes as much")
    return inconclusive(f"the context is too small for {what}", required=False)


def _ends_at_once(reply: Reply, step: int) -> bool:
    """A count that is rounded up to one `step` says no more than a missing one."""
    said, few = reply.message, SMALL_CAP // 2
    written = reply.usage.output_tokens
    written = None if written == step and step >= few else written
    short = len(said.text + said.reasoning) < (few if written is None else 4 * few)
    return reply.stop == "length" and short and not said.calls and (written or 0) < few
