"""evalpact run"""

import shlex
from pathlib import Path
from typing import Any

import click

from evalpact.errors import InputError
from evalpact_runner.api.running import is_suite, run_contract
from evalpact_runner.api.suite_result import SuiteRun
from evalpact_runner.cli import live, options
from evalpact_runner.cli.output import (
    Exit,
    exit_with,
    json_option,
    say_next,
    say_result,
    typed,
)

_FOR_ONE_CONTRACT = {
    "tasks": "--task",
    "against": "--against",
    "margin": "--margin",
    "seed": "--seed",
}
_EXITS = {
    "error": Exit.BAD_INPUT,
    "refused": Exit.REFUSED,
    "incomplete": Exit.INCOMPLETE,
    "not-run": Exit.INCOMPLETE,
}


@click.command("run")
@click.argument("contracts", type=options.PATH, nargs=-1, required=True, metavar="CONTRACT...")
@options.out_option
@options.concurrency_option
@options.limit_option
@options.task_option
@options.path_option(
    "--against", "BASELINE", "Compare with this bundle, and stop once the run is proven worse."
)
@options.margin_option
@options.option(
    "--seed", "N", "The seed for the order of tasks under --against.  [default: 0]", type=int
)
@options.flag("--audit", help="Audit the grader first, and keep the audit in the bundle.")
@options.fresh_option
@options.note_option
@options.set_option
@options.workers_option
@options.cluster_option
@options.trust_option
@json_option
def command(
    contracts: tuple[Path, ...], overrides: tuple[str, ...], as_json: bool, **asked: Any
) -> None:
    """Preflight CONTRACT, run its tasks, print the score and write a bundle.

    CONTRACT may be a bundle, to repeat its run with the model.

    Given a folder of contracts, or several paths, it runs each contract into a bundle under --out.
    The same command again keeps what is finished, and resumes the rest.
    """
    if not is_suite(contracts):
        result = run_contract(contracts[0], set=overrides, progress=live.Terminal(), **asked)
        live.report_and_exit(result, as_json)
    # Imported late, so that one contract does not wait for what resumes and harnesses need.
    from evalpact_runner.api.suites import run_suite

    for keyword, name in _FOR_ONE_CONTRACT.items():
        if asked.pop(keyword) not in (None, ()):
            raise InputError(f"{name} is for one contract, and this is a suite", "name one file")
    del asked["trust"]  # A suite holds no bundle to trust.
    suite = run_suite(contracts, set=overrides, progress=live.Terminal(), **asked)
    say_result(suite, as_json)
    if all(run.score is not None for run in suite.runs):
        say_next(f"set it beside other systems: {typed('table', suite.folder)}")
    else:
        where = shlex.quote(str(suite.folder))
        say_next(f"mend any fault above. To go on, run the same command with --out {where}")
    exit_with(max(map(_exit_of, suite.runs)))


def _exit_of(run: SuiteRun) -> Exit:
    if run.status in _EXITS:
        return _EXITS[run.status]
    return Exit.FAILED if run.gates_missed else Exit.DONE
