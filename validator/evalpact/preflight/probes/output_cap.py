"""Does the output cap bind? A long answer is asked for under a small one."""

import re

from evalpact.preflight import reply_faults
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.probes.answers import cap_field_fix
from evalpact.preflight.synthetic import SMALL_CAP, counting_to
from evalpact.rig import Reply


@probe(
    "output-cap", when=lambda needs: needs.states_cap, fix="use a route that applies the output cap"
)
async def output_cap(route: Prober) -> Findings:
    reply = await route.ask(counting_to(200), SMALL_CAP)
    cap, written = route.sent.model.max_output_tokens, reply_faults.tokens_written(reply)
    words = len(re.findall(r"\w+", reply.message.text))
    ended = reply.stop == "length" or written == cap
    # One token may hold several short numbers, so a reply that was cut must also be long.
    wordy = words > 2 * cap and (
        not ended or len(reply.message.text) > reply_faults.LONGEST_TOKEN * cap
    )
    if wordy or _overshoots(route, reply, cap):
        size = f"{written} tokens" if written and written > cap else f"{words} words"
        evidence = f"a reply ran to {size} under a cap of {cap}: the route ignores the cap"
        yield unsupported(evidence, fix=cap_field_fix(route))
    elif ended:
        yield supported(f"a cap of {cap} tokens ended a long reply")
        if (
            reply.stop == "stop"
            and route.output_step < cap
            and not reply_faults.defects(reply, "stop")
        ):
            yield unsupported(
                f"a reply was cut off at the cap of {cap} tokens, and labelled as finished",
                capability="stop-reason",
                required=False,
                fix="update the server, or keep the cap above the longest reply",
            )
    else:
        evidence = f"the model stopped by itself, so a cap of {cap} tokens was not put to the test"
        yield inconclusive(evidence, required=False)


def _overshoots(route: Prober, reply: Reply, cap: int) -> bool:
    """Some honest routes round the count up, or cap only the text and count reasoning too."""
    usage = reply.usage
    visible = (usage.output_tokens or 0) - (usage.reasoning_tokens or 0)
    if reply.message.reasoning and not usage.reasoning_tokens:
        return False
    if reply.stop == "length" and not 3 * cap < visible <= len(reply.message.text):
        return False
    # Reasoning may be billed and not reported, so the text itself must be that long too.
    pieces = len(re.findall(r"[^\W\d]+|\S", reply.message.text))
    return min(visible - route.output_step, pieces) > 1.25 * cap + 1
