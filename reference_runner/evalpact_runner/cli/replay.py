"""evalpact replay"""

from pathlib import Path
from typing import Any

import click

from evalpact_runner.api.replaying import Replay, replay
from evalpact_runner.cli import live, options
from evalpact_runner.cli.next_step import AFTER_DAMAGE
from evalpact_runner.cli.options import bundle_argument, concurrency_option, trust_option
from evalpact_runner.cli.output import Exit, exit_with, json_option, say_next, say_result, typed


@click.command("replay")
@bundle_argument
@click.argument("contract", type=options.PATH, required=False)
@options.set_option
@options.limit_option
@options.task_option
@concurrency_option
@trust_option
@json_option
def command(bundle: Path, overrides: tuple[str, ...], as_json: bool, **asked: Any) -> None:
    """Run BUNDLE's scaffold, environment and grader again on its recorded replies.

    No model is called. Exits 1 if a trial differs, and names the first difference in each.
    Exits 4 if the run is incomplete, or if only today's grading rules make verdicts differ.

    With CONTRACT, your agent runs as it is now, to show whether an edit changed its requests.
    Without it, --set says where your copy of a program or a data set is installed.
    """
    found = replay(bundle, set=overrides, progress=live.Terminal(), **asked)
    color = "red" if found.differences else "yellow" if found.corrections else None
    say_result(found, as_json, color)
    if advice := _advice(found, bundle):
        say_next(advice)
    if found.differences or found.problems:
        exit_with(Exit.FAILED)
    exit_with(Exit.DONE if found.identical else Exit.INCOMPLETE)


def _advice(found: Replay, bundle: Path) -> str:
    if found.problems:
        return AFTER_DAMAGE
    if found.differences:
        return f"set the recorded trials beside these: {typed('view', bundle)}"
    if found.corrections:
        return f"get the score under today's rules: {typed('regrade', bundle)}"
    return f"run the rest: {typed('resume', bundle)}" if found.pending else ""
