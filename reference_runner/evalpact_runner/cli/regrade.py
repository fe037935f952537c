"""evalpact regrade"""

from pathlib import Path
from typing import Any

import click

from evalpact_runner.api.regrading import regrade
from evalpact_runner.cli import live, options
from evalpact_runner.cli.output import json_option


@click.command("regrade")
@options.bundle_argument
@click.argument("contract", type=options.PATH, required=False)
@options.out_option
@options.set_option
@options.concurrency_option
@options.flag("--fresh", help="Probe the judge's route again, and reuse none of its verdicts.")
@options.trust_option
@json_option
def command(bundle: Path, overrides: tuple[str, ...], as_json: bool, **asked: Any) -> None:
    """Grade BUNDLE's stored trials with CONTRACT's grader and right answers, into a new bundle.

    Without CONTRACT, the bundle's own is used, as changed by --set. The model is not called.
    """
    live.report_and_exit(regrade(bundle, set=overrides, progress=live.Terminal(), **asked), as_json)
