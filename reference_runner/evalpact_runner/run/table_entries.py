"""Reading the bundles under some folders, and giving each its cell in a table."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from sys import intern
from typing import Any

from attrs import evolve

from evalpact.contract.digests import NOT_OBSERVED, NOT_USED, comparable, digest
from evalpact.contract.stored import migrated
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.finding import find_bundles, names_apart
from evalpact_runner.bundle.glance import Glance, glance_at
from evalpact_runner.bundle.layout import DamagedBundle, validated
from evalpact_runner.report.text import shortened
from evalpact_runner.run.table_installs import renewed_entries
from evalpact_runner.stats.models import settings_of
from evalpact_runner.stats.table import Grid
from evalpact_runner.stats.table_entry import Entry, Yardstick, systems_under
from evalpact_runner.stats.table_notes import SETUP

Settings = dict[tuple[str, str], dict[str, str]]
"""The values of each component that was met, by its name and digest. Most bundles share them."""

_NO_MODEL = {digest(NOT_OBSERVED), digest(NOT_USED)}


def read_grid(tops: Sequence[Path]) -> tuple[Grid, list[str], list[Entry]]:
    """The cells, a note on each bundle that is in none, and every bundle that was found."""
    placed = _placed(tops)
    renewed = renewed_entries([entry for _, entry in placed])
    placed = [(folder, renewed.get(entry, entry)) for folder, entry in placed]
    folders = list(dict.fromkeys(folder for folder, _ in placed if folder))
    systems = dict(zip(folders, names_apart(folders), strict=True))
    models = {entry.model for _, entry in placed if entry.benchmark}
    if folders == list(tops) and len(tops) == len(models) == 1:
        # The one folder that was named, such as runs, tells no system from another.
        systems[tops[0]] = models.pop() or systems[tops[0]]
    paths = [entry.path for _, entry in placed]
    grid: defaultdict[str, dict[str, list[Entry]]] = defaultdict(dict)
    notes, own_names = [], dict(zip(paths, names_apart(paths), strict=True))
    for folder, entry in placed:
        name = own_names[entry.path]
        if entry.benchmark is None or entry.fault == "rerun":
            notes.append(f"{name} is left out: {entry.why}.")
            continue
        system = systems[folder] if folder else entry.model or name
        cell = grid[entry.benchmark].setdefault(system, [])
        if not any(_is_copy(entry, other) for other in cell):
            cell.append(entry)
    _part_rivals(grid, own_names)
    return grid, notes, [entry for _, entry in placed]


def _placed(tops: Sequence[Path]) -> list[tuple[Path | None, Entry]]:
    placed: list[tuple[Path | None, Entry]] = []
    seen: set[str] = set()
    settings: Settings = {}
    for top in tops:
        if not (paths := find_bundles([top])):
            raise InputError(
                f"{top} holds no bundle" if top.exists() else f"{top} does not exist",
                "name the folders that evalpact run or evalpact import wrote",
            )
        new = [path for path in paths if os.path.realpath(path) not in seen]
        seen.update(map(os.path.realpath, new))
        if new:
            placed += systems_under(top, [_entry(path, settings) for path in new])
    return placed


def _is_copy(a: Entry, b: Entry) -> bool:
    """As a zip or a public export of a run is."""
    return (a.run_id, a.fault, a.yardstick, a.scores) == (b.run_id, b.fault, b.yardstick, b.scores)


def _part_rivals(grid: dict[str, dict[str, list[Entry]]], names: dict[Path, str]) -> None:
    """Give a row to each bundle that shares a cell, since to choose one would bias the table."""
    alone = {system for column in grid.values() for system in column if len(column[system]) == 1}
    taken = {system for column in grid.values() for system in column}
    for column in grid.values():
        for system, rivals in list(column.items()):
            if len(rivals) == 1:
                continue
            if system not in alone:
                del column[system]
            for entry in rivals:
                name = names[entry.path]
                while name in taken:
                    name += " (bundle)"
                taken.add(name)
                column[name] = [entry]


def _entry(path: Path, settings: Settings) -> Entry:
    entry = Entry(path=path)
    try:
        with glance_at(path) as glance:
            header = glance.manifest or validated(glance.document(layout.RUN), "run", layout.RUN)
            entry = _named(path, header)
            if header["plan"].get("rerun"):
                return evolve(entry, fault="rerun", why="it is a rerun of failed tasks")
            if glance.manifest is None:
                return evolve(entry, fault="incomplete", why="the run has not ended")
            run = glance.document(layout.RUN)
            if run != {k: v for k, v in header.items() if k not in ("checksum", "sealed", "files")}:
                raise DamagedBundle(f"{layout.MANIFEST} does not agree with {layout.RUN}")
            return _scored(entry, glance, run, settings)
    except InputError as error:
        return evolve(entry, fault="damaged", why=error.message)


def _named(path: Path, header: Json) -> Entry:
    benchmark, model = header["name"], header["model"]
    if is_imported := header["kind"] == "imported":
        # An import is named for its tasks, and then for what was run on them.
        benchmark, _, named = benchmark.partition(", ")
        model = model if header["digests"] else named  # A harness has a contract, with digests.
    elif header["digests"] and header["digests"]["model"] in _NO_MODEL:
        model = None
    options, plan = header["options"], header["plan"]
    limited = plan["planned"] == (options.get("limit") or 0) * plan["trials"]
    return Entry(
        path=path,
        benchmark=benchmark,
        model=model or None,
        run_id=header["id"],
        is_imported=is_imported,
        is_subset=header.get("subset", limited or bool(options.get("tasks"))),
        aggregates=header.get("aggregates", {}),
        digests=header["digests"] or {},
    )


def _scored(entry: Entry, glance: Glance, run: Json, settings: Settings) -> Entry:
    summary = validated(glance.document(layout.SUMMARY), "summary", layout.SUMMARY)
    counts = summary["counts"]
    if summary["score"] is None:
        unscored = counts["planned"] - counts["passed"] - counts["failed"]
        why = f"{unscored:,} of its {counts['planned']:,} trials have no score"
        return evolve(entry, fault="incomplete", why=why)
    tasks, totals, trials, clusters = _tasks(glance)
    if not trials:
        raise DamagedBundle(f"{layout.SUMMARY} does not follow from the trials")
    usage = summary["usage"].get("model", {})
    tokens = usage.get("input_tokens"), usage.get("output_tokens")
    ran = max(counts["passed"] + counts["failed"], 1)
    figures = {key: summary[key] for key in ("score", "interval", "tasks")}
    figures["cost_per_trial"] = summary["metrics"]["cost_per_trial"]
    figures["tokens_per_trial"] = None if None in tokens else sum(tokens) / ran
    return evolve(
        entry,
        figures=figures,
        left_out=counts["unscored"] + counts["unsupported"],
        route_failed=round((summary["metrics"]["route_failure_rate"] or 0) * ran),
        yardstick=_yardstick(run, tasks),
        scores={task: total / trials[task] for task, total in totals.items()},
        trials=trials,
        clusters=clusters,
        settings=_with_observed(_settings(glance, run, settings), summary),
    )


def _tasks(
    glance: Glance,
) -> tuple[frozenset[str], dict[str, float], dict[str, int], dict[str, str]]:
    """Every task, and by task the sum of scores, the scored trials and the cluster.

    Only an unscored record is ever replaced, so each record with a score is current.
    """
    tasks, clusters = set(), {}
    totals: dict[str, float] = {}
    trials: dict[str, int] = {}
    for line in glance.lines(layout.TRIALS, "trial-score"):
        tasks.add(task := intern(line["task"]))
        if line["outcome"] in ("passed", "failed"):
            totals[task] = totals.get(task, 0) + (line["score"] or 0)
            trials[task] = trials.get(task, 0) + 1
        if cluster := line.get("cluster"):
            clusters[task] = cluster
    return frozenset(tasks), totals, trials, clusters


def _yardstick(run: Json, tasks: frozenset[str]) -> Yardstick:
    if digests := run["digests"]:
        grader = f"{digests['grader']} {run.get('grading_rules', 1)}"
        return Yardstick("evalpact", digests["spec"], grader, tasks)
    source, recorded = run["imported"] or {}, _recorded(run)
    spec = json.dumps(recorded.get("spec", {}).get("tasks"))
    grader = json.dumps([source.get("scorer"), recorded.get("grader")], sort_keys=True)
    return Yardstick(str(source.get("tool")), spec, grader, tasks)


def _recorded(run: Json) -> Json:
    """The components that another tool's log gave."""
    tables = (run["imported"] or {}).get("components")
    found = tables.items() if isinstance(tables, dict) else ()
    return {name: table for name, table in found if isinstance(table, dict)}


def _settings(glance: Glance, run: Json, known: Settings) -> dict[str, dict[str, str]]:
    if run["kind"] != "run" or not run["digests"]:
        return {name: dict(_values(name, table)) for name, table in _recorded(run).items()}
    keys = [(name, run["digests"][name]) for name in SETUP]
    if not all(key in known for key in keys):
        stored = glance.document(layout.CONTRACT)
        if isinstance(stored, dict):
            stored = migrated(stored, int(run.get("grading_rules", 1)))
        tables = comparable(validated(stored, "contract", layout.CONTRACT))
        known |= {key: dict(_values(key[0], tables[key[0]])) for key in keys}
    return {key[0]: known[key] for key in keys}


def _with_observed(settings: dict[str, dict[str, str]], summary: Json) -> dict[str, dict[str, str]]:
    """With the settings that an agent chose for itself, which no contract holds."""
    if "model" not in settings or not (used := summary.get("models")):
        return settings
    chosen = [settings_of(each) for each in used.values()]
    stated = settings["model"]
    seen = _values("model", chosen[0]) if len(chosen) == 1 else _values("models", chosen)
    return settings | {"model": dict(seen) | stated}


def _values(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each innermost key with its value. A long one ends in a digest, which tells it apart."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _values(f"{key}.{name}", inner)
        return
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    yield key, text if len(text) <= 50 else f"{shortened(text, 40)} ({digest(text)[:6]})"
