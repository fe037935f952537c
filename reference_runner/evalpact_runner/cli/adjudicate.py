"""evalpact adjudicate"""

from contextlib import ExitStack
from pathlib import Path

import click
from attrs import asdict

from evalpact.phrases import plural
from evalpact_runner.api.adjudicating import SHEET, Selection, apply_rulings, export_review
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.cli.options import COUNT, PATH, option, path_option, repeatable, task_option
from evalpact_runner.cli.output import json_option, say, say_json, say_next, typed
from evalpact_runner.report.text import correction_text
from evalpact_runner.shapes import Summary

_bundles = click.argument("bundles", nargs=-1, required=True, type=PATH, metavar="BUNDLE...")


@click.group("adjudicate")
def command() -> None:
    """Review trials without seeing their scores. The first-pass score never changes."""


@command.command("export", short_help="Write trials for a blind review.")
@_bundles
@path_option("--out", "DIR", "A new folder for the review.", required=True)
@task_option
@repeatable("--tag tags", "TAG", "Take only the tasks with this tag.")
@option("--sample", "N", "Take only N trials, at random. 20 or more correct the score.", type=COUNT)
@json_option
def export(
    bundles: tuple[Path, ...],
    out: Path,
    tasks: tuple[str, ...],
    tags: tuple[str, ...],
    sample: int | None,
    as_json: bool,
) -> None:
    """Write the trials of each BUNDLE, shuffled, with no score, verdict or system name."""
    with ExitStack() as stack:
        opened = [stack.enter_context(open_bundle(path)) for path in bundles]
        count = export_review(opened, Selection(tasks, tags, sample), out)
    if as_json:
        say_json({"trials": count, "sheet": str(out / SHEET)})
    else:
        say(f"{plural(count, 'trial')} in {out}")
    then = typed("adjudicate", "apply", *bundles, "--rulings", out / SHEET)
    say_next(f"give each a ruling (pass or fail), a reviewer and a reason in {SHEET}, then {then}")


@command.command("apply", short_help="Add the reviewers' rulings to the bundles.")
@_bundles
@path_option("--rulings", "FILE", "The filled-in sheet.", required=True)
@option("--reviewer", "NAME", "For the rows that name none.")
@json_option
def apply(bundles: tuple[Path, ...], rulings: Path, reviewer: str | None, as_json: bool) -> None:
    """Add rulings to each BUNDLE that they were exported from, and seal it again."""
    applied = apply_rulings(bundles, rulings, reviewer)
    if as_json:
        say_json({"bundles": [asdict(each) for each in applied]})
        return
    for each in applied:
        scores = f"first pass {_score(each.first_pass)}, adjudicated {_score(each.adjudicated)}"
        say(f"{each.bundle}: {plural(each.rulings, 'ruling')} added; {scores}")
        if each.corrected:
            say(f"  {correction_text(each.corrected)}")
    say_next(f"get the new digest to quote: {typed('verify', bundles[0])}")


def _score(summary: Summary | None) -> str:
    return "none" if summary is None or summary["score"] is None else f"{summary['score']:.2f}"
