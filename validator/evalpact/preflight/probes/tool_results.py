"""Is the model shown what its tools return?"""

from functools import partial

from evalpact.preflight.counting import delivery, loop_count
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import after_call, invented_calls


@probe(
    "tool-results",
    when=lambda needs: needs.tools,
    after=("tools", "second-turn"),
    fix='serve a chat template with a tool role, or set scaffold.kind = "json-actions"',
)
async def tool_results(route: Prober) -> Findings:
    said = route.call or invented_calls()
    try:
        yield await delivery(
            route, partial(after_call, said), "a tool result", await loop_count(route)
        )
    except Rejected as rejected:
        if route.call:
            raise
        # A sound route may insist on its own ids and signatures.
        yield inconclusive(f"the route rejects the result of a made-up call: {rejected}")
