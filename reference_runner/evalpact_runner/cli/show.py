"""evalpact show"""

from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from textwrap import indent

import click

from evalpact.causes import causes
from evalpact.errors import InputError
from evalpact.phrases import plural
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.bundle.submitted_files import write_submitted
from evalpact_runner.bundle.writer import require_free
from evalpact_runner.cli.options import bundle_argument, option, path_option
from evalpact_runner.cli.output import json_option, say, say_json, say_next, typed
from evalpact_runner.report.story import Later, story
from evalpact_runner.results import Trial

_MARKS = {"passed": "✓", "failed": "✗", "skipped": "-"}
_COLORS = {"error": "red", "fault": "red", "check": "yellow"}
_COLORS |= {"assistant": "green", "answer": "green", "call": "cyan", "own": "cyan"}


@click.command("show")
@bundle_argument
@click.argument("task")
@option(
    "--trial number",
    "N",
    "Counted from 0.  [default: the first that did not pass]",
    type=click.IntRange(min=0),
)
@path_option("--files", "DIR", "Also write the files that the agent handed in to this new folder.")
@json_option
def command(bundle: Path, task: str, number: int | None, files: Path | None, as_json: bool) -> None:
    """Print one trial of TASK: its stages, messages, calls and checks."""
    if files:
        require_free(files)
    with open_bundle(bundle) as opened:
        opened.require_intact(allow_unsealed=True)
        trials = _trials_of(opened, task)
        wanted = [each for each in trials if number in (None, each.trial)]
        if not wanted:
            numbers = ", ".join(str(each.trial) for each in trials)
            raise InputError(f"{task} has no record of trial {number}", f"choose from: {numbers}")
        trial = min(wanted, key=lambda each: (each.outcome == "passed", each.trial))
        events = dict(opened.traces({(task, trial.trial)})).get((task, trial.trial), [])
        written = write_submitted(opened, events, files) if files else []
        later = list(Later(opened).about(trial))
        advice = f"browse every trial: {typed('view', bundle)}"
        if trial.outcome == "failed" and opened.has_traces:
            advice += f"\n  or, after a fix, try the failures again: {typed('rerun', bundle)}"
    if files:
        say(f"wrote {plural(len(written), 'file')} to {files}", err=True)
    if as_json:
        say_json({**trial.to_json(), "events": events})
        return
    _heading(trial)
    for line in later:
        say(f"  {line}")
    for entry in story(trial, events):
        say(f"\n{entry.title}", color=_COLORS.get(entry.kind, "blue"))
        say(indent(entry.text or "(nothing)", "  "))
    if others := [f"#{each.trial} {each.outcome}" for each in trials if each is not trial]:
        say(f"\nother trials (--trial N): {', '.join(others[:20])}")
    say_next(advice)


def _trials_of(bundle: StoredBundle, task: str) -> list[Trial]:
    if task not in bundle.places:
        known = list(islice(bundle.places, 10_000))
        near = get_close_matches(task, known, n=3) or known[:3]
        raise InputError(f"{bundle.name} has no task {task!r}", f"try: {', '.join(near)}")
    trials = [trial for trial in bundle.trials() if trial.task == task]
    if not trials:
        raise InputError(f"{task} is still pending", typed("resume", bundle.path))
    return sorted(trials, key=lambda trial: trial.trial)


def _heading(trial: Trial) -> None:
    say(f"{trial.task} #{trial.trial}: {trial.outcome}")
    if trial.cause:
        say(f"  {trial.component}  {trial.cause}  {trial.detail}")
        if cause := causes().get(trial.cause):
            say(f"  {cause.meaning}")
    if trial.stages:
        say(
            "  "
            + "   ".join(
                f"{_MARKS[s.status]} {name} {s.seconds:.2f} s" for name, s in trial.stages.items()
            )
        )
    if (found := trial.diagnosis) and found.signature:
        step = f", from step {found.first_bad_step}" if found.first_bad_step else ""
        say(f"  signature: {found.signature}{step}")
