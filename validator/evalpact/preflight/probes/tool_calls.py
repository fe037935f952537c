"""Does a call come back as a call, with an id and arguments that parse?"""

import re

from evalpact.preflight import reply_faults
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import CALL, NOTE
from evalpact.rig import Finding, Reply

PARSER_FIX = "serve the tool-call parser that matches the model, or update the server"
_FAULTS_NEEDED = 3
_SILENCES_ALLOWED = 2


@probe("tool-calls", when=lambda needs: needs.tools, after=("tools",), fix=PARSER_FIX)
async def tool_calls(route: Prober) -> Findings:
    try:
        reply, faults = await calls_for(route, CALL)
    except Rejected as rejected:
        # The same tools were accepted before, so the model's own output may be what fails.
        yield inconclusive(f"asking for a call gave an error: {rejected}", fix=PARSER_FIX)
        return
    if reply:
        route.call = reply.message
        if faults:
            yield inconclusive(f"one call was sound, and before it: {faults[0]}", fix=PARSER_FIX)
        else:
            yield supported("the model's call came with an id and arguments that parse")
    elif is_proven(faults):
        yield unsupported(f"in {len(faults)} replies, {faults[0]}", fix=fix_for(route))
    else:
        yield _no_call(route.sender.replies[-1], faults)
        await _force(route)


def _no_call(last: Reply, faults: list[str]) -> Finding:
    text = last.message.text.strip()
    if not faults and re.search(rf'"name":\s*"{NOTE.name}"|{NOTE.name}\(', text):
        # With no markup around it, a call may be in a form that the model made up.
        evidence = f"the reply is text that looks like a call: {text[:60]!r}"
        return inconclusive(f"{evidence}; the parser or the model is at fault", fix=PARSER_FIX)
    seen = f", and once {faults[0]}" if faults else ""
    return inconclusive(f"the model made no call when asked, which may be its own doing{seen}")


async def calls_for(route: Prober, text: str, least: int = 1) -> tuple[Reply | None, list[str]]:
    """Ask until a reply holds `least` sound calls. Also gives the faults met on the way."""
    faults: list[str] = []
    silences = 0
    while not is_proven(faults) and silences < _SILENCES_ALLOWED + bool(faults):
        reply = await route.ask_full(route.asking_for_calls(text))
        if fault := fault_in(route, reply):
            faults.append(fault)
        elif len(reply.message.calls) >= least and not _is_cut(route, reply):
            return reply, faults
        else:
            silences += 1
    return None, faults


def is_proven(faults: list[str]) -> bool:
    return len(faults) >= _FAULTS_NEEDED


def fix_for(route: Prober) -> str:
    return f"{PARSER_FIX}; or try route.stream = false" if route.sent.stream else PARSER_FIX


def fault_in(route: Prober, reply: Reply) -> str | None:
    if _is_cut(route, reply):
        return None
    if fault := reply_faults.broken_call(reply) or reply_faults.call_left_as_text(
        route.sent, reply
    ):
        return fault
    for call in reply.message.calls:
        # Some servers write no arguments at all for a tool that takes none.
        if (call.arguments or call.name == NOTE.name) and reply_faults.parsed(
            call.arguments
        ) is None:
            return f"the arguments of a call are not JSON: {call.arguments[:80]!r}"
    return None


def _is_cut(route: Prober, reply: Reply) -> bool:
    return reply.stop == "length" or reply_faults.call_cut_at_cap(route.sent, reply) is not None


async def _force(route: Prober) -> None:
    """A forced call proves nothing about a free one, but later probes can replay it."""
    try:
        reply = await route.ask_full(route.asking_for_calls(CALL), force_tool=NOTE.name)
    except Rejected:
        return
    if reply.message.calls and not _is_cut(route, reply) and not fault_in(route, reply):
        route.call = reply.message
