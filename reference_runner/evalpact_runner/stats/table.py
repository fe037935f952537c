"""Systems against benchmarks. `table.schema.json` says what each key means."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from evalpact.phrases import listed, plural
from evalpact.resources import Json
from evalpact_runner.stats.aggregate import Parts, aggregate_score, aggregates_tested
from evalpact_runner.stats.clusters import Sample, sample_of
from evalpact_runner.stats.paired import are_alike, tested
from evalpact_runner.stats.table_entry import Entry, Yardstick, natural
from evalpact_runner.stats.table_notes import setup_notes

Grid = Mapping[str, Mapping[str, Sequence[Entry]]]
"""The bundles of each cell, by benchmark and then by system."""
Weights = Mapping[str, float]

SPENDING = ("cost_per_trial", "tokens_per_trial")
_CARRIED_OVER = ("left-out", "route-failed")
"""A cell with these marks still goes into an aggregate, which then has them too."""
_RESULT = ("difference", "interval", "p_value", "significant")


def table_of(grid: Grid, notes: Sequence[str]) -> Json:
    systems = sorted({s for column in grid.values() for s in column}, key=lambda s: (natural(s), s))
    names = sorted(grid, key=lambda name: (natural(name), name))
    entries = {
        name: {s: grid[name][s][0] for s in systems if len(grid[name].get(s, ())) == 1}
        for name in names
    }
    columns = {name: _benchmark(name, systems, grid[name], entries[name]) for name in names}
    declared, disputed = _declared(entries)
    aggregates = [_aggregate(*each, systems, columns, entries) for each in declared.items()]
    shared = _shared(list(columns.values()))
    return {
        "systems": [{"name": name, **_spending(shared, row)} for row, name in enumerate(systems)],
        "shared_benchmarks": [column["name"] for column in shared],
        "columns": [*aggregates, *columns.values()],
        "notes": [*notes, *disputed, *setup_notes(entries)],
    }


def _empty(system: str, mark: str | None = None, note: str = "") -> Json:
    figures = dict.fromkeys(("score", "interval", "tasks", *SPENDING, "against_best", "bundle"))
    standing = {"ranked": False, "best": False, "marks": [mark] if mark else [], "note": note}
    return {"system": system, **figures, **standing}


def _benchmark(
    name: str,
    systems: Sequence[str],
    found: Mapping[str, Sequence[Entry]],
    entries: Mapping[str, Entry],
) -> Json:
    usual = _usual(list(entries.values()))
    cells = []
    for system in systems:
        if system in entries:
            cells.append(_cell(system, entries[system], usual))
        elif system in found:
            note = f"it has {len(found[system])} bundles, and each is in a row of its own"
            cells.append(_empty(system, "several", note))
        else:
            cells.append(_empty(system, "missing"))
    best, others = _ranked(cells)
    pairs = [(entries[best["system"]], entries[cell["system"]]) for cell in others if best]
    unlike = [n for n, pair in enumerate(pairs) if not _are_alike(*pair)]
    _record(others, tested([_differences(*pair) for pair in pairs], unlike))
    return {"name": name, "parts": None, "cells": cells}


def _usual(entries: Sequence[Entry]) -> Yardstick | None:
    """That of most systems. A whole run counts before a subset, and our own before an import."""
    scored = [entry for entry in entries if entry.yardstick]
    counts = Counter(entry.yardstick for entry in scored)

    def standing(entry: Entry) -> tuple[bool, bool, int, int]:
        return (
            not entry.is_subset,
            not entry.is_imported,
            counts[entry.yardstick],
            len(entry.scores),
        )

    return max(scored, key=standing).yardstick if scored else None


def _cell(system: str, entry: Entry, usual: Yardstick | None) -> Json:
    bundle = {"bundle": str(entry.path)}
    own = entry.yardstick
    if own is None or usual is None:
        return _empty(system, entry.fault, entry.why) | bundle
    is_ours = own.tool == usual.tool
    marks = {
        "subset": entry.is_subset,
        "other-tasks": (is_ours and own.spec != usual.spec)
        or (own.tasks != usual.tasks and not entry.is_subset),
        "other-grader": not is_ours or (own.spec == usual.spec and own.grader != usual.grader),
        "left-out": entry.left_out > 0,
        "route-failed": entry.route_failed > 0,
    }
    standing = {"ranked": own == usual, "marks": [mark for mark in marks if marks[mark]]}
    notes = []
    if entry.is_subset and own.tasks != usual.tasks:
        notes.append("it is not ranked, since its tasks are not the column's")
    if entry.left_out:
        notes.append(f"its score leaves out {plural(entry.left_out, 'trial')}")
    if entry.route_failed:
        notes.append(f"the route failed {plural(entry.route_failed, 'trial')}")
    return _empty(system, note="; ".join(notes)) | entry.figures | bundle | standing


def _ranked(cells: Sequence[Json]) -> tuple[Json | None, list[Json]]:
    """The best cell, which it marks, and the others that can be set against it."""
    ranked = [cell for cell in cells if cell["ranked"]]
    if len(ranked) < 2:
        return None, []
    best = max(ranked, key=lambda cell: cell["score"])
    best["best"] = True
    return best, [cell for cell in ranked if cell is not best]


def _record(cells: Sequence[Json], results: Sequence[Json]) -> None:
    for cell, result in zip(cells, results, strict=True):
        cell["against_best"] = {key: result[key] for key in _RESULT}
        # On the tasks that both scored, the one with the lower score may be ahead.
        cell["best"] = not (result["significant"] and result["difference"] < 0)


def _differences(best: Entry, other: Entry) -> Sample:
    before = best.scores
    gaps = {task: score - before[task] for task, score in other.scores.items() if task in before}
    return sample_of(gaps, best.clusters, other.clusters)


def _are_alike(best: Entry, other: Entry) -> bool:
    if best.trials == other.trials:
        return True
    moved = (t for t, score in other.scores.items() if best.scores.get(t, score) != score)
    return are_alike([(best.trials[task], other.trials[task]) for task in moved])


def _declared(entries: Mapping[str, Mapping[str, Entry]]) -> tuple[dict[str, Weights], list[str]]:
    """The aggregates on which the bundles agree, and a note on each other one."""
    found: defaultdict[str, list[Weights]] = defaultdict(list)
    for column in entries.values():
        for entry in column.values():
            for name, weights in entry.aggregates.items():
                if weights not in found[name]:
                    found[name].append(weights)
    agreed = {name: found[name][0] for name in sorted(found) if len(found[name]) == 1}
    disputed = [name for name in found if name not in agreed]
    return agreed, [f"{name} is not given: the bundles weigh it differently." for name in disputed]


def _aggregate(
    name: str,
    weights: Weights,
    systems: Sequence[str],
    columns: Mapping[str, Json],
    entries: Mapping[str, Mapping[str, Entry]],
) -> Json:
    cells = []
    for row, system in enumerate(systems):
        parts = {part: columns[part]["cells"][row] for part in weights if part in columns}
        if lacking := list(_lacking(weights, parts)):
            cells.append(_empty(system, "lacks-part", f"it lacks {listed(lacking, 4)}"))
        else:
            own = {part: entries[part][system] for part in weights}
            cells.append(_weighted(system, weights, parts, own))
    best, others = _ranked(cells)
    family: dict[int, Parts] = {}
    first = best["system"] if best else ""
    for n, cell in enumerate(others):
        cell["best"] = True  # Until a test tells them apart, and none can without shared tasks.
        second = cell["system"]
        gaps = [
            (w, _differences(entries[p][first], entries[p][second])) for p, w in weights.items()
        ]
        if all(sample for _, sample in gaps):
            family[n] = gaps
    _record([others[n] for n in family], aggregates_tested(list(family.values())))
    return {"name": name, "parts": dict(weights), "cells": cells}


def _lacking(weights: Weights, cells: Mapping[str, Json]) -> Iterator[str]:
    for part in weights:
        marks = cells[part]["marks"] if part in cells else ["missing"]
        if faults := [mark for mark in marks if mark not in _CARRIED_OVER]:
            yield f"{part} ({faults[0].replace('-', ' ')})"


def _weighted(
    system: str, weights: Weights, cells: Mapping[str, Json], entries: Mapping[str, Entry]
) -> Json:
    parts = [(w, sample_of(entries[p].scores, entries[p].clusters)) for p, w in weights.items()]
    score, interval = aggregate_score(parts)
    marks = {mark for cell in cells.values() for mark in cell["marks"]}
    return _empty(system) | {
        "marks": [mark for mark in _CARRIED_OVER if mark in marks],
        "score": score,
        "interval": interval,
        "tasks": sum(cell["tasks"] for cell in cells.values()),
        "ranked": True,
        **_mean_spending([(weight, cells[part]) for part, weight in weights.items()]),
    }


def _shared(columns: Sequence[Json]) -> list[Json]:
    """The benchmarks on which every system is ranked, but for systems that are ranked on none."""
    ranked = [{cell["system"] for cell in each["cells"] if cell["ranked"]} for each in columns]
    every = set().union(*ranked)
    return [each for each, own in zip(columns, ranked, strict=True) if own and own == every]


def _spending(columns: Sequence[Json], row: int) -> Json:
    cells = [column["cells"][row] for column in columns]
    return _mean_spending([(cell["tasks"], cell) for cell in cells if cell["ranked"]])


def _mean_spending(cells: Sequence[tuple[float, Json]]) -> Json:
    """A figure is unknown if it is for any of the cells."""
    means: Json = dict.fromkeys(SPENDING)
    for key in SPENDING:
        if cells and all(cell[key] is not None for _, cell in cells):
            means[key] = sum(w * cell[key] for w, cell in cells) / sum(w for w, _ in cells)
    return means
