"""Does the route take back its own call, with a result, exactly as a trial would send them?"""

from attrs import evolve

from evalpact.preflight.prober import (
    HARMLESS,
    Findings,
    Prober,
    inconclusive,
    probe,
    supported,
    unsupported,
)
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import CALL, NOTE, first_message, invented_calls, results_of
from evalpact.rig import Message, Prompt, Reply


@probe(
    "second-turn",
    when=lambda needs: needs.tool_results,
    after=("tools",),
    fix="use a route that takes back the ids, reasoning and signatures of its own calls",
)
async def second_turn(route: Prober) -> Findings:
    if said := route.call:
        try:
            reply = await replay(route, said)
        except Rejected as rejected:
            yield unsupported(f"the route rejects the turn after its own call: {rejected}")
            return
        yield supported("the model's own call and its result were taken back")
        if again := {call.id for call in said.calls} & {call.id for call in reply.message.calls}:
            evidence = f"the call id {min(again)} came again in the next turn"
            yield unsupported(evidence, capability="call-ids", required=False, fix=HARMLESS)
    else:
        yield inconclusive("the model made no sound call to send back", required=False)
    if route.needs.example_calls:
        shown = invented_calls()
        example = (first_message(CALL), shown, *results_of(shown), Message("assistant", "Done."))
        try:
            await route.glance(Prompt((*example, Message("user", CALL)), (NOTE,)))
        except Rejected as rejected:
            yield unsupported(
                f"the route rejects a call that its model did not make: {rejected}",
                capability="example-calls",
                fix="remove the calls from scaffold.examples",
            )


async def replay(route: Prober, said: Message) -> Reply:
    prompt = route.sender.signed_after.get(said) or route.asking_for_calls(CALL)
    results = results_of(said, "Not recorded. Call the tool again.")
    return await route.ask_full(evolve(prompt, messages=(*prompt.messages, said, *results)))
