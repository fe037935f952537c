"""How the systems of a table differ in more than the model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from evalpact.phrases import listed
from evalpact_runner.stats.table_entry import Entry

SETUP = ("model", "route", "scaffold", "environment", "budget")


def setup_notes(columns: Mapping[str, Mapping[str, Entry]]) -> Iterator[str]:
    """`columns` has each benchmark's entries by system. A difference is told once."""
    where: defaultdict[str, list[str]] = defaultdict(list)
    for benchmark, entries in columns.items():
        by_tool: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        for system, entry in entries.items():
            if entry.yardstick:
                by_tool[entry.yardstick.tool][system] = entry
        for alike in by_tool.values():
            for component in SETUP:
                for difference in _differences(component, alike):
                    where[difference].append(benchmark)
    for difference, benchmarks in where.items():
        scope = "every benchmark" if len(benchmarks) == len(columns) > 1 else listed(benchmarks, 3)
        yield f"On {scope}, {difference}."
    unknown = {
        system: None
        for entries in columns.values()
        for system, entry in entries.items()
        if entry.yardstick and len(entries) > 1 and not entry.settings
    }
    if unknown:
        yield f"Not every setting of {listed(list(unknown))} is on record, so more may differ."


def _differences(component: str, entries: Mapping[str, Entry]) -> list[str]:
    known = {s: e.settings[component] for s, e in entries.items() if component in e.settings}
    found = []
    for key in sorted(set().union(*known.values()) - {"model.id"}):
        values = _grouped({system: each.get(key, "not set") for system, each in known.items()})
        if len(values) > 1:
            found.append(f"{key} is {_told(values, len(entries))}")
    digests = _grouped({s: e.digests[component][:8] for s, e in entries.items() if e.digests})
    is_explained = found and len(known) == len(entries)
    if component != "model" and len(digests) > 1 and not is_explained:
        found.append(f"the {component} differs: its digest is {_told(digests, len(entries))}")
    return found


def _told(groups: Mapping[str, list[str]], systems: int) -> str:
    """Each value with its systems, and the commonest last."""
    *rare, usual = sorted(groups, key=lambda value: len(groups[value]))
    is_rest = len(groups[usual]) > 1 and sum(map(len, groups.values())) == systems
    told = [f"{value} for {listed(groups[value])}" for value in rare]
    return "; ".join([*told, f"{usual} for {'the rest' if is_rest else listed(groups[usual])}"])


def _grouped(values: Mapping[str, str]) -> dict[str, list[str]]:
    """The systems that have each value."""
    groups: dict[str, list[str]] = {}
    for system, value in values.items():
        groups.setdefault(value, []).append(system)
    return groups
