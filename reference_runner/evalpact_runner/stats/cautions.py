"""What a reader of a comparison must be told before any number."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from evalpact.phrases import listed
from evalpact.preflight.fingerprint import allowance, distance
from evalpact.resources import Json
from evalpact_runner.stats.attribution import fingerprints_differ, prompts_differ
from evalpact_runner.stats.matching import matched
from evalpact_runner.stats.system import Conditions, System

Cautions = Iterator[tuple[str, str]]


def cautions(systems: Sequence[System]) -> list[Json]:
    known = [system.conditions for system in systems if system.conditions]
    return unlike_measures(systems) + _written(
        *_runs(systems), *_fingerprints(systems), *_servers(known)
    )


def unlike_measures(systems: Sequence[System]) -> list[Json]:
    known = [system.conditions for system in systems if system.conditions]
    return _written(*_graders(known), *_tasks(systems, known)) if systems else []


def _written(*found: tuple[str, str]) -> list[Json]:
    return [{"code": code, "message": message} for code, message in found]


def _graders(known: list[Conditions]) -> Cautions:
    if any("grader" not in matched(known[0], each).alike for each in known[1:]):
        message = "The graders differ, in their keys or their gold, so the scores measure "
        yield "different-graders", message + "different things. Regrade the runs with one grader."
    if len(versions := sorted({each.grading_rules for each in known})) > 1:
        message = (
            f"The runs were judged by versions {listed([str(each) for each in versions])} of the "
            "grading rules, so one reply can get two verdicts. "
            "Bring each older run up to date with evalpact regrade."
        )
        yield "different-graders", message


def _tasks(systems: Sequence[System], known: list[Conditions]) -> Cautions:
    shared = set(systems[0].tasks)
    for system in systems[1:]:
        found = matched(systems[0].conditions, system.conditions)
        shared = {t for t in shared - found.removed if found.renamed.get(t, t) in system.tasks}
    if any(len(system.tasks) > len(shared) for system in systems):
        sizes = ", ".join(f"{len(system.tasks):,} in {system.name}" for system in systems)
        message = f"The scored tasks differ: {sizes}, {len(shared):,} in all of them. "
        yield "different-tasks", message + "A difference is taken over shared tasks alone."
    changed = {task for each in known[1:] for task in matched(known[0], each).edited}
    if changed:
        message = f"Under the same id, the question or gold differs for {len(changed):,} of the "
        yield "changed-tasks", message + f"tasks, such as {min(changed)!r}."


def _runs(systems: Sequence[System]) -> Cautions:
    for system in systems:
        if system.summary["score"] is None:
            counts = system.summary["counts"]
            message = (
                f"{system.name} is incomplete, with {counts['pending']:,} pending and "
                f"{counts['unscored']:,} unscored of {counts['planned']:,} trials. "
                "The scored ones may not be typical, so its differences are provisional."
            )
            yield "incomplete", message
    for a, b in combinations(systems, 2):
        if a.run_id and a.run_id == b.run_id:
            yield "same-run", f"{a.name} and {b.name} are the same run."


def _fingerprints(systems: Sequence[System]) -> Cautions:
    known = [(system.name, system.conditions) for system in systems if system.conditions]
    for (first, a), (second, b) in combinations(known, 2):
        if a.fingerprint and b.fingerprint and fingerprints_differ(a, b):
            agree = a.digests["route"] == b.digests["route"]
            same = ", though their contracts agree" if agree else ""
            gap, noise = (f(a.fingerprint, b.fingerprint) for f in (distance, allowance))
            message = (
                f"{first} and {second} were not served by the same thing{same}. The "
                f"log-probabilities of their first tokens are {gap:.2f} apart, and noise explains "
                f"up to {noise:.2f}. The weights, the precision or the template may differ."
            )
            yield "different-fingerprints", message
            return


def _servers(known: list[Conditions]) -> Cautions:
    """No digest covers a loopback port, or the name that a server gives its model."""
    every_url = listed(list(dict.fromkeys(c.base_url for c in known if c.base_url)), len(known))
    for a, b in combinations(known, 2):
        urls = [each.base_url for each in (a, b) if each.base_url]
        same_route = a.digests["route"] == b.digests["route"] and not prompts_differ(a, b)
        same_route = same_route and not fingerprints_differ(a, b)
        if a.hides_model and same_route and len(set(urls)) > 1:
            yield "different-servers", f"The services were reached at {every_url}."
            return
        if same_route and len(set(urls)) > 1:
            message = (
                f"The routes count as the same, but were reached at {every_url}. "
                "If the servers differ, record how in route.launch or route.precision."
            )
            yield "different-servers", message
            return
        names = [listed(each.answered_as) for each in (a, b)]
        same = a.has_model_of(b) and a.digests["route"] == b.digests["route"]
        if same and all(names) and names[0] != names[1]:
            alike = (c for c in known if c.has_model_of(a))
            first, *rest = dict.fromkeys(listed(c.answered_as) for c in alike if c.answered_as)
            message = f"The same model and route answered as {first} in one run"
            later = "".join(f", and as {name} in another" for name in rest)
            yield "different-servers", f"{message}{later}."
            return
