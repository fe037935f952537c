"""The versions of the grading rules, and how each counted a cause."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import tomli

from evalpact.causes import causes
from evalpact.resources import SPEC

GRADING_RULES = 3
"""Raise it once in a release that changes a verdict, or how a reply is read or a cause counts.

The last release's cause table then goes to `spec/rules/`.
"""

Countings = Mapping[str, Collection[tuple[str | None, str]]]


def countings(first: int, last: int) -> Countings:
    """Each cause, with every component and outcome that it had in these versions."""
    found: defaultdict[str, set[tuple[str | None, str]]] = defaultdict(set)
    for version in range(first, min(last + 1, GRADING_RULES)):
        table = (SPEC / "rules" / f"causes-{version}.toml").read_text(encoding="utf-8")
        for code, row in tomli.loads(table).items():
            found[code].add((row["component"], row["outcome"]))
    if last >= GRADING_RULES:
        for code, cause in causes().items():
            found[code].add((cause.component, cause.outcome))
    return dict(found)
