"""A comparison or a sweep as text for a terminal. What differs comes before any number."""

import json
from collections.abc import Iterator
from typing import Any

from evalpact.resources import Json
from evalpact_runner.report.text import ID_LENGTH, plural, share, shortened, table, with_interval

_KEYS = 20
_TASKS = 8


def comparison_text(comparison: Json) -> str:
    pairs = comparison["pairs"]
    lines = [f"warning: {warning['message']}" for warning in comparison["warnings"]]
    lines += _what_differs(comparison)
    lines += ["", *table([_system(system) for system in comparison["systems"]], indent=""), ""]
    for pair in pairs:
        lines += _pair(pair, alone=len(pairs) == 1)
    lines += _adjustment(pairs, "comparison")
    lines += ["", "groups, highest first (the data cannot tell apart the systems on one line)"]
    lines += [f"  {', '.join(group)}" for group in comparison["groups"]]
    for each in comparison["saturated_tags"]:
        which = f"tag {each['tag']}" if each["tag"] else "the whole suite"
        tasks = plural(each["tasks"], "task")
        lines.append(f"saturated: on {which} ({tasks}) every system is at the {each['at']}")
    baseline = comparison["systems"][0]["name"]
    lines += [f"regression: {name} is worse than {baseline}" for name in comparison["regressions"]]
    return "\n".join(lines)


def sweep_text(sweep: Json) -> str:
    rows = [
        (
            arm["name"],
            *(shortened(f"{key}={value}", 60) for key, value in arm["settings"].items()),
            _standing(arm),
        )
        for arm in sweep["arms"]
    ]
    lines = [f"warning: {warning['message']}" for warning in sweep["warnings"]]
    lines += [*table(rows, indent=""), ""]
    for effect in sweep["effects"]:
        change = f"{shortened(effect['baseline'], 40)} → {shortened(effect['value'], 40)}"
        lines.append(f"{effect['key']}: {change}")
        if not effect["arm_pairs"]:
            lines.append("  unknown: no two complete arms differ in this alone")
            continue
        lines += [f"  {line}" for line in _verdict(effect, f"effect of the {effect['component']}")]
        if effect["arm_pairs"] < effect["arm_pairs_planned"]:
            planned = plural(effect["arm_pairs_planned"], "pair")
            lines.append(
                f"  from {effect['arm_pairs']} of {planned} of arms: the rest lack a score"
            )
    lines += _adjustment(sweep["effects"], "effect")
    for each in sweep["interactions"]:
        first, second = each["keys"]
        lines.append(
            f"the effect of {first} depends on {second} (p = {each['p_value']:.2g}), "
            "so each effect above is only an average: read the arms"
        )
    return "\n".join(lines)


def _adjustment(results: list[Json], noun: str) -> list[str]:
    tested = sum(result["tasks"] > 0 for result in results)
    return [f"(intervals and p are adjusted for {plural(tested, noun)})"] if tested > 1 else []


def _standing(arm: Json) -> str:
    if arm["status"] != "complete":
        return f"{arm['status']}: {shortened(arm['reason'], 200)}"
    missed = "  missed a gate" if arm["gates_missed"] else ""
    return with_interval(arm["score"], arm["interval"]) + missed


def _what_differs(comparison: Json) -> Iterator[str]:
    differences = comparison["differences"]
    recorded = [system["digest"] is not None for system in comparison["systems"]]
    rows = [
        (
            each["key"] + (" (digest)" if each["key"] == each["component"] else ""),
            *map(_value, each["values"], recorded),
        )
        for each in differences[:_KEYS]
    ]
    if rows:
        names = [system["name"] for system in comparison["systems"]]
        yield from table([("what differs", *names), *rows], indent="")
    if len(differences) > _KEYS:
        yield f"and {len(differences) - _KEYS:,} more keys: see --json"
    yield comparison["attribution"]
    for run in comparison["separating_runs"]:
        swap = f"{run['base']} with the {run['component']} of {run['taken_from']}"
        yield f"  to separate them, run {swap}"


def _value(value: Any, recorded: bool) -> str:
    if value is None:
        return "not set" if recorded else "unknown"
    return shortened(json.dumps(value, ensure_ascii=False), 44)


def _system(system: Json) -> tuple[str, ...]:
    cost = system["cost_per_trial"]
    return (
        system["name"],
        f"score {with_interval(system['score'], system['interval'])}",
        plural(system["tasks"], "task"),
        "" if cost is None else f"cost {cost:.4g} a trial",
    )


def _pair(pair: Json, alone: bool) -> Iterator[str]:
    verdict, *advice = _verdict(pair, f"{pair['second']} − {pair['first']}")
    yield verdict
    yield from (f"  {line}" for line in advice)
    if not alone and pair["attributable_to"]:
        yield f"  only the {pair['attributable_to']} differs between these two"
    if pair["order_flips"]:
        flattered = share(pair["difference_without_route_failures"], "+")
        yield f"  the order flips if route failures are left out: {flattered}"
    for how in ("gained", "lost"):
        if flipped := pair[how]:
            ids = [shortened(each["task"], ID_LENGTH) for each in flipped[:_TASKS]]
            names = (", " if sum(map(len, ids)) < 100 else "\n    ").join(ids)
            more = f" and {len(flipped) - _TASKS:,} more" if len(flipped) > _TASKS else ""
            yield f"  {how} {len(flipped):,}: {names}{more}"


def _verdict(result: Json, label: str) -> Iterator[str]:
    if not result["tasks"]:
        yield f"{label}: unknown, as no task was scored on both sides"
        return
    gap = with_interval(result["difference"], result["interval"], "+")
    finding = "significant" if result["significant"] else "not significant"
    tasks = plural(result["tasks"], "task")
    yield f"{label}: {gap} on {tasks}, p = {result['p_value']:.2g} ({result['test']}): {finding}"
    if not result["significant"] and result["tasks_needed"]:
        yield f"a true gap of this size would need about {result['tasks_needed']:,} tasks to show"
