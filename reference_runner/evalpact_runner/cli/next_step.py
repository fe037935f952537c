"""What to do next with a bundle, which the commands that give a summary all end with."""

from pathlib import Path
from typing import Protocol

from evalpact_runner.cli.output import typed
from evalpact_runner.shapes import Summary

AFTER_DAMAGE = "get a whole copy from whoever ran it, and quote no figure from this one"


class Opened(Protocol):
    """A bundle, as far as the advice depends on it."""

    path: Path

    @property
    def has_traces(self) -> bool: ...

    @property
    def has_transcripts(self) -> bool: ...


def after_summary(bundle: Opened, summary: Summary) -> str:
    counts, path = summary["counts"], bundle.path
    if not counts["planned"]:  # A harness has not yet written its results.
        return f"go on with the run: {typed('resume', path)}"
    if bundle.has_traces and (counts["pending"] or counts["unscored"] == counts["planned"]):
        return f"run the trials that have no score: {typed('resume', path)}"
    if summary["failures"] and not bundle.has_transcripts:
        return f"set it against another run: {typed('compare', path, 'OTHER')}"
    if failures := summary["failures"]:
        task = failures[0]["example"]["task"]
        # A command cut short would not run, and one with a line break could not be copied.
        if len(task) < 80 and task.isprintable() and not task.startswith("-"):
            one, every = typed("show", path, task), typed("view", path)
            return f"see why a trial failed: {one}\n  or browse them all: {every}"
        return f"see why each trial failed: {typed('view', path)}"
    if "rerun" in summary:
        return "run the whole contract, since a rerun cannot show what a fix broke"
    return f"get the digest to quote with this score: {typed('verify', path)}"
