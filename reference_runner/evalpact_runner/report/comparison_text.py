"""A comparison or a sweep as text for a terminal. The verdict comes first, then what differs."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from evalpact.causes import causes
from evalpact.phrases import listed, plural
from evalpact.resources import Json
from evalpact_runner.report.text import (
    ID_LENGTH,
    contrasted,
    share,
    shortened,
    table,
    with_interval,
)
from evalpact_runner.report.verdict_text import changed_lines, diff_lines, plain, verdict_lines
from evalpact_runner.shapes import ComparedSystem, Comparison, Decision, KeyDifference, Pair

_KEYS = 20
_TASKS = 8
_TAGS = 12


def comparison_text(comparison: Comparison) -> str:
    pairs = comparison["pairs"]
    lines = []
    for verdict in comparison["verdicts"]:
        lines += [verdict["sentence"], *verdict_lines(verdict)]
    lines.append("")
    lines += [f"warning: {warning['message']}" for warning in comparison["warnings"]]
    lines += _what_differs(comparison)
    lines += ["", *table([_system(system) for system in comparison["systems"]], indent=""), ""]
    for pair in pairs:
        lines += _pair(pair, comparison["verdicts"], pairs[0]["first"], alone=len(pairs) == 1)
    lines += _adjustment(pairs, "comparison")
    if len(pairs) > 1:
        lines += ["", "groups, highest first (the data cannot tell apart the systems on one line)"]
        lines += [f"  {', '.join(group)}" for group in comparison["groups"]]
    for each in comparison["saturated_tags"]:
        which = f"tag {each['tag']}" if each["tag"] else "the whole suite"
        tasks = plural(each["tasks"], "task")
        lines.append(f"saturated: on {which} ({tasks}) every system is at the {each['at']}")
    return "\n".join([*lines, *_causes(comparison["systems"]), *_clues(comparison)])


def losses(pair: Pair, quote: Callable[[str], str] = str) -> str:
    """What the second system lost its tasks to. Empty if it lost none, or no cause is known."""
    found = Counter(each.get("cause", "") for each in pair["lost"])
    components = {causes()[code].component if code in causes() else "unknown" for code in found}
    if components <= {"unknown"}:
        return ""
    whole = ""
    if len(components) == 1 and components != {"model"}:  # That means no other cause was found.
        whole = f"{', all' if found.total() > 1 else ''} to the {min(components)}"
    counts = listed([f"{count:,} {quote(code)}" for code, count in found.most_common()], 4)
    tasks = plural(found.total(), "task")
    return f"Against {quote(pair['first'])}, {quote(pair['second'])} lost {tasks}{whole}: {counts}."


def if_open(pair: Pair, verdicts: list[Decision]) -> str:
    """What to make of a gap that is not significant, in words that agree with its verdict."""
    names = pair["first"], pair["second"]
    found: Mapping[str, Any] = next(
        (v for v in verdicts if (v["baseline"], v["candidate"]) == names), {}
    )
    if found.get("reason") == "fall-proven" and not pair["significant"]:
        return (
            "the verdict asks only whether the score fell, and that one-sided test proves it: "
            f"p = {found['p_value']:.2g}, below {found['level']:.2g}"
        )
    return "" if found.get("more_tasks") or found.get("verdict") == "fail" else _needed(pair)


def _needed(result: Mapping[str, Any]) -> str:
    if result["significant"] or not result["tasks_needed"]:
        return ""
    return f"a true gap of this size would need about {result['tasks_needed']:,} tasks to show"


def _causes(systems: list[ComparedSystem]) -> list[str]:
    rows = [(cause, *(f"{n:,}" for n in counts)) for cause, counts in cause_counts(systems)]
    head = ("trials by cause", *(system["name"] for system in systems))
    return ["", *table([head, *rows], indent="")] if rows else []


def cause_counts(systems: list[ComparedSystem]) -> list[tuple[str, list[int]]]:
    """Each cause with its trials in each system. Those that differ the most come first, and
    the runs' sizes last, if they are unequal."""
    found = {cause for system in systems for cause in system["causes"]}
    if all(cause.startswith("imported.") for cause in found):
        return []
    rows = [(cause, [each["causes"].get(cause, 0) for each in systems]) for cause in found]
    rows.sort(key=lambda row: (min(row[1]) - max(row[1]), row[0]))
    ended = [each["counts"]["planned"] - each["counts"]["pending"] for each in systems]
    return [*rows, ("of all trials", ended)] if len(set(ended)) > 1 else rows


def shown_values(
    difference: KeyDifference, systems: list[ComparedSystem], length: int
) -> list[str]:
    values = difference["values"]
    texts = iter(contrasted([_text(each) for each in values if each is not None], length))
    return [
        next(texts) if value is not None else "not set" if system["digest"] else "unknown"
        for value, system in zip(values, systems, strict=True)
    ]


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _clues(result: Mapping[str, Any]) -> list[str]:
    lines = [f"  {shortened(clue['message'], 400)}" for clue in result["clues"]]
    return ["", "clues to the cause", *lines] if lines else []


def sweep_text(sweep: Json) -> str:
    arms = sweep["arms"]
    settings = [
        [f"{key}={value}" for value in contrasted([arm["settings"][key] for arm in arms], 48)]
        for key in arms[0]["settings"]
    ]
    rows = [(arm["name"], *own, _standing(arm)) for arm, *own in zip(arms, *settings, strict=True)]
    lines = [f"warning: {warning['message']}" for warning in sweep["warnings"]]
    lines += [*table(rows, indent=""), ""]
    for effect in sweep["effects"]:
        change = " → ".join(contrasted([effect["baseline"], effect["value"]], 48))
        lines.append(f"{effect['key']}: {change}")
        if not effect["arm_pairs"]:
            lines.append("  unknown: no two complete arms differ in this alone")
            continue
        said = _tested(effect, f"effect of the {effect['component']}"), _needed(effect)
        lines += [f"  {line}" for line in said if line]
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
    return "\n".join([*lines, *_clues(sweep)])


def _adjustment(results: Sequence[Mapping[str, Any]], noun: str) -> list[str]:
    tested = sum(result["tasks"] > 0 for result in results)
    return [f"(intervals and p are adjusted for {plural(tested, noun)})"] if tested > 1 else []


def _standing(arm: Json) -> str:
    if arm["status"] != "complete":
        return f"{arm['status']}: {shortened(arm['reason'], 200)}"
    missed = "  missed a gate" if arm["gates_missed"] else ""
    return with_interval(arm["score"], arm["interval"]) + missed


def _what_differs(comparison: Comparison) -> Iterator[str]:
    # A digest says nothing more where the files behind it are shown.
    edited = {edit["component"] for pair in comparison["pairs"] for edit in pair["edits"]}
    differences = [each for each in comparison["differences"] if each["key"] not in edited]
    rows = [
        (
            each["key"] + (" (digest)" if each["key"] == each["component"] else ""),
            *shown_values(each, comparison["systems"], 48),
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


def _system(system: ComparedSystem) -> tuple[str, ...]:
    cost = system["cost_per_trial"]
    return (
        system["name"],
        f"score {with_interval(system['score'], system['interval'])}",
        plural(system["tasks"], "task"),
        "" if cost is None else f"cost {cost:.4g} a trial",
    )


def _pair(pair: Pair, verdicts: list[Decision], baseline: str, alone: bool) -> Iterator[str]:
    yield _tested(pair, f"{pair['second']} − {pair['first']}")
    if advice := if_open(pair, verdicts):
        yield f"  {advice}"
    if not alone:
        yield f"  {pair['attribution']}"
    if pair["order_flips"]:
        flattered = share(pair["difference_without_route_failures"] or 0, "+")
        yield f"  the order flips if route failures are left out: {flattered}"
    elif any(pair["route_failures"]) and pair["difference_without_route_failures"] is not None:
        yield f"  without route failures: {share(pair['difference_without_route_failures'], '+')}"
    named = {each["task"] for each in verdicts[0]["newly_failing"]} if alone and verdicts else set()
    for how in ("gained", "lost"):
        flipped = pair[how]
        if {each["task"] for each in flipped} - named:  # Else the verdict has named them.
            ids = [shortened(each["task"], ID_LENGTH) for each in flipped[:_TASKS]]
            names = (", " if sum(map(len, ids)) < 100 else "\n    ").join(ids)
            more = f" and {len(flipped) - _TASKS:,} more" if len(flipped) > _TASKS else ""
            yield f"  {how} {len(flipped):,}: {names}{more}"
    yield from _tags(pair)
    if pair["first"] != baseline:  # The others are under their verdicts.
        yield from (f"  {line}" for line in changed_lines(pair["changed_tasks"], pair["renamed"]))
    else:
        yield from (f"  {line}" for line in diff_lines(pair["edits"]))


def _tags(pair: Pair) -> Iterator[str]:
    shown = sorted(pair["tags"], key=lambda each: not each["significant"])[:_TAGS]
    rows = [
        (
            f"tag {plain(each['tag'])}",
            f"{share(each['first'])} → {share(each['second'])}",
            with_interval(each["difference"], each["interval"], "+"),
            plural(each["tasks"], "task"),
            "significant" if each["significant"] else "",
        )
        for each in shown
    ]
    yield from table(rows, indent="  ") if rows else ()
    if len(pair["tags"]) > _TAGS:
        yield f"  and {len(pair['tags']) - _TAGS:,} more tags: see --json"


def _tested(result: Mapping[str, Any], label: str) -> str:
    if not result["tasks"]:
        return f"{label}: unknown, as no task was scored on both sides"
    gap = with_interval(result["difference"], result["interval"], "+")
    finding = "significant" if result["significant"] else "not significant"
    tasks = plural(result["tasks"], "task")
    return f"{label}: {gap} on {tasks}, p = {result['p_value']:.2g} ({result['test']}): {finding}"
