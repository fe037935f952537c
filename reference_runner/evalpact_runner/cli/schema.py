"""`evalpact schema`."""

import click

from evalpact.contract.schema.editor import for_editors
from evalpact.resources import SPEC, schema
from evalpact_runner.cli import output
from evalpact_runner.cli.options import flag

_NAMES = sorted(path.name.partition(".")[0] for path in SPEC.glob("schemas/*.schema.json"))


@click.command("schema", epilog=f"The names: {', '.join(_NAMES)}.")
@click.argument("name", type=click.Choice(_NAMES), default="contract", metavar="[NAME]")
@flag("--editor", help="Print a looser form that editors can complete from.")
@output.json_option
def command(name: str, editor: bool, as_json: bool) -> None:
    """Print the JSON Schema of a contract, or of the file that NAME names."""
    output.say_json(for_editors(schema(name)) if editor else schema(name))
    if editor:
        output.say_next('save it beside a contract whose first line is "#:schema ./FILE"')
