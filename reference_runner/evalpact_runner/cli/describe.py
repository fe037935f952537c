"""`evalpact describe`."""

from pathlib import Path

import click

from evalpact_runner.api.describing import describe
from evalpact_runner.api.first_request import first_request
from evalpact_runner.api.loading import load_and_warn
from evalpact_runner.cli import output
from evalpact_runner.cli.live import Terminal
from evalpact_runner.cli.options import PATH, option, path_option, set_option


@click.command("describe")
@click.argument("path", metavar="CONTRACT", type=PATH)
@option("--request task", "TASK", "Print this task's first request as JSON.")
@path_option("--given", "BUNDLE", "From this earlier run, say what more tasks or trials would buy.")
@set_option
@output.json_option
def command(
    path: Path, task: str | None, given: Path | None, overrides: tuple[str, ...], as_json: bool
) -> None:
    """Say what a score under CONTRACT would mean, what it could cost, and what it can detect."""
    contract = load_and_warn(path, overrides, Terminal())
    if task is not None:
        output.say_json(first_request(contract, task))
        return
    if as_json:
        output.say_json(describe(contract, given=given).to_json())
    else:
        description = describe(contract, given=given)
        output.say(description.heading())
        for section in description.sections():
            output.say()
            output.say_headed(section, "cyan")
    output.say_next(output.typed("run", path, overrides=overrides))
