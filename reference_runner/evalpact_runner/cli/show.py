"""evalpact show"""

from pathlib import Path

import click

from evalpact.phrases import plural
from evalpact_runner.api.showing import show
from evalpact_runner.cli.options import bundle_argument, option, path_option
from evalpact_runner.cli.output import json_option, say, say_json, say_next, typed

_COLORS = {"error": "red", "fault": "red", "check": "yellow"}
_COLORS |= {"assistant": "green", "answer": "green", "call": "cyan", "own": "cyan"}


@click.command("show")
@bundle_argument
@click.argument("task")
@option(
    "--trial number",
    "N",
    "Which trial, counted from 0.  [default: the first that did not pass]",
    type=click.IntRange(min=0),
)
@path_option("--files", "DIR", "Also write the files that the agent handed in to this new folder.")
@json_option
def command(bundle: Path, task: str, number: int | None, files: Path | None, as_json: bool) -> None:
    """Print one trial of TASK: its stages, messages, calls and checks."""
    transcript = show(bundle, task, trial=number, files=files)
    if files:
        say(f"wrote {plural(transcript.files_written, 'file')} to {files}", err=True)
    if as_json:
        say_json(transcript.to_json())
        return
    for kind, text in transcript.parts():
        say(text, color=_COLORS.get(kind, "blue") if kind else None)
    advice = f"browse every trial: {typed('view', bundle)}"
    if transcript.can_rerun:
        advice += f"\n  or, after a fix, try the failures again: {typed('rerun', bundle)}"
    say_next(advice)
