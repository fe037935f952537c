"""Does the server own to the precision that the contract claims? Replies cannot show it."""

import re

from evalpact.preflight.names import precision_in
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported

_SPELLINGS = {
    r"\(guessed\)|^(all|mostly) ": "",
    r"float|fp": "f",
    r"medium": "m",
    r"small": "s",
    r"large": "l",
    r"[\W_]": "",
}


@probe(
    "precision",
    when=lambda needs: needs.endpoint.route.precision or needs.survey,
    fix="serve the weights that the contract names, or correct route.precision",
)
async def precision(route: Prober) -> Findings:
    claimed = route.needs.endpoint.route.precision
    named = (precision_in(reply.model or "") for reply in route.named_replies)
    stated = route.facts.precision or next(filter(None, named), None)
    if stated is None:
        yield inconclusive("the server does not reveal its precision", required=False)
    elif claimed is None or _plain(stated) == _plain(claimed):
        yield supported(f"the server states {stated}")
    elif _bits(stated) and _bits(claimed) and _bits(stated) != _bits(claimed):
        yield unsupported(f"the contract claims {claimed}, and the server states {stated}")
    else:
        # Such as int4 and awq, or Q4_K and Q4_K_M, which may or may not be one thing.
        yield inconclusive(f"the contract claims {claimed}, and the server states {stated}")


def _plain(name: str) -> str:
    name = name.lower()
    for pattern, spelling in _SPELLINGS.items():
        name = re.sub(pattern, spelling, name)
    return name


def _bits(name: str) -> str | None:
    found = re.search(r"bf16|\d+", name.lower().replace("bfloat", "bf"))
    return found[0] if found else None
