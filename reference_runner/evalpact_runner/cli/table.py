"""evalpact table"""

from pathlib import Path

import click

from evalpact_runner.api.tabulating import table
from evalpact_runner.cli.options import PATH, flag, force_option, option, path_option
from evalpact_runner.cli.output import Exit, exit_with, json_option, say_result, say_written


@click.command("table")
@click.argument("runs", nargs=-1, type=PATH, metavar="RUNS...")
@flag("--cost", help="Add each system's cost for 1,000 trials.")
@flag("--tokens", help="Add each system's tokens for a trial.")
@option("--currency", "NAME", "The unit of the routes' prices, such as USD.")
@path_option("--markdown", "FILE", "Also write the table as Markdown.")
@path_option("--latex", "FILE", "Also write the table as LaTeX, for \\input.")
@path_option("--csv", "FILE", "Also write a row for each cell.")
@path_option("--html", "FILE", "Also write the table and its plots as one page.")
@force_option
@json_option
def command(
    runs: tuple[Path, ...],
    cost: bool,
    tokens: bool,
    currency: str | None,
    force: bool,
    as_json: bool,
    **files: Path | None,
) -> None:
    """Make a table of systems and benchmarks, from the bundles under some folders.

    A row is a model or its folder, such as runs/MODEL, and a column is a contract's name.
    Exits 4 if a bundle is damaged or incomplete.
    """
    found = table(*runs, cost=cost, tokens=tokens, currency=currency, force=force, **files)
    say_result(found, as_json)
    say_written(files, as_json)
    exit_with(Exit.DONE if found.complete else Exit.INCOMPLETE)
