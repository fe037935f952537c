"""evalpact run"""

from pathlib import Path
from typing import Any

import click

from evalpact_runner.api.running import run_contract
from evalpact_runner.cli import live
from evalpact_runner.cli.options import (
    PATH,
    cluster_option,
    concurrency_option,
    flag,
    limit_option,
    margin_option,
    option,
    out_option,
    path_option,
    set_option,
    task_option,
    trust_option,
    workers_option,
)
from evalpact_runner.cli.output import json_option

note_option = option("--note", "TEXT", "A few words on this run, which evalpact view lists.")


@click.command("run")
@click.argument("contract", type=PATH)
@out_option
@concurrency_option
@limit_option
@task_option
@path_option(
    "--against", "BASELINE", "Give a verdict against this bundle, and stop at a proven fall."
)
@margin_option
@option("--seed", "N", "Of the order of tasks under --against.  [default: 0]", type=int)
@flag("--audit", help="Audit the grader first, and keep the audit in the bundle.")
@note_option
@set_option
@workers_option
@cluster_option
@trust_option
@json_option
def command(contract: Path, overrides: tuple[str, ...], as_json: bool, **asked: Any) -> None:
    """Preflight CONTRACT, run its trials, and seal a bundle.

    CONTRACT may be a bundle, to repeat its run on a live route.
    """
    result = run_contract(contract, set=overrides, progress=live.Terminal(), **asked)
    live.report_and_exit(result, as_json)
