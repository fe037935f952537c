"""Is a streamed reply the same as an unstreamed one?"""

from evalpact.preflight import reply_faults
from evalpact.preflight.prober import (
    Findings,
    Prober,
    always_fails,
    inconclusive,
    probe,
    supported,
    unsupported,
)
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import CALLS, SMALL_CAP, counting_to
from evalpact.rig import Finding


@probe(
    "streaming",
    when=lambda needs: needs.endpoint.route.stream or needs.survey,
    fix="set route.stream = false, or update the server",
)
async def streaming(route: Prober) -> Findings:
    prompt = counting_to(20)

    async def text(stream: bool) -> str:
        reply = await route.ask(prompt, 2 * SMALL_CAP, stream=stream)
        return "".join(reply.message.text.split())

    streamed = await text(True)
    if reply_faults.defects(route.sender.replies[-1], "stream"):
        yield unsupported("the route sends a whole reply when asked to stream", required=False)
        return
    try:
        whole = await text(False)
        fault = await _in_calls(route) if route.small_tools else None
    except Rejected as rejected:
        yield inconclusive(f"there is no reply to compare with: {rejected}", required=False)
        return

    async def stream_varies() -> bool:
        return await text(True) != streamed

    async def whole_repeats() -> bool:
        return await text(False) == whole

    # Sampling also makes replies differ, but not by the same missing or doubled pieces each time.
    garbled = streamed != whole and (_is_within(streamed, whole) or _is_within(whole, streamed))
    if garbled and await always_fails(stream_varies, whole_repeats):
        yield unsupported(f"a reply is always {whole[:40]!r} whole, and {streamed[:40]!r} streamed")
    else:
        yield fault or supported("streamed replies lost nothing against unstreamed ones")


async def _in_calls(route: Prober) -> Finding | None:
    async def sound_calls(stream: bool) -> int:
        reply = await route.ask_full(route.asking_for_calls(CALLS), stream=stream)
        calls = () if reply_faults.broken_call(reply) else reply.message.calls
        parsed = [
            reply_faults.parsed(call.arguments) for call in calls if "\ufffd" not in call.arguments
        ]
        # A call whose arguments were lost is worth less than a whole one.
        return sum(1 + bool(each) for each in parsed if isinstance(each, dict))

    unstreamed = await sound_calls(False)

    async def as_good(stream: bool) -> bool:
        return await sound_calls(stream) >= unstreamed

    if unstreamed and await always_fails(lambda: as_good(True), lambda: as_good(False)):
        return unsupported("tool calls that arrive whole unstreamed are lost or broken streamed")
    return None


def _is_within(part: str, whole: str) -> bool:
    rest = iter(whole)
    return all(character in rest for character in part)
