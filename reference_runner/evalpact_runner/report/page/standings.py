"""What the top of a comparison's page says of its systems."""

from collections import Counter
from collections.abc import Callable
from html import escape

from attrs import frozen

from evalpact.causes import causes
from evalpact_runner.report.comparison_text import losses
from evalpact_runner.shapes import ComparedSystem, Comparison, Pair


@frozen
class Best:
    names: list[str]
    """More than one if they tie."""
    score: float
    alike: list[str]
    """The others that the data cannot tell from the first of them."""


def best(comparison: Comparison) -> Best | None:
    """The systems with the highest score. None unless two have a score."""
    scores = {s["name"]: s["score"] for s in comparison["systems"] if s["score"] is not None}
    if len(scores) < 2:
        return None
    top = max(scores.values())
    names = [name for name, score in scores.items() if score == top]
    open_pairs = [{p["first"], p["second"]} for p in comparison["pairs"] if not p["significant"]]
    alike = [name for name in scores if name not in names and {name, names[0]} in open_pairs]
    return Best(names, top, alike)


def route_failures(system: ComparedSystem) -> Counter[str]:
    """The trials that count against a system and are its route's doing, by cause."""
    known = causes()
    return Counter(
        {
            code: count
            for code, count in system["causes"].items()
            if code in known and (known[code].component, known[code].outcome) == ("route", "failed")
        }
    )


def is_moved_by_routes(pair: Pair) -> bool:
    """Whether the gap reads otherwise once route failures are left out."""
    gap, without = pair["difference"], pair["difference_without_route_failures"]
    return gap is not None and without is not None and abs(gap - without) >= 0.005


def linked_losses(pair: Pair, link: Callable[[Pair, str], str]) -> str:
    """HTML that says what the second system lost its tasks to. `link` gives a cause's HTML."""
    lost_to = {each.get("cause") for each in pair["lost"]}

    def quote(name: str) -> str:
        return str(link(pair, name) if name in lost_to else escape(name))

    return losses(pair, quote)
