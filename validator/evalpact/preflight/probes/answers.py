"""Does the route answer at all? If not with the contract's settings, which one is to blame?"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from attrs import evolve

from evalpact.contract.types import Model
from evalpact.preflight.prober import Findings, Prober, probe, supported, unsupported
from evalpact.preflight.sending import Rejected, RouteDown, Unanswered
from evalpact.preflight.synthetic import GREETING, SMALL_CAP, asking
from evalpact.rig import Failure, Finding, Revealing
from evalpact.rig.failure import fail_as

SAMPLING = ("temperature", "top_p", "seed", "reasoning_effort")
_OF_THE_LINE = ("route.unreachable", "route.timeout", "route.redirect")
_CAP_FIELD = re.compile(r"max_(completion_)?tokens")


@probe("answers", fix="check route.base_url, route.api and model.id")
async def answers(route: Prober) -> Findings:
    try:
        await route.ask(asking(GREETING), SMALL_CAP)
    except Rejected as rejected:
        if blamed := await _culprits(route, rejected.failure):
            for finding in blamed:
                yield finding
            return
    yield supported("a small request was answered")
    await read_facts(route)


async def read_facts(route: Prober) -> None:
    if isinstance(client := route.sender.route, Revealing):
        # What a server says of itself is a bonus, and no finding rests on its absence.
        with contextlib.suppress(Failure), fail_as("route.server-error"):
            route.facts = await client.facts()


async def _culprits(route: Prober, failure: Failure) -> list[Finding]:
    """Take every setting away, then put them back one by one. Empty if the failure passed."""
    bare = Model(route.model.id, route.model.max_output_tokens)
    settings = list(_one_by_one(route, bare))
    if (
        failure.code in _OF_THE_LINE
        or not settings
        or await _fails(route, model=bare, stream=False)
    ):
        if _CAP_FIELD.search(failure.detail) and failure.code == "route.rejected":
            evidence = f"the route rejects the output cap: {failure.detail}"
            return [unsupported(evidence, capability="output-cap", fix=cap_field_fix(route))]
        raise RouteDown(failure)
    found = []
    for key, changes in settings:
        if detail := await _fails(route, **changes):
            capability = "streaming" if key == "route.stream" else "parameters"
            evidence = f"a request fails with {key}, and is answered without it: {detail}"
            found.append(unsupported(evidence, capability=capability, fix=f"remove {key}"))
    if not found and (detail := await _fails(route)):
        keys = " and ".join(key for key, _ in settings)
        evidence = f"{keys} are accepted apart, but not together: {detail}"
        found.append(unsupported(evidence, capability="parameters", fix="remove one of them"))
    return found


def cap_field_fix(route: Prober) -> str:
    field = route.needs.endpoint.route.options.get("max_tokens_field")
    if field is None:
        return "use a route that applies the output cap"
    other = "max_completion_tokens" if field == "max_tokens" else "max_tokens"
    return f'set route.max_tokens_field = "{other}"'


def _one_by_one(route: Prober, bare: Model) -> Iterator[tuple[str, dict[str, Any]]]:
    for name in SAMPLING:
        if (value := getattr(route.model, name)) is not None:
            yield f"model.{name}", {"model": evolve(bare, **{name: value}), "stream": False}
    for name, value in route.model.extra.items():
        yield f"model.extra.{name}", {"model": evolve(bare, extra={name: value}), "stream": False}
    if route.needs.endpoint.route.stream:
        yield "route.stream", {"model": bare, "stream": True}


async def _fails(route: Prober, **changes: Any) -> str | None:
    try:
        await route.ask(asking(GREETING), SMALL_CAP, **changes)
    except (Rejected, Unanswered) as error:
        return str(error)
    return None
