"""What differs between the contracts of several runs, and what a gap can be put down to."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, Literal, NamedTuple

from evalpact.contract.digests import COMPONENTS, comparable
from evalpact.phrases import listed, plural
from evalpact.preflight.fingerprint import told_apart
from evalpact.resources import Json
from evalpact_runner.shapes import Pair
from evalpact_runner.stats.matching import matched
from evalpact_runner.stats.system import Conditions, System

# Between them, these decide which tools are offered.
_OFFERING = ("scaffold", "environment", "budget")
_LITTLE = 0.1
"""Of a gap."""
_BEHIND_A_SERVICE = ("model", "route")


class RouteFailures(NamedTuple):
    trials: tuple[int, int]
    gap_without: float | None
    are_known: bool = True
    """An import does not say which of its failures were the route's."""

    def part_of(self, gap: float | None) -> Literal["all", "some"] | None:
        """How much of a gap they make up."""
        if gap is None or not (self.are_known and any(self.trials)) or gap == self.gap_without:
            return None
        if self.gap_without is None or abs(self.gap_without) <= _LITTLE * abs(gap):
            return "all"
        return "some" if abs(gap - self.gap_without) > _LITTLE * abs(gap) else None


def between(first: System, second: System, gap: float | None, route: RouteFailures) -> Json:
    """What one pair's gap can be put down to. Route failures are set apart before the rest."""
    found = _of_imports([first, second]) or _of_contracts([first, second])
    component, sentence = found["attributable_to"], found["attribution"]
    if part := route.part_of(gap):
        counts = zip((first, second), route.trials, strict=True)
        where = listed([f"{plural(n, 'trial')} of {each.name}" for each, n in counts if n])
        left = "No task is left without them"
        if route.gap_without is not None:
            left = f"Without them the difference is {route.gap_without:+.2f}"
        if part == "all" and not gap:
            component = None
            sentence = f"The route failed {where}, so the equal scores say nothing. {left}."
        elif part == "all":
            component = "route"
            sentence = f"The route failed {where}, and the gap is attributable to that. {left}."
        else:
            component, rest = None, sentence.replace("a gap", "the rest")
            sentence = f"The route failed {where}, which moves the gap. {left}. {rest}"
    return {
        "differing_components": found["differing_components"],
        "attributable_to": component,
        "attribution": sentence,
    }


def attribution(systems: Sequence[System], pairs: Sequence[Pair]) -> Json:
    """What differs among all the systems. It names a cause only if that holds for every gap."""
    found = _of_imports(systems) or _of_contracts(systems)
    if len(pairs) == 1:
        component, sentence = pairs[0]["attributable_to"], pairs[0]["attribution"]
        return found | {"attributable_to": component, "attribution": sentence}
    sole = found["attributable_to"]
    has_route_gap = any(
        pair["attributable_to"] != sole and pair["difference"] and any(pair["route_failures"])
        for pair in pairs
    )
    if has_route_gap and not found["unknown_components"]:
        sentence = "The route failed some trials, so each pair has its own attribution."
        return found | {"attributable_to": None, "attribution": sentence}
    return found


def _of_contracts(systems: Sequence[System]) -> Json:
    found = {
        c
        for a, b in combinations(systems, 2)
        for c in differing_components(a.conditions, b.conditions)
    }
    differing = [component for component in COMPONENTS if component in found]
    imported = [system.name for system in systems if system.conditions is None]
    services = _services(systems)
    unknown = COMPONENTS if imported else _BEHIND_A_SERVICE if services else ()
    sentence = _sentence(differing, imported, services)
    if not differing and len({s.conditions.digests["spec"] for s in systems if s.conditions}) > 1:
        sentence = sentence.replace("are the same", "are the same but for their tasks")
    return {
        "differing_components": differing,
        "unknown_components": list(unknown),
        "attributable_to": differing[0] if len(differing) == 1 and not unknown else None,
        "attribution": sentence,
        "differences": [each for name in differing for each in _differences(systems, name)],
        "separating_runs": list(_separating_runs(systems)),
    }


def recorded_components(systems: Sequence[System]) -> list[Json]:
    """What one other tool recorded of each run. Empty unless it made them all."""
    sources = [system.imported or {} for system in systems]
    same_tool = len({each.get("tool") for each in sources}) == 1
    tables = [each.get("components") for each in sources]
    return [each for each in tables if isinstance(each, dict)] if same_tool and all(tables) else []


def _of_imports(systems: Sequence[System]) -> Json | None:
    if not (tables := recorded_components(systems)):
        return None
    unknown = [name for name in COMPONENTS if not all(name in each for each in tables)]
    rows: list[Json] = [
        {"component": name, "key": key, "values": values}
        for name in COMPONENTS
        if name not in unknown
        for key, values in _keys(name, [each[name] for each in tables])
    ]
    differing = list(dict.fromkeys(row["component"] for row in rows))
    sentence = _sentence(differing, [], []).replace("The contracts are", "The runs are")
    sentence = f"As far as their logs say, {sentence[0].lower()}{sentence[1:]}"
    if unknown:
        sentence = f"The logs do not record the {listed(unknown)}, "
        sentence += "so a gap belongs to the whole configuration."
    return {
        "differing_components": differing,
        "unknown_components": unknown,
        "attributable_to": differing[0] if len(differing) == 1 and not unknown else None,
        "attribution": sentence,
        "differences": rows,
        "separating_runs": [],
    }


def _services(systems: Sequence[System]) -> list[str]:
    return [each.name for each in systems if each.conditions and each.conditions.hides_model]


def prompts_differ(a: Conditions, b: Conditions) -> bool:
    """Each request that both sent to one model was counted differently."""
    if a.used_other(b):
        return False
    shared = a.prompt_sizes.keys() & b.prompt_sizes.keys()
    return bool(shared) and all(a.prompt_sizes[each] != b.prompt_sizes[each] for each in shared)


def fingerprints_differ(a: Conditions, b: Conditions) -> bool:
    """One model, with the same settings, gave other odds to its first tokens."""
    return a.has_model_of(b) and told_apart(a.fingerprint, b.fingerprint)


def differing_components(a: Conditions | None, b: Conditions | None) -> list[str]:
    """Tasks that were added, edited or removed are not compared, so they do not count."""
    if a is None or b is None:
        return []
    differing = {name for name in COMPONENTS if a.components[name] != b.components[name]}
    matching = matched(a, b)
    if any(map(matching.later_id, a.task_digests)):
        differing -= matching.alike - ({"grader"} if a.grading_rules != b.grading_rules else set())
    if a.has_model_of(b):
        differing.discard("model")
    if None not in (a.tools, b.tools) and a.tools != b.tools and differing.isdisjoint(_OFFERING):
        differing.add("environment")
    if prompts_differ(a, b) or fingerprints_differ(a, b):
        differing.add("route")
    if a.hides_model or b.hides_model:
        differing.difference_update(_BEHIND_A_SERVICE)
    return [name for name in COMPONENTS if name in differing]


def _sentence(differing: list[str], imported: list[str], services: list[str]) -> str:
    if imported:
        return (
            f"No contract is recorded for {listed(imported)}, so any component may differ, "
            "and a gap belongs to the whole configuration."
        )
    if services:
        seen = f"differ in the {listed(differing)}" if differing else "are the same"
        return (
            f"The contracts {seen}. The model and route of {listed(services)} were not observed, "
            "so a gap belongs to the whole configuration."
        )
    if not differing:
        return "The contracts are the same, so a gap is chance or something that they leave out."
    if len(differing) == 1:
        return f"Only the {differing[0]} differs, so a gap is attributable to it."
    return (
        f"The {listed(differing)} differ, so a gap belongs to the whole configuration, "
        "unless a pair differs in one alone."
    )


def _differences(systems: Sequence[System], component: str) -> list[Json]:
    known = [system.conditions for system in systems if system.conditions]
    tables = [comparable(each.contract)[component] for each in known if each.contract]
    found = list(_keys(component, tables)) if len(tables) == len(known) else []
    if not found and len({each.digests[component] for each in known}) > 1:
        found = [(component, [each.digests[component][:12] for each in known])]
    if component == "model" and any(a.used_other(b) for a, b in combinations(known, 2)):
        found += _observed([each.models for each in known])
    if component == "grader":
        found += _keys("grading_rules", [each.grading_rules for each in known])
    if not found and component == "route":
        found = list(_keys("route.base_url", [each.base_url for each in known]))
    if not found and component == "environment":
        found = list(_keys("environment.tools", [each.tools or {} for each in known]))
    rows = []
    for key, values in found:
        rest = iter(values)
        spread = [next(rest) if system.conditions else None for system in systems]
        rows.append({"component": component, "key": key, "values": spread})
    return rows


def _observed(used: list[Json]) -> Iterator[tuple[str, list[Any]]]:
    """Where the names of the models that the runs used part, and the settings of shared ones."""
    names = [", ".join(each) or None for each in used]
    yield from _keys("observed.models", names)
    for name in sorted(set(used[0]).intersection(*used)):
        yield from _keys(f"observed.{name}", [each[name] for each in used])
    if len(set(names)) > 1 and all(len(each) == 1 for each in used):
        yield from _keys("observed.settings", [next(iter(each.values())) for each in used])


def _keys(key: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """The innermost keys at which the values part."""
    if all(value == values[0] for value in values):
        return
    if all(isinstance(value, dict) for value in values):
        for name in sorted(set().union(*values)):
            yield from _keys(f"{key}.{name}", [value.get(name) for value in values])
    elif all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        for n, items in enumerate(zip(*values, strict=True)):
            yield from _keys(f"{key}[{n}]", list(items))
    else:
        yield key, values


def _separating_runs(systems: Sequence[System]) -> Iterator[Json]:
    known = [(system.name, system.conditions) for system in systems if system.conditions]
    present = [conditions.components for _, conditions in known]
    for name, other in known[1:]:
        base_name, base = known[0]
        differing = differing_components(base, other)
        separable = len(differing) > 1 and not (base.hides_model or other.hides_model)
        for component in differing if separable else ():
            mixed = {**base.components, component: other.components[component]}
            if mixed not in present:
                present.append(mixed)
                yield {"base": base_name, "component": component, "taken_from": name}
