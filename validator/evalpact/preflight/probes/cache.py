"""Is each request answered afresh? A response cache would make a task's trials copies."""

from attrs import evolve

from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.synthetic import SMALL_CAP, asking

_FIX = "turn the gateway's response cache off for this key or model"
_TELLING = 24
"""Characters that a sampling model is unlikely to write twice."""


@probe("no-response-cache", when=lambda needs: needs.repeats and not needs.is_embedded, fix=_FIX)
async def cache(route: Prober) -> Findings:
    others = list(route.sender.replies)
    prompt, model = asking("Write a random string of 40 letters and digits."), route.model
    first = await route.ask(prompt, SMALL_CAP)
    # The next trial would send the next seed.
    again = model if model.seed is None else evolve(model, seed=model.seed + 1)
    second = await route.ask(prompt, SMALL_CAP, model=again)
    text = first.message.text
    if second.message.text != text:
        yield supported("the same request got two different replies")
    elif first.id and first.id == second.id and all(first.id != each.id for each in others):
        yield unsupported(f"the same request got the same reply twice, down to its id {first.id}")
    elif (
        model.temperature
        and len(text) >= _TELLING
        and all(text != each.message.text for each in others)
    ):
        evidence = f"a request for a random string got {text[:40]!r} twice"
        yield inconclusive(f"{evidence}: a cache, or sampling that is turned off", fix=_FIX)
    elif first.id != second.id:
        yield supported("the same request got replies with two different ids")
    else:
        yield inconclusive("the route's reply ids do not tell replies apart", required=False)
