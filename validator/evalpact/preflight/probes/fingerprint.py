"""What is behind the route? The odds of its first tokens change with weights and precision."""

from attrs import evolve

from evalpact.preflight.fingerprint import PROMPTS, TOP, Fingerprint, Reading, fingerprint_of
from evalpact.preflight.prober import Findings, Prober, probe, supported
from evalpact.preflight.sending import Rejected, RouteDown, Unanswered
from evalpact.rig import Message, Prompt, Request


@probe(
    "fingerprint",
    when=lambda needs: needs.fingerprinted and needs.endpoint.route.api == "openai-chat",
    fix="",
)
async def fingerprint(route: Prober) -> Findings:
    route.fingerprint = await _taken(route)
    if route.fingerprint:
        evidence = f"the odds of the first token were recorded for {len(PROMPTS)} fixed prompts"
        yield supported(evidence, required=False)


async def _taken(route: Prober) -> Fingerprint | None:
    """No contract needs log-probabilities, so a route that gives none is not at fault."""
    readings = []
    for text in PROMPTS * 2:
        try:
            reading = await _reading(route, text)
        except (Rejected, Unanswered, RouteDown):
            return None
        if len(reading) < 2:
            return None
        readings.append(reading)
    return fingerprint_of(readings)


async def first_reading(route: Prober) -> Reading:
    return await _reading(route, PROMPTS[0])


async def _reading(route: Prober, text: str) -> Reading:
    # The other probes' random label would move the odds as much as a quantisation does.
    prompt, model = Prompt((Message("user", text),)), evolve(route.model, max_output_tokens=1)
    return (await route.sender.send_aside(Request(model, prompt, logprobs=TOP))).logprobs
