"""Is the model shown the calls that it has made?"""

from attrs import evolve

from evalpact.preflight.counting import delivery
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe
from evalpact.preflight.rewriting import with_arguments
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import after_call, invented_calls
from evalpact.rig import Finding, Message


@probe(
    "earlier-calls",
    when=lambda needs: needs.tools,
    after=("tools", "second-turn"),
    fix="serve a chat template that renders the assistant's tool calls",
)
async def earlier_calls(route: Prober) -> Findings:
    async def traced(said: Message) -> Finding:
        return await delivery(
            route, lambda text: after_call(with_arguments(said, text)), "an earlier call"
        )

    said = route.call or invented_calls()
    try:
        finding = await traced(said)
        if finding.verdict == "unsupported" and not isinstance(said.wire, dict | list | None):
            # The client may send the call from a form of its own, which our change did not reach.
            finding = await traced(evolve(said, wire=None))
    except Rejected as rejected:
        finding = inconclusive(f"the route rejects a call that its model did not make: {rejected}")
    yield finding
