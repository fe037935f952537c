"""Is it the contract's model that answers, and always the same one from the same provider?"""

from attrs import evolve

from evalpact.phrases import listed
from evalpact.preflight.names import is_file, same_model
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.sending import Rejected, RouteDown, Unanswered
from evalpact.preflight.synthetic import alive_request
from evalpact.rig import Finding

MADE_UP = "evalpact-no-such-model"
_FIX = "correct model.id; or, if it is the same model, list the name in route.model_aliases"


@probe("model", fix=_FIX)
async def identity(route: Prober) -> Findings:
    replies = route.named_replies
    yield await _model(route, sorted({reply.model for reply in replies if reply.model}))
    providers = sorted({reply.provider for reply in replies if reply.provider})
    if len(providers) > 1:
        evidence = (
            f"{listed(providers, 5)} answered in turn, and may differ in precision and limits"
        )
        fix = "pin one in model.extra.provider, with allow_fallbacks = false"
        yield unsupported(evidence, capability="provider", fix=fix)
    elif providers:
        yield supported(f"{providers[0]} answered every probe", capability="provider")


async def _model(route: Prober, names: list[str]) -> Finding:
    asked, aliases = route.model.id, route.needs.endpoint.route.model_aliases
    if not names:
        return inconclusive("the replies do not name their model")
    dated = f"{asked}-{route.model.revision}"
    expected = dated if route.model.revision and same_model(asked, dated) else asked

    def is_ours(name: str) -> bool:
        return any(same_model(each, name) for each in (expected, *aliases))

    if others := [name for name in names if not is_ours(name)]:
        evidence = f"{expected} was asked for, and {listed(others, 5)} answered"
        if len(names) == 1 and is_file(others[0]):
            return inconclusive(f"{evidence}: a file, which may hold any model", fix=_FIX)
        return unsupported(evidence)
    unlisted = [name for name in names if name not in aliases]
    if not all(same_model(a, b) for a in unlisted for b in unlisted):
        return unsupported(
            f"{listed(names, 5)} answered in turn", fix="put one release in model.id"
        )
    if names != [asked] or not await _repeats_any_name(route):
        return supported(f"{listed(names, 5)} answered")
    served, evidence = route.facts.models, "the route answers under any name that it is given"
    if served and not any(map(is_ours, served)):
        return inconclusive(f"{evidence}, and lists only {listed(served, 5)}", fix=_FIX)
    return inconclusive(f"{evidence}, so the name {asked} proves nothing", required=False)


async def _repeats_any_name(route: Prober) -> bool:
    if route.needs.is_embedded:
        return False
    request = alive_request(route.needs.endpoint)
    try:
        reply = await route.sender.send_briefly(
            evolve(request, model=evolve(request.model, id=MADE_UP))
        )
    except (Rejected, Unanswered, RouteDown):
        return False  # A gateway may answer an unknown name with any error, even of the key.
    route.to_made_up_name = reply
    return reply.model == MADE_UP
