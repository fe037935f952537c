"""Whether several runs differ, and by how much. `spec/scoring.md` defines each figure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import cast

from evalpact_runner.shapes import ComparedSystem, Comparison, Pair, SaturatedTag
from evalpact_runner.stats.attribution import attribution
from evalpact_runner.stats.cautions import cautions
from evalpact_runner.stats.clues import clues
from evalpact_runner.stats.paired import tested
from evalpact_runner.stats.pairs import Couple
from evalpact_runner.stats.system import System
from evalpact_runner.stats.tasks import Tasks, score
from evalpact_runner.stats.verdict import verdicts, worst_first

SATURATED_WITHIN = 0.05
SATURATED_TASKS = 3


def compare(systems: Sequence[System], margin: float | None = None) -> Comparison:
    """Set each system against each later one. Names must be unique."""
    couples = [Couple(*two) for two in combinations(systems, 2)]
    unlike = [n for n, couple in enumerate(couples) if not couple.are_alike()]
    results = tested([couple.differences() for couple in couples], unlike)
    pairs = [couple.described(result) for couple, result in zip(couples, results, strict=True)]
    found = worst_first(verdicts(systems, margin))
    comparison = {
        "verdict": found[0]["verdict"],
        "verdicts": found,
        **attribution(systems, pairs),
        "warnings": cautions(systems),
        "clues": clues(systems),
        "systems": [_described(system) for system in systems],
        "pairs": pairs,
        "groups": _groups(systems, pairs),
        "saturated_tags": list(_saturated(systems)),
        "regressions": [each["candidate"] for each in found if each["verdict"] == "fail"],
    }
    return cast(Comparison, comparison)


def _described(system: System) -> ComparedSystem:
    summary = system.summary
    return {
        "name": system.name,
        "digest": system.conditions.digest if system.conditions else None,
        "score": summary["score"],
        "interval": summary["interval"],
        "tasks": summary["tasks"],
        "counts": summary["counts"],
        "causes": summary["causes"],
        "tags": {
            tag: {"score": each["score"], "interval": each["interval"], "tasks": each["tasks"]}
            for tag, each in summary["tags"].items()
        },
        "cost_per_trial": summary["metrics"]["cost_per_trial"],
        "score_without_route_failures": summary["metrics"]["score_without_route_failures"],
    }


def _groups(systems: Sequence[System], pairs: list[Pair]) -> list[list[str]]:
    means = {system.name: score(Counter(system.tasks.values())) or 0.0 for system in systems}
    names = sorted(means, key=lambda name: -means[name])
    place = {name: n for n, name in enumerate(names)}
    alike: list[set[int]] = [set() for _ in names]
    for pair in pairs:
        if not pair["significant"]:
            a, b = place[pair["first"]], place[pair["second"]]
            alike[a].add(b)
            alike[b].add(a)
    found = sorted(map(sorted, _cliques(alike, set(), set(place.values()), set())))
    return [[names[n] for n in group] for group in found]


def _cliques(
    alike: list[set[int]], chosen: set[int], left: set[int], tried: set[int]
) -> Iterator[set[int]]:
    """Every largest set whose members are all alike, by Bron and Kerbosch's method."""
    if not left and not tried:
        yield chosen
        return
    pivot = max(left | tried, key=lambda n: len(alike[n] & left))
    for n in left - alike[pivot]:
        yield from _cliques(alike, chosen | {n}, left & alike[n], tried & alike[n])
        left, tried = left - {n}, tried | {n}


def _saturated(systems: Sequence[System]) -> Iterator[SaturatedTag]:
    by_tag: defaultdict[str, list[str]] = defaultdict(list)
    shared = [task for task in systems[0].tasks if all(task in each.tasks for each in systems)]
    for task in shared:
        for tag in {tag for system in systems for tag in system.tasks[task].tags}:
            by_tag[tag].append(task)
    for name, tasks in [(None, shared), *sorted(by_tag.items())]:
        if len(tasks) < SATURATED_TASKS:
            continue
        tallies: list[Tasks] = [Counter(system.tasks[task] for task in tasks) for system in systems]
        scores = [score(each) or 0.0 for each in tallies]
        if min(scores) >= 1 - SATURATED_WITHIN:
            yield {"tag": name, "tasks": len(tasks), "at": "ceiling"}
        elif max(scores) <= SATURATED_WITHIN:
            yield {"tag": name, "tasks": len(tasks), "at": "floor"}
