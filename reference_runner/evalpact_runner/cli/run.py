"""evalpact run"""

import shlex
from pathlib import Path
from typing import Any

import click

from evalpact.errors import InputError
from evalpact_runner.api.running import is_suite, run_contract
from evalpact_runner.api.suite_result import SuiteRun
from evalpact_runner.cli import live
from evalpact_runner.cli.options import (
    PATH,
    cluster_option,
    concurrency_option,
    flag,
    fresh_option,
    limit_option,
    margin_option,
    option,
    out_option,
    path_option,
    set_option,
    task_option,
    trust_option,
    workers_option,
)
from evalpact_runner.cli.output import Exit, exit_with, json_option, say, say_json, say_next, typed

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

note_option = option("--note", "TEXT", "A few words on this run, which evalpact view lists.")


@click.command("run")
@click.argument("contracts", type=PATH, nargs=-1, required=True, metavar="CONTRACT...")
@out_option
@concurrency_option
@limit_option
@task_option
@path_option(
    "--against", "BASELINE", "Compare with this bundle, and stop once the run is proven worse."
)
@margin_option
@option("--seed", "N", "The seed for the order of tasks under --against.  [default: 0]", type=int)
@flag("--audit", help="Audit the grader first, and keep the audit in the bundle.")
@fresh_option
@note_option
@set_option
@workers_option
@cluster_option
@trust_option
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
    if as_json:
        say_json(suite.to_json())
    else:
        say(suite.text())
    if all(run.score is not None for run in suite.runs):
        say_next(f"set it beside other systems: {typed('table', suite.folder)}")
    else:
        where = shlex.quote(str(suite.folder))
        say_next(f"mend what is named above, and run the same command with --out {where}")
    exit_with(max(map(_exit_of, suite.runs)))


def _exit_of(run: SuiteRun) -> Exit:
    if run.status in _EXITS:
        return _EXITS[run.status]
    return Exit.FAILED if run.gates_missed else Exit.DONE
