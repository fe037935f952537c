"""What the runs themselves showed of why they differ. A contract cannot say how a server is set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from evalpact.phrases import listed
from evalpact.resources import Json
from evalpact_runner.stats.attribution import prompts_differ
from evalpact_runner.stats.system import Conditions, System

CUT_OFF_GAP = 0.1
_NAMED = 4

Known = dict[str, Conditions]
Clues = Iterator[tuple[str, str]]


def clues(systems: Sequence[System]) -> list[Json]:
    known = {system.name: system.conditions for system in systems if system.conditions}
    found = (*_prompt_size(known), *_preflight(known), *_cut_off(systems))
    return [{"code": code, "message": message} for code, message in found]


def _prompt_size(known: Known) -> Clues:
    for a, b in combinations(known.values(), 2):
        if prompts_differ(a, b):
            request = next(each for each in a.prompt_sizes if each in b.prompt_sizes)
            by_size = defaultdict(list)
            for name, each in known.items():
                if request in each.prompt_sizes:
                    by_size[each.prompt_sizes[request]].append(name)
            sizes = listed([f"{size:,} in {_some(names)}" for size, names in by_size.items()])
            message = f"The same request was counted, in input tokens, as {sizes}: "
            yield "prompt-size", message + "compare the routes' chat templates."
            return


def _preflight(known: Known) -> Clues:
    for capability in dict.fromkeys(name for each in known.values() for name in each.lacking):
        names = [name for name, each in known.items() if capability in each.lacking]
        if len(names) < len(known):
            evidence = known[names[0]].lacking[capability]
            yield "preflight", f"The preflight faulted {capability} in {_some(names)}: {evidence}."


def _cut_off(systems: Sequence[System]) -> Clues:
    rates = [(system.summary["metrics"]["truncation_rate"], system.name) for system in systems]
    rates = sorted(each for each in rates if each[0] is not None)
    if rates and rates[-1][0] - rates[0][0] >= CUT_OFF_GAP:
        (least, spared), (most, hit) = rates[0], rates[-1]
        message = f"A reply was cut off in {most:.0%} of the trials of {hit}, "
        yield "cut-off", message + f"and in {least:.0%} of those of {spared}."


def _some(names: list[str]) -> str:
    more = [f"{len(names) - _NAMED:,} more"] if len(names) > _NAMED else []
    return ", ".join([*names[:_NAMED], *more])
