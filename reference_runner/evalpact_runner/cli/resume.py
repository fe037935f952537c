"""evalpact resume"""

from pathlib import Path
from typing import Any

import click

from evalpact_runner.api.resuming import resume
from evalpact_runner.cli import live, options
from evalpact_runner.cli.output import json_option


@click.command("resume")
@options.bundle_argument
@options.concurrency("The most trials under way at once.  [default: the run's own]")
@options.flag(
    "--second-pass",
    help="Run the trials that the route failed again, and report them beside the first pass.",
)
@options.fresh_option
@options.set_option
@options.workers_option
@options.cluster_option
@options.trust_option
@json_option
def command(bundle: Path, overrides: tuple[str, ...], as_json: bool, **asked: Any) -> None:
    """Go on with BUNDLE's run: do the trials that are pending or went unscored.

    --set may change only a local port, a key's variable or a limit on the whole run.
    """
    live.report_and_exit(resume(bundle, set=overrides, progress=live.Terminal(), **asked), as_json)
