"""evalpact verify"""

from pathlib import Path

import click

from evalpact_runner.api.verifying import Verification, verify
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.cli.next_step import AFTER_DAMAGE
from evalpact_runner.cli.options import bundle_argument, option
from evalpact_runner.cli.output import Exit, exit_with, json_option, say_next, say_result, typed


@click.command("verify")
@bundle_argument
@option("--digest", "SHA256", "The digest that the bundle must have.")
@json_option
def command(bundle: Path, digest: str | None, as_json: bool) -> None:
    """Check every file of BUNDLE, and recompute its summary. None of its code is run."""
    found = verify(bundle, digest=digest)
    say_result(found, as_json, "red" if found.problems else None)
    say_next(_advice(found, bundle))
    exit_with(Exit.FAILED if found.problems else Exit.INCOMPLETE if found.pending else Exit.DONE)


def _advice(found: Verification, bundle: Path) -> str:
    if found.problems:
        return AFTER_DAMAGE
    with open_bundle(bundle) as opened:
        if not opened.has_traces:
            return f"read its summary: {typed('report', bundle)}"
    if found.pending:
        return f"run the rest: {typed('resume', bundle)}"
    return f"check that the outcomes follow from the replies: {typed('replay', bundle)}"
