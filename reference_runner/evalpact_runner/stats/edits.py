"""The files and long texts that differ between two contracts, each with its diff."""

from difflib import unified_diff
from itertools import islice

from evalpact_runner.shapes import Edit
from evalpact_runner.stats.system import Conditions, Source

MOST_LINES = 400


def edits(a: Conditions | None, b: Conditions | None) -> list[Edit]:
    if not (a and b and a.contents and b.contents):
        return []
    before, after = a.contents.sources, b.contents.sources
    found: list[Edit] = []
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        component = (after.get(name) or before[name]).component
        is_same = old and new and old.digest == new.digest
        is_short = all(each.is_short for each in (old, new) if each)
        if is_same or is_short or a.digests[component] == b.digests[component]:
            continue
        found.append(
            {
                "component": component,
                "name": name,
                "change": "edited" if old and new else "added" if new else "removed",
                "diff": _diff(old, new),
            }
        )
    return found


def _diff(old: Source | None, new: Source | None) -> str | None:
    before, after = (each.text if each else "" for each in (old, new))
    if before is None or after is None:
        return None
    hunks = unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm="")
    lines = list(islice(hunks, 2, None))
    more = [f"and {len(lines) - MOST_LINES:,} more lines"] if len(lines) > MOST_LINES else []
    return "\n".join([*lines[:MOST_LINES], *more]) or "only the line ends differ"
