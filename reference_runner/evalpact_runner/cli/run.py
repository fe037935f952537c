"""evalpact run"""

from contextlib import ExitStack
from pathlib import Path

import click

from evalpact_runner.bundle.reader import is_bundle, open_bundle
from evalpact_runner.bundle.trust import require_trust
from evalpact_runner.cli import live
from evalpact_runner.cli.contracts import load_contract
from evalpact_runner.cli.output import json_option, set_option
from evalpact_runner.run.execute import execute
from evalpact_runner.run.options import RunOptions


@click.command("run")
@click.argument("contract", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new folder for the bundle.  [default: runs/NAME-0001]",
)
@live.concurrency_option
@click.option("--limit", type=live.COUNT, metavar="N", help="Run only the first N tasks.")
@click.option(
    "--task", "tasks", multiple=True, metavar="ID", help="Run only this task. Repeatable."
)
@set_option
@live.cluster_options
@live.trust_option
@json_option
def command(
    contract: Path,
    out: Path | None,
    concurrency: int,
    limit: int | None,
    tasks: tuple[str, ...],
    overrides: tuple[str, ...],
    workers: int | None,
    cluster: str | None,
    trust: bool,
    as_json: bool,
) -> None:
    """Preflight CONTRACT, run its trials, and seal a bundle.

    CONTRACT may be a bundle, to repeat its run on a live route.
    """
    with ExitStack() as stack:
        if is_bundle(contract):
            earlier = stack.enter_context(open_bundle(contract))
            earlier.require_intact(allow_unsealed=True)
            loaded = stack.enter_context(earlier.loaded_contract(overrides))
            require_trust(earlier, loaded.resolved, live=tuple(loaded.endpoints), trust=trust)
            if not (limit or tasks):
                limit, tasks = (earlier.run["options"][key] for key in ("limit", "tasks"))
        else:
            loaded = load_contract(contract, overrides)
        options = RunOptions(
            concurrency=concurrency,
            limit=limit,
            tasks=tuple(tasks),
            workers=workers,
            cluster=cluster,
        )
        result = live.attended("preflight", lambda shown: execute(loaded, out, options, shown))
    live.conclude(result, as_json)
