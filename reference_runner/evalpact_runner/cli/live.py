"""What the commands that carry out trials share: their console, and how they end."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import NoReturn

from evalpact_runner.api.console import Console
from evalpact_runner.api.progress import status
from evalpact_runner.api.run_result import RunResult
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.cli.next_step import after_summary
from evalpact_runner.cli.output import Exit, exit_with, say, say_headed, say_json, say_next, typed
from evalpact_runner.cli.report import print_report, status_of
from evalpact_runner.cli.signals import on_signals

AFTER_REFUSAL = "apply each fix above, and try again"


class Terminal(Console):
    """The command line's console. The process is its own, so it takes all signals and output."""

    def __init__(self) -> None:
        super().__init__(status)

    def notice(self, text: str) -> None:
        say(text, err=True)

    @contextmanager
    def listening(self, interrupt: Callable[[], None]) -> Iterator[None]:
        # A contract's own code may print, and standard output is the result's alone.
        with redirect_stdout(sys.stderr), on_signals(interrupt):
            yield


def report_and_exit(result: RunResult, as_json: bool) -> NoReturn:
    if result.report is None:
        if as_json:
            say_json(result.to_json())
        say_headed(result.text(), "red", err=as_json)
        say_next(AFTER_REFUSAL)
        exit_with(Exit.REFUSED)
    for line in result.preface:
        say(line, err=as_json)
    print_report(result.report, as_json)
    halt = "\n".join(result.halt_lines())
    if result.verdict and result.verdict["reason"] == "stopped":
        say(halt, err=as_json)
        say_next(f"see why each trial failed: {typed('view', result.folder)}")
        exit_with(Exit.FAILED)
    if result.halted:
        say_headed(halt, "red", err=True)
        exit_with(Exit.INCOMPLETE)
    say_next(after_summary(StoredBundle(result.bundle_path()), result.report.summary))
    exit_with(status_of(result.report.summary, result.verdict))
