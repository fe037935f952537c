"""evalpact audit"""

from pathlib import Path
from typing import Any

import click

from evalpact_runner.api.auditing import audit_contract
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


@click.command("audit")
@click.argument("contract", type=options.PATH)
@options.flag("--judge", help="Also try to fool the judge, which costs its tokens.")
@options.option(
    "--seed", "N", "The seed for the choice of samples.  [default: 0]", type=int, default=0
)
@options.limit_option
@options.task_option
@options.concurrency("The most tasks under way at once.", default=4, show_default=True)
@options.set_option
@options.path_option("--html", "FILE", "Also write a page to send to the benchmark's authors.")
@options.force_option
@json_option
def command(
    contract: Path,
    overrides: tuple[str, ...],
    html: Path | None,
    as_json: bool,
    **asked: Any,
) -> None:
    """Try CONTRACT's grader on work that is known to be right or wrong, and report its mistakes.

    Nothing is sent to the model under test. Exits 1 if there is a finding.
    """
    found = audit_contract(contract, set=overrides, html=html, progress=live.Terminal(), **asked)
    say_result(found, as_json)
    if html:
        say(f"page {html}", err=as_json)
    if found.findings:
        first = typed("explain", found.findings[0]["code"])
        say_next(f"mend or waive each, or read more: {first}")
    else:
        run = typed("run", contract, "--audit", overrides=overrides)
        say_next(f"run it, and keep this audit in the bundle: {run}")
    exit_with(Exit.FAILED if found.findings else Exit.DONE)
