"""Does the output cap bind? A long answer is asked for under a small one."""

import re

from evalpact.preflight import shape
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.probes.answers import cap_field_fix
from evalpact.preflight.synthetic import SMALL_CAP, counting_to


@probe("output-cap", fix="use a route that applies the output cap")
async def output_cap(route: Prober) -> Findings:
    reply = await route.ask(counting_to(200), SMALL_CAP)
    cap, written = route.sent.model.max_output_tokens, shape.tokens_written(reply)
    words = len(re.findall(r"\w+", reply.message.text))
    # Some honest routes cap only the visible text, and some round the count up.
    visible = (reply.usage.output_tokens or 0) - (reply.usage.reasoning_tokens or 0)
    hidden = route.thinks and reply.usage.reasoning_tokens is None
    if words > 2 * cap or (not hidden and visible - route.output_step > 1.25 * cap + 1):
        size = f"{written} tokens" if written else f"{words} words"
        evidence = f"a reply ran to {size} under a cap of {cap}: the route ignores the cap"
        yield unsupported(evidence, fix=cap_field_fix(route))
    elif reply.stop == "length" or written == cap:
        yield supported(f"a cap of {cap} tokens ended a long reply")
    else:
        evidence = f"the model stopped by itself, so a cap of {cap} tokens was not put to the test"
        yield inconclusive(evidence, required=False)
