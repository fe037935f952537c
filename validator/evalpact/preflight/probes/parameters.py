"""Are the contract's own cap and sampling settings accepted, exactly as a trial sends them?"""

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
from evalpact.preflight.probes.answers import SAMPLING
from evalpact.preflight.reply_faults import defects
from evalpact.preflight.sending import Rejected
from evalpact.preflight.synthetic import GREETING, SMALL_CAP, asking


@probe(
    "parameters",
    when=lambda needs: needs.states_cap,
    fix="lower model.max_output_tokens, or use a route with a higher limit",
)
async def parameters(route: Prober) -> Findings:
    model = route.model
    try:
        reply = await route.ask(asking(GREETING))
    except Rejected as rejected:
        evidence = f"the route rejects an output cap of {model.max_output_tokens:,}: {rejected}"
        yield unsupported(evidence, capability="output-length")
        return
    names = [name for name in SAMPLING if getattr(model, name) is not None]
    if defects(reply, "temperature"):
        names.remove("temperature")
        evidence = "the model rejects a temperature, so it runs without one"
        yield unsupported(evidence, capability="temperature", required=False, fix=HARMLESS)
    yield supported(f"accepted: {', '.join(['max_output_tokens', *names, *model.extra])}")
    if model.reasoning_effort and await _takes_any_effort(route):
        yield inconclusive(
            "the route also accepts a made-up effort, so it may ignore the setting",
            capability="reasoning-effort",
            required=False,
            fix="sweep model.reasoning_effort, and compare the reasoning tokens",
        )


async def _takes_any_effort(route: Prober) -> bool:
    model = evolve(route.model, reasoning_effort="made-up", max_output_tokens=SMALL_CAP)
    try:
        await route.sender.send_briefly(evolve(route.sent, model=model))
    except Rejected:
        return False
    return True
