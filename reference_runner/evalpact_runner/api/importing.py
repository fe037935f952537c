"""Keeping another tool's results as a bundle."""

from pathlib import Path

from evalpact_runner.api.reading import Report
from evalpact_runner.bundle.writer import import_bundle
from evalpact_runner.interchange.imported import Imported
from evalpact_runner.interchange.transcripts import events_of
from evalpact_runner.report.page import run_page
from evalpact_runner.run.execute import free_folder


def seal_imported(found: Imported, out: Path | None) -> tuple[Path, Report]:
    """Write the bundle. Returns its folder and its report."""
    out = out or free_folder(found.name)
    turns = found.turns
    events = (lambda trial: events_of(turns(trial))) if turns else None
    summary = import_bundle(
        out, found.name, found.plan, found.trials, found.source, run_page, events
    )
    notes = (*found.source["notes"], f"bundle {out}")
    return out, Report(summary=summary, verdict=None, notes=notes)
