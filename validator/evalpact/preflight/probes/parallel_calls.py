"""Do several calls in one reply stay apart, and can their results be sent back?"""

from evalpact.preflight.counting import delivery
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.probes.tool_calls import calls_for, fix_for, is_proven
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import CALLS, after_call, invented_calls
from evalpact.rig import Finding, Message


@probe(
    "parallel-tool-calls",
    when=lambda needs: needs.tools,
    after=("tools", "tool-calls", "second-turn"),
    fix="serve a chat template that takes several calls and results in a turn",
)
async def parallel_calls(route: Prober) -> Findings:
    """A model may make them unasked, so a fault in real ones counts even if none are required."""
    demand = route.needs.parallel_calls
    if route.call is None and not demand.most:
        return
    scope = {"required": bool(demand.most), "tasks": demand.tasks_over(1) if demand.most else None}
    try:
        reply, faults = await calls_for(route, CALLS, least=2) if route.call else (None, [])
    except Rejected as rejected:
        yield inconclusive(f"asking for several calls gave an error: {rejected}", **scope)
        return
    if is_proven(faults):
        evidence = f"in {len(faults)} replies to a request for several calls, {faults[0]}"
        yield unsupported(evidence, fix=fix_for(route), tasks=scope["tasks"])
    elif reply and route.model.extra.get("parallel_tool_calls") is False:
        yield unsupported(
            f"a reply held {len(reply.message.calls)} calls, though parallel_tool_calls is false",
            fix="remove model.extra.parallel_tool_calls, or use a route that obeys it",
        )
    elif reply:
        sends_back = route.needs.tool_results
        problem = await _sent_back(route, reply.message) if sends_back else None
        if problem:
            yield unsupported(problem.evidence, tasks=scope["tasks"])
        else:
            made, back = len(reply.message.calls), ", and was taken back" if sends_back else ""
            yield supported(f"a reply held {made} separate calls{back}", **scope)
    elif demand.most and route.needs.tool_results and (problem := await _invented(route)):
        yield unsupported(problem.evidence, **scope)
    else:
        yield inconclusive("the model never made two calls at once; some never do", **scope)


async def _sent_back(route: Prober, said: Message) -> Finding | None:
    """The finding against sending back a turn of several calls, if there is one."""
    try:
        last = await delivery(route, lambda text: after_call(said, text), "the last of the results")
    except Rejected as rejected:
        return unsupported(f"the route rejects a turn with {len(said.calls)} calls: {rejected}")
    if last.verdict != "unsupported":
        return None
    # If a lone result is dropped too, that is another probe's finding.
    lone = route.call if route.call and len(route.call.calls) == 1 else invented_calls()
    try:
        control = await delivery(route, lambda text: after_call(lone, text), "a tool result")
    except Rejected:
        return last
    return last if control.verdict == "supported" else None


async def _invented(route: Prober) -> Finding | None:
    try:
        await route.glance(after_call(invented_calls()))
    except Rejected:
        return None  # It takes no made-up call at all, so two of them would show nothing.
    return await _sent_back(route, invented_calls(2))
