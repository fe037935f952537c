"""Saying what differs between runs, and whether their scores do."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from attrs import frozen

from evalpact.errors import InputError
from evalpact_runner import shapes
from evalpact_runner.api.arguments import BundleSource, FilePath, path_of, require_margin
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.wording import public
from evalpact_runner.api.writing import Form, write_forms
from evalpact_runner.bundle import reader
from evalpact_runner.interchange.junit import comparison_junit
from evalpact_runner.interchange.markdown import comparison_markdown
from evalpact_runner.report.comparison_text import comparison_text
from evalpact_runner.report.page import comparison_page
from evalpact_runner.run.systems import read_systems, systems_in
from evalpact_runner.shapes import Pair
from evalpact_runner.stats.comparison import compare as compare_systems
from evalpact_runner.stats.system import System


@frozen(repr=False)
class Comparison(Printed):
    """Runs, each set against each later one."""

    _document: shapes.Comparison
    complete: bool
    """Every run has a score."""

    @property
    def verdict(self) -> Literal["pass", "fail", "undecided"]:
        """The worst verdict of a later run against the first."""
        verdict: Literal["pass", "fail", "undecided"] = self._document["verdict"]
        return verdict

    @property
    def systems(self) -> list[shapes.ComparedSystem]:
        """Each run, with its score."""
        return list(self._document["systems"])

    @property
    def pairs(self) -> list[shapes.Pair]:
        """Each two runs, with the difference of their scores and its interval."""
        return list(self._document["pairs"])

    def to_json(self) -> shapes.Comparison:
        return self._document

    def text(self) -> str:
        return comparison_text(self._document)


@public
def compare(
    *bundles: BundleSource,
    margin: float | None = None,
    fail_on_regression: bool = False,
    html: FilePath | None = None,
    junit: FilePath | None = None,
    markdown: FilePath | None = None,
    force: bool = False,
) -> Comparison:
    """Say what differs between two or more runs, and whether their scores do.

    A difference is the later run's score less the earlier one's, on the tasks that they share.
    With `margin`, the verdict is a pass only if a fall of more than that is ruled out. With
    `margin` or `fail_on_regression`, the verdict is for a gate, so a run that shares no task with
    the first is refused. `html`, `junit` and `markdown` name files to write.
    `force` replaces one that exists.
    """
    paths = [path_of(bundle) for bundle in bundles]
    if len(paths) < 2:
        raise InputError("a comparison needs two or more bundles", "evalpact compare BUNDLE BUNDLE")
    require_margin(margin)
    systems = read_systems(paths)
    if reruns := [system.name for system in systems if "rerun" in system.summary]:
        raise InputError(
            f"{reruns[0]} is a rerun of failed tasks, and no estimate of the score: "
            "chance alone would make it look better",
            "compare a whole run; evalpact report says which tasks of a rerun now pass",
        )
    document = compare_systems(systems, margin)
    _require_shared_tasks(systems, document["pairs"], fail_on_regression or margin is not None)
    forms: list[Form] = [
        (html, lambda: [comparison_page(document, paths, Path(html) if html else None)]),
        (junit, lambda: comparison_junit(document)),
        (markdown, lambda: comparison_markdown(document)),
    ]
    write_forms(forms, paths, force=force)
    return Comparison(document, all(system.summary["score"] is not None for system in systems))


def comparison_of(bundles: Sequence[reader.StoredBundle]) -> shapes.Comparison:
    """Compare bundles that are open, for a viewer whose runs may still be going."""
    return compare_systems(systems_in(bundles))


def _require_shared_tasks(systems: list[System], pairs: list[Pair], gating: bool) -> None:
    """A gate must not pass a system that could not be set against the first."""
    first, *later = systems
    for other, pair in zip(later, pairs, strict=False):
        if not pair["tasks"] and (gating or not any(each["tasks"] for each in pairs)):
            ids = [
                f"{each.name} has {min(each.tasks)!r}" if each.tasks else f"{each.name} has none"
                for each in (first, other)
            ]
            raise InputError(
                f"{first.name} and {other.name} share no scored task: {', and '.join(ids)}",
                "tasks are paired by id, so run both systems on the same tasks",
            )
