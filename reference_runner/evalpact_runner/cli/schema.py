"""`evalpact schema`."""

import click

from evalpact.resources import SPEC, schema
from evalpact_runner.cli import output

_NAMES = sorted(path.name.partition(".")[0] for path in SPEC.glob("schemas/*.schema.json"))


@click.command("schema")
@click.argument("name", type=click.Choice(_NAMES), default="contract")
@output.json_option
def command(name: str, as_json: bool) -> None:
    """Print a JSON Schema as one file, for an editor or another tool. It is always JSON."""
    output.say_json(schema(name))
