"""evalpact rerun"""

from pathlib import Path
from typing import Any

import click

from evalpact_runner.api.rerunning import rerun
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.cli import live, options
from evalpact_runner.cli.next_step import after_summary
from evalpact_runner.cli.output import Exit, exit_with, json_option, say, say_json, say_next


@click.command("rerun")
@options.bundle_argument
@click.argument("contract", required=False, type=options.PATH)
@options.out_option
@options.concurrency_option
@options.fresh_option
@options.note_option
@options.set_option
@options.workers_option
@options.cluster_option
@json_option
def command(bundle: Path, overrides: tuple[str, ...], as_json: bool, **asked: Any) -> None:
    """Run the tasks that failed in BUNDLE again, and say which now pass. It gives no score.

    CONTRACT is read as it is now. Without it, the file that BUNDLE was run from is used.
    Exits 1 if a task still fails.
    """
    found = rerun(bundle, set=overrides, progress=live.Terminal(), **asked)
    if found.run:
        live.report_and_exit(found.run, as_json)
    say(found.text(), err=as_json)
    if as_json:
        say_json(found.to_json())
    with open_bundle(bundle) as earlier:
        say_next(after_summary(earlier, earlier.summary()))
    exit_with(Exit.INCOMPLETE if found.unsettled else Exit.DONE)
