"""What a probe is, and its handle on one route."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from attrs import evolve, frozen

from evalpact.preflight.fingerprint import Fingerprint
from evalpact.preflight.needs import Needs
from evalpact.preflight.report import Counts
from evalpact.preflight.sending import ProbeSender, Rejected, Unanswered
from evalpact.preflight.synthetic import NOTE, SMALL_CAP, asking
from evalpact.rig import Finding, Message, Prompt, Reply, Request, RouteFacts, Tool

REPLY_CAP = 128
"""Enough for a few short calls or a small JSON value."""
STREAK = 5
"""A coin would give this many failures beside as many successes once in a thousand times."""
HARMLESS = "none is needed for evalpact, but another client may trip on it"

Findings = AsyncIterator[Finding]


@frozen(kw_only=True)
class TokenScale:
    """How the route counts filler in a plain user message."""

    words: int
    growth: int


class Prober:
    """It reaches the route and the needs, and neither a task nor any gold."""

    def __init__(self, needs: Needs, sender: ProbeSender) -> None:
        self.needs = needs
        self.sender = sender
        self.model = needs.endpoint.model
        self.sent = Request(self.model, Prompt(()))
        """The latest request."""
        # What earlier probes have learnt, for later ones.
        self.facts = RouteFacts()
        self.lacks: set[str] = set()
        self.scale: TokenScale | None = None
        self.counts: Counts | None = None
        self.can_echo = False
        self.fingerprint: Fingerprint | None = None
        self.plain_loop: int | None = None
        self.call: Message | None = None
        self.to_made_up_name: Reply | None = None
        self.carried: int | None = 0
        """The largest input seen to fit. None once a large input has gone unanswered."""
        self.lowers_cap = True

    async def ask(
        self, prompt: Prompt, cap: int | None = None, *, large: bool = False, **changes: Any
    ) -> Reply:
        """Send with the contract's settings, but for a lower `cap` and the request's `changes`."""
        usual = evolve(Request(self.model, prompt, self.needs.endpoint.route.stream), **changes)
        try:
            return await self._ask(usual, cap, large)
        except Rejected as rejected:
            if rejected.failure.cause.component == "route" or not self.sender.replies:
                raise
            raise Unanswered(f"the model's reply was at fault: {rejected}") from rejected

    async def _ask(self, usual: Request, cap: int | None, large: bool) -> Reply:
        self.sent = usual
        if (cap := self.cap_for(cap)) == usual.model.max_output_tokens:
            return await self.sender.send(usual, large=large)
        self.sent = evolve(usual, model=evolve(usual.model, max_output_tokens=cap))
        try:
            return await self.sender.send(self.sent, large=large)
        except Rejected as rejected:
            code = rejected.failure.code
            if code.startswith("route.") and code not in ("route.rejected", "route.server-error"):
                raise
        # The low cap is ours, and may be what fails: it can undercut thinking, or split a call.
        first, self.sent = not self.sender.replies, usual
        reply = await self.sender.send_briefly(usual)
        self.lowers_cap = not first
        return reply

    async def glance(self, prompt: Prompt, *, large: bool = False) -> Reply:
        """For a probe that reads the input count, or else looks for an echo."""
        # With no gateway between, a count needs no echo behind it, and a CPU writes slowly.
        least = 1 if self.needs.is_embedded else SMALL_CAP
        return await self.ask(prompt, least if self.scale else self.reply_cap, large=large)

    async def ask_full(self, prompt: Prompt, **changes: Any) -> Reply:
        """For a probe that needs a whole reply."""
        return await self.ask(prompt, self.reply_cap, **changes)

    def cap_for(self, wanted: int | None) -> int:
        own = self.model.max_output_tokens
        return min(wanted, own or wanted) if wanted and self.lowers_cap else own

    def asking_for_calls(self, text: str) -> Prompt:
        own = tuple(tool for tool in self.needs.tools if tool.name != NOTE.name)
        # A long list may be at the route's limit, so there ours takes the place of one.
        return asking(text, (NOTE, *own[: max(len(own) - 1, 16)]))

    @property
    def small_tools(self) -> tuple[Tool, ...]:
        """A stand-in for the contract's tools, since a template may change when there are any."""
        return (NOTE,) if self.needs.tools and "tools" not in self.lacks else ()

    @property
    def named_replies(self) -> list[Reply]:
        """The replies to requests for the contract's model."""
        return [reply for reply in self.sender.replies if reply is not self.to_made_up_name]

    @property
    def thinks(self) -> bool:
        return any(
            reply.message.reasoning
            or reply.usage.reasoning_tokens
            or reply.message.text.lstrip().startswith("<think>")
            or (reply.stop == "length" and not reply.message.text and not reply.message.calls)
            for reply in self.sender.replies
        )

    @property
    def reply_cap(self) -> int | None:
        return None if self.thinks else REPLY_CAP

    @property
    def step(self) -> int:
        """The most by which input counts may have been rounded."""
        counts = _known(reply.usage.input_tokens for reply in self.sender.replies)
        return math.gcd(*(count - counts[0] for count in counts))

    @property
    def output_step(self) -> int:
        return math.gcd(*_known(reply.usage.output_tokens for reply in self.sender.replies))


@frozen
class Probe:
    capability: str
    run: Callable[[Prober], Findings]
    when: Callable[[Needs], object]
    fix: str
    """For an unsupported finding that names no fix of its own."""
    after: tuple[str, ...]
    """Capabilities without which it would only repeat their finding."""


def probe(
    capability: str,
    *,
    fix: str,
    when: Callable[[Needs], object] = lambda needs: True,
    after: tuple[str, ...] = (),
) -> Callable[[Callable[[Prober], Findings]], Probe]:
    """Make a probe of a generator of findings. A rejection that it lets out is `unsupported`."""
    return partial(Probe, capability, when=when, fix=fix, after=after)


def _finding(verdict: Any, evidence: str, **more: Any) -> Finding:
    """The probe's own capability and role are filled in afterwards."""
    more = {"component": "route", "capability": ""} | more
    return Finding(verdict=verdict, evidence=evidence, **more)


supported = partial(_finding, "supported")
unsupported = partial(_finding, "unsupported")
inconclusive = partial(_finding, "inconclusive")


async def always_fails(
    suspect: Callable[[], Awaitable[bool]], control: Callable[[], Awaitable[bool]]
) -> bool | None:
    """Whether `suspect` always fails where `control` always works. None if the control fails."""
    # In runs, not in turns, so that a fault on every second request cannot mimic a difference.
    for times in (1, STREAK - 1):
        for _ in range(times):
            if await suspect():
                return False
        for _ in range(times):
            if not await control():
                return None
    return True


def _known(counts: Iterable[int | None]) -> list[int]:
    return [count for count in counts if count is not None]
