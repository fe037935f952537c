"""evalpact report"""

from pathlib import Path

import click

from evalpact_runner.api.reading import Report, open_bundle
from evalpact_runner.cli.next_step import after_summary
from evalpact_runner.cli.options import PATH, force_option, path_option
from evalpact_runner.cli.output import (
    VERDICT_EXITS,
    Exit,
    exit_with,
    json_option,
    say,
    say_json,
    say_next,
)
from evalpact_runner.shapes import Decision, Summary
from evalpact_runner.stats.summary import gates_missed


@click.command("report")
@click.argument("path", type=PATH, metavar="BUNDLE")
@path_option("--html", "FILE", "Also write the page to this file, outside the bundle.")
@force_option
@json_option
def command(path: Path, html: Path | None, force: bool, as_json: bool) -> None:
    """Print the summary of BUNDLE, worked out afresh from its trials.

    The exit status is that of the run: 1 if a gate or a verdict fails or a rerun's task still
    does, 4 if there is no score, and 5 if a verdict is undecided.
    """
    with open_bundle(path) as bundle:
        report = bundle.report(html, force=force)
        advice = after_summary(bundle, report.summary)
    print_report(report, as_json)
    say_next(advice)
    exit_with(status_of(report.summary, report.verdict))


def print_report(report: Report, as_json: bool) -> None:
    """With --json the notes go to standard error, so that they are never lost."""
    if not as_json:
        say(report.text())
        return
    if report.verdict:
        say(f"{report.verdict['sentence']}\n", err=True)
    say_json(report.to_json())
    for note in report.notes:
        say(note, err=True)


def status_of(summary: Summary, verdict: Decision | None = None) -> Exit:
    if verdict and (verdict["verdict"] == "fail" or status_of(summary) == Exit.DONE):
        return VERDICT_EXITS[verdict["verdict"]]
    if rerun := summary.get("rerun"):
        counts = summary["counts"]
        if counts["pending"] or (counts["passed"] < counts["planned"] and not counts["failed"]):
            return Exit.INCOMPLETE
        return Exit.FAILED if rerun["still_fail"] else Exit.DONE
    if summary["score"] is None:
        return Exit.INCOMPLETE
    return Exit.FAILED if gates_missed(summary) else Exit.DONE
