"""evalpact compare"""

from pathlib import Path

import click

from evalpact_runner.api.comparing import compare
from evalpact_runner.cli.options import PATH, flag, force_option, margin_option, path_option
from evalpact_runner.cli.output import (
    VERDICT_EXITS,
    Exit,
    exit_with,
    json_option,
    say_next,
    say_result,
    say_written,
    typed,
)


@click.command("compare")
@click.argument("bundles", nargs=-1, type=PATH, metavar="BUNDLE BUNDLE...")
@path_option("--html", "FILE", "Also write the comparison as one page, outside the bundles.")
@path_option("--junit", "FILE", "Also write the verdicts as JUnit XML.")
@path_option("--markdown", "FILE", "Also write the verdicts and scores for a pull request.")
@force_option
@flag(
    "--fail-on-regression",
    help="Exit 1 if a later bundle is proven worse than the first, and 5 if that is undecided.",
)
@margin_option
@json_option
def command(
    bundles: tuple[Path, ...],
    force: bool,
    fail_on_regression: bool,
    margin: float | None,
    as_json: bool,
    **files: Path | None,
) -> None:
    """Say what differs between two or more bundles, and whether their scores do.

    A difference is the later bundle's score less the earlier one's, on the tasks that they share.
    --margin implies --fail-on-regression.
    """
    found = compare(
        *bundles, margin=margin, fail_on_regression=fail_on_regression, force=force, **files
    )
    say_result(found, as_json)
    say_written(files, as_json)
    say_next(f"see the trials side by side: {typed('view', *bundles)}")
    gating = fail_on_regression or margin is not None
    if gating and found.verdict == "fail":
        exit_with(Exit.FAILED)
    if not found.complete:
        exit_with(Exit.INCOMPLETE)
    exit_with(VERDICT_EXITS[found.verdict] if gating else Exit.DONE)
