"""Does an input of the needed size arrive whole? If not, about where is the limit?"""

import math

from evalpact.preflight.counting import COUNTS_FIX, NO_COUNTS, user_slot
from evalpact.preflight.long_input import TOLERANCE, LongInput
from evalpact.preflight.needs import Needs
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.sending import Rejected, Unanswered
from evalpact.preflight.synthetic import CODES, first_message
from evalpact.rig import Finding, Message, Prompt

SMALLEST = 128
"""Tokens. The other probes are as large as this."""
AIM = 0.98
"""Of the needed size, so that a window of exactly that size is admitted."""
_MOST_TRIES = 10
_NEAR_ENOUGH = 0.15


def needs_room(needs: Needs) -> bool:
    return needs.context.most > SMALLEST


@probe("context", when=needs_room, fix="serve a larger context, or shorten what is sent")
async def context(route: Prober) -> Findings:
    search = _Search(route)
    try:
        await search.run()
    except Unanswered as unanswered:
        route.carried = None
        search.unanswered = str(unanswered)
    else:
        route.carried = search.fits
    for finding in search.findings():
        yield finding


def _in_first_turn(text: str) -> Prompt:
    """Some servers make room by dropping the oldest messages, and never touch the last."""
    return Prompt((first_message(text), Message("assistant", "Noted."), Message("user", CODES)))


class _Search:
    """Tries the largest need, and on a failure closes in on the limit from both sides."""

    def __init__(self, route: Prober) -> None:
        self.fits = 0
        self.unanswered = ""
        self._route = route
        self._demand = route.needs.context
        keeps_turns = route.lacks.isdisjoint(("history", "earlier-calls"))
        turns = (route.needs.turns or route.needs.tool_results) and keeps_turns
        self._bulk = LongInput(route, _in_first_turn if turns else user_slot)
        self._echoed = False
        self._fault = ""
        self._failed_words: int | None = None
        self._cap: int | None = None
        self._reply_room = 0

    async def run(self) -> None:
        route, long_input = self._route, self._bulk
        # A declared size is a whole conversation. A derived one is a prompt, which some servers
        # reject unless the contract's whole cap fits behind it.
        if self._demand.declared:
            self._cap = long_input.cap
        await long_input.start()
        for _ in range(_MOST_TRIES):
            if (size := self._next()) is None:
                return
            self._reply_room = min(route.cap_for(self._cap), size // 2) * self._demand.declared
            words = long_input.words_for(AIM * size - self._reply_room)
            try:
                if not (loss := await long_input.loss(words, self._cap)):
                    self.fits = max(self.fits, long_input.counted + self._reply_room)
                    self._echoed = self._echoed or long_input.echoed
                    continue
                fault = f"{loss}, with no error"
            except Rejected as rejected:
                fault = f"the route rejects them: {rejected}"
            self._failed_words = words
            self._fault = (
                self._fault or f"about {long_input.tokens_in(words):,} were sent, and {fault}"
            )

    def findings(self) -> list[Finding]:
        demand, claimed, ceiling = self._demand, self._route.facts.context_tokens, self._ceiling
        needed = f"{'' if demand.declared else 'about '}{demand.most:,} tokens are needed"
        states = f"; the server states a window of {claimed:,}" if claimed else ""
        counted = self._route.scale or self._echoed
        if not self._fault and (self._open() or not counted) and claimed and claimed < demand.most:
            return [unsupported(f"{needed}{states}", tasks=demand.tasks_over(claimed))]
        found = []
        if demand.most >= ceiling:
            arrived = max(0, self.fits - self._reply_room)
            where = f"; the limit is between {arrived:,} and {ceiling:,.0f}"
            evidence = f"{needed}; {self._fault}{states if claimed == ceiling - 1 else where}"
            found.append(unsupported(evidence, tasks=demand.tasks_over(ceiling - 1)))
        if undecided := self._open():
            why = self.unanswered or "the counts did not settle it"
            tasks = demand.tasks_over(undecided[0] - 1)
            fix = "raise budget.request_timeout_s" if "timed out" in why else None
            found.append(inconclusive(f"{needed}, and {why}{states}", tasks=tasks, fix=fix))
        if found:
            return found
        if counted:
            size = self.fits - self._reply_room
            if doubt := self._bulk.doubt:
                return [inconclusive(f"{needed}, and {size:,} were counted, but {doubt}")]
            return [supported(f"{needed}, and an input of {size:,} arrived whole{states}")]
        evidence = f"{needed} and were accepted, but {NO_COUNTS} to show a silent cut{states}"
        return [inconclusive(evidence, fix=COUNTS_FIX)]

    @property
    def _ceiling(self) -> float:
        """The least size known not to fit."""
        if self._failed_words is None:
            return math.inf
        failed = self._bulk.tokens_in(self._failed_words) + self._reply_room
        claimed = self._route.facts.context_tokens
        return claimed + 1 if claimed and self.fits <= claimed < failed else failed

    def _open(self) -> list[int]:
        """The needed sizes that are known neither to fit nor to fail."""
        shown = max((self.fits + self._route.step) / TOLERANCE if self.fits else 0, SMALLEST)
        return [size for size in self._demand.levels if shown < size < self._ceiling]

    def _next(self) -> int | None:
        ceiling = self._ceiling
        if undecided := self._open():
            return undecided[len(undecided) // 2 if self._fault else -1]
        stated = ceiling - 1 == self._route.facts.context_tokens
        if ceiling > self._demand.most or stated or ceiling <= 2 * SMALLEST:
            return None
        far = ceiling - self.fits > _NEAR_ENOUGH * ceiling + self._route.step
        return int(self.fits + ceiling) // 2 if far else None
