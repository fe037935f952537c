"""`evalpact import thinkingbox`."""

import shutil
from pathlib import Path

import click

from evalpact.errors import InputError, missing_extra
from evalpact_runner.cli import output
from evalpact_runner.cli.options import option


@click.command("thinkingbox")
@click.argument(
    "checkout", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@option(
    "--python",
    "PROGRAM",
    "The interpreter in which you installed the benchmark's servers.",
    required=True,
)
@option(
    "--out",
    "DIR",
    "A new folder for the contracts.",
    type=click.Path(file_okay=False, path_type=Path),
    default="thinkingbox",
    show_default=True,
)
@output.json_option
def command(checkout: Path, python: str, out: Path, as_json: bool) -> None:
    """Write contracts for DIR, your checkout of thinkingbox-data. None of its code is run."""
    try:
        from evalpact_runner.interchange.thinkingbox.contracts import DIFFERENCES, write_contracts
    except ModuleNotFoundError:
        raise missing_extra("this import", "thinkingbox") from None
    if not (program := shutil.which(python)):
        raise InputError(f"{python} is not a program", "give the path of the servers' interpreter")
    # Not resolved: a virtual environment's interpreter is a link that leads out of it.
    written = write_contracts(checkout, Path(program).absolute(), out)
    if as_json:
        contracts = [{"path": str(path), "tasks": count} for path, count in written.items()]
        output.say_json({"contracts": contracts, "differences": DIFFERENCES})
        return
    for path, count in written.items():
        output.say(f"{count:5}  tasks in {path}")
    output.say("\nWhat differs from the published set-up:")
    for difference in DIFFERENCES:
        output.say(f"  - {difference}")
    output.say(
        f"\nName your models in {out / 'agent.toml'} and {out / 'judge.toml'}, then run one."
    )
