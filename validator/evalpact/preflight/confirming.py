"""Finding out, in a few requests, whether the server is still the one that a proof was made on.

What they do not cover is probed again, unless every reply of a run is watched for it.
"""

from collections.abc import Iterable, Sequence

from attrs import frozen

from evalpact.preflight import reply_faults
from evalpact.preflight.canaries import is_whole_reply
from evalpact.preflight.counting import JITTER, rate
from evalpact.preflight.fingerprint import is_reading_of
from evalpact.preflight.pooled import SLOTS, WORDS, Codes, Pooled, new_codes
from evalpact.preflight.prober import REPLY_CAP, Prober
from evalpact.preflight.probes import PROBES
from evalpact.preflight.probes.answers import read_facts
from evalpact.preflight.probes.context import AIM, SMALLEST
from evalpact.preflight.probes.fingerprint import first_reading
from evalpact.preflight.probes.long_tool_results import LEAST
from evalpact.preflight.probes.tool_calls import calls_for
from evalpact.preflight.proof import Proof
from evalpact.preflight.sending import Rejected, RouteDown, Unanswered
from evalpact.preflight.synthetic import CALL, CALLS, CODES, GREETING, SMALL_CAP, invented_calls
from evalpact.rig import Prompt, Reply

_LONG_ANSWER = "Count from 1 to 200."
"""About as many tokens as the greeting, which takes its place in the other request."""
_SHOWN_BY_ANY_REPLY = {"answers", "parameters", "model", "stop-reason"}
_ABOUT_COUNTS = {"token-counts", "history-counts", "tools-after-results"}
_ABOUT_CALLS = {"tool-calls", "second-turn", "parallel-tool-calls"}
_LONG_FORMS = {"token-counts": "context", "tool-results": "long-tool-results"}


class Differs(Exception):
    """The server does not act as it did."""


@frozen
class Confirmed:
    kept: set[str]
    """The capabilities whose findings in the proof stand."""
    shown: set[str]
    """Those that the confirmation itself has proven, for today's tools and sizes."""


async def confirm(route: Prober, proof: Proof) -> Confirmed | None:
    """`route` has recalled the proof. None if anything differs."""
    try:
        return await _Confirmation(route, proof).run()
    except (Differs, Rejected, Unanswered, RouteDown):
        return None


class _Confirmation:
    def __init__(self, route: Prober, proof: Proof) -> None:
        self._route, self._proof = route, proof
        wanted = {probe.capability for probe in PROBES if probe.when(route.needs)}
        self._proven = wanted & proof.steps.keys()
        self._supported = {name for name in self._proven if proof.steps[name].is_supported}
        self._kept = self._proven & _SHOWN_BY_ANY_REPLY
        self._shown: set[str] = set()

    async def run(self) -> Confirmed:
        route, proof = self._route, self._proof
        recalled = len(route.sender.replies)
        slots = self._slots()
        await self._call(slots)
        short, whole = await self._counts(slots)
        await read_facts(route)
        if route.facts != proof.facts:
            raise Differs
        if shows_more(route.sender.replies, recalled):
            raise Differs
        self._keep_if("answer-text", reply_faults.has_answer(whole))
        written = reply_faults.tokens_written(short) or 0
        self._keep_if("output-cap", short.stop == "length" and 0 < written <= SMALL_CAP)
        # A run can see a reply that is cut below its cap only by the output count.
        is_watched = bool(written) and route.output_step <= SMALL_CAP
        tried = route.needs.output.most <= proof.output_tokens and not route.needs.output.declared
        self._keep_if("output-length", is_watched and tried)
        await self._fingerprint()
        return Confirmed(self._kept, self._shown)

    def _keep_if(self, capability: str, holds: bool) -> None:
        if holds and capability in self._proven:
            self._kept.add(capability)

    def _slots(self) -> set[str]:
        """Those that were delivered, if the counts are exact enough to miss one among them all."""
        route, slots = self._route, self._supported & SLOTS
        if "token-counts" not in slots or rate(route) != 1 or route.step > JITTER:
            route.scale = route.counts = None
            return set()
        if "tools" not in slots:
            slots -= {"schema-keywords", "earlier-calls", "tool-results"}
        if "tool-results" not in slots:
            slots -= {"long-tool-results"}
        return slots

    async def _call(self, slots: set[str]) -> None:
        """Have the model make a call, or several if it did before, to send back."""
        if not ("tools" in slots and "tool-calls" in self._supported):
            return
        several = "parallel-tool-calls" in self._supported
        # With the contract's own cap, for which a request of a declared size has no room.
        self._route.lowers_cap = False
        reply, faults = await calls_for(self._route, CALLS if several else CALL)
        self._route.lowers_cap = self._proof.lowers_cap
        if reply is None or faults:
            raise Differs
        self._route.call = reply.message
        self._shown |= self._supported & _ABOUT_CALLS
        if len(reply.message.calls) < 2:  # A model may choose so, and its own probe can tell.
            self._shown -= {"parallel-tool-calls"}
        if self._route.needs.tool_results and "tool-results" not in slots:
            self._shown -= {"second-turn", "parallel-tool-calls"}
        if self._route.needs.example_calls:
            self._shown -= {"second-turn"}

    async def _counts(self, slots: set[str]) -> tuple[Reply, Reply]:
        """Send the slots empty, and then full. Returns a reply that was cut, and a whole one.

        A size that the contract declares is a whole conversation, and leaves room for no more than
        a small cap. One that is derived is a prompt, and the contract's cap must fit behind it.
        """
        route, needs = self._route, self._route.needs
        has_loop = not slots.isdisjoint(("earlier-calls", "tool-results"))
        call = (route.call or invented_calls()) if has_loop else None
        codes = new_codes(slots) if route.can_echo else {}
        is_declared = needs.context.declared
        cuts_first = not is_declared or bool(codes and route.call)
        last, cap = (_LONG_ANSWER, SMALL_CAP) if cuts_first else (GREETING, None)
        full_last, full_cap = (GREETING, None) if cuts_first else (_LONG_ANSWER, SMALL_CAP)
        if codes:
            full_last, full_cap = CODES, REPLY_CAP if is_declared else None
        first = await self._send(Pooled(needs, slots, codes, 0).prompt(last, call), cap)
        empty = first.usage.input_tokens or 0
        least = Pooled(needs, slots, codes, WORDS)
        least.prompt(GREETING, call)
        room = int(AIM * needs.context.most) - (full_cap or SMALL_CAP) - empty - least.filled
        self._kept |= self._proven & _ABOUT_COUNTS if slots else set()
        self._shown |= slots - _ABOUT_COUNTS
        for bulk in _bulks(slots, room):
            full = Pooled(needs, slots, codes, WORDS, bulk)
            second = await self._send(full.prompt(full_last, call), full_cap)
            counted = second.usage.input_tokens or 0
            if slots and abs(counted - empty - full.filled) >= WORDS / 2:
                raise Differs
            self._shown -= _not_repeated(codes, second)
            route.carried = counted if "context" in self._shown else 0
        return (first, second) if cuts_first else (second, first)

    async def _send(self, prompt: Prompt, cap: int | None) -> Reply:
        reply = await self._route.ask(prompt, cap, large=True)
        if reply_faults.cut_below_cap(self._route.sent, reply):
            raise Differs
        return reply

    async def _fingerprint(self) -> None:
        if "fingerprint" not in self._proven:
            return
        kept = self._proof.fingerprint
        if kept and not is_reading_of(await first_reading(self._route), kept):
            raise Differs
        self._route.fingerprint = kept
        self._kept.add("fingerprint")


def _bulks(slots: set[str], room: int) -> list[dict[str, int]]:
    """One for each full request. A user's message and a tool's result may each have a limit."""
    room = max(room, 0) if "context" in slots else 0
    if "long-tool-results" not in slots:
        return [{"token-counts": room}]
    in_result = {"tool-results": max(room, LEAST)}
    return [in_result, {"token-counts": room}] if room > SMALLEST else [in_result]


def _not_repeated(codes: Codes, reply: Reply) -> set[str]:
    """The capabilities to probe again, since the model left out a code that was put in for them."""
    if not is_whole_reply(reply):
        return set()
    missed = {slot for slot in codes if any(code not in reply.message.text for code in codes[slot])}
    return missed | {_LONG_FORMS[slot] for slot in missed & _LONG_FORMS.keys()}


def shows_more(replies: Sequence[Reply], recalled: int) -> bool:
    """Whether the new replies show anything of the server that the first `recalled` did not."""
    return not _traits(replies[recalled:]) <= _traits(replies[:recalled])


def _traits(replies: Iterable[Reply]) -> set[tuple[str, object]]:
    """All that the replies show of the server, whatever was asked."""
    found: set[tuple[str, object]] = set()
    for reply in replies:
        found |= {
            ("model", reply.model),
            ("provider", reply.provider),
            ("counts input", bool(reply.usage.input_tokens)),
            ("counts output", bool(reply.usage.output_tokens)),
            ("names its stop", reply.stop != "unknown"),
            ("thinks", bool(reply.message.reasoning or reply.usage.reasoning_tokens)),
            *(("defect", defect.partition(":")[0]) for defect in reply.defects),
        }
    return found
