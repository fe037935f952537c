"""evalpact sweep"""

from pathlib import Path
from typing import Any

import click

from evalpact_runner.api.sweeping import sweep
from evalpact_runner.cli import live, options
from evalpact_runner.cli.output import (
    Exit,
    exit_with,
    json_option,
    say,
    say_next,
    say_result,
    typed,
)


@click.command("sweep")
@click.argument("contract", type=options.PATH)
@options.repeatable(
    "--vary",
    "KEY=A,B",
    "A key, and its values as --set takes them. The first is the baseline.",
    required=True,
)
@options.path_option(
    "--out", "DIR", "A new folder for the bundles.  [default: runs/NAME-sweep-0001]"
)
@options.concurrency_option
@options.limit_option
@options.task_option
@options.fresh_option
@options.set_option
@options.workers_option
@options.cluster_option
@json_option
def command(
    contract: Path,
    vary: tuple[str, ...],
    out: Path | None,
    overrides: tuple[str, ...],
    as_json: bool,
    **asked: Any,
) -> None:
    """Run CONTRACT at every combination of the varied keys, and give the effect of each.

    Each combination, or arm, gets its own bundle. One that has no score counts in no effect.
    """
    found = sweep(contract, vary, out, set=overrides, progress=live.Terminal(), **asked)
    say_result(found, as_json)
    say(f"sweep {found.folder}", err=as_json)
    ran = [arm["bundle"] for arm in found.arms if arm["bundle"]]
    say_next(f"browse the trials: {typed('view', *ran[:2])}" if ran else live.AFTER_REFUSAL)
    statuses = {arm["status"] for arm in found.arms}
    if statuses & {"incomplete", "not-run"}:
        exit_with(Exit.INCOMPLETE)
    if "refused" in statuses:
        exit_with(Exit.REFUSED)
    exit_with(Exit.FAILED if any(arm["gates_missed"] for arm in found.arms) else Exit.DONE)
