"""The `evalpact` command. Each subcommand is a module here, imported only when it is called."""

import gc
import importlib
import os
import sys
import threading
from typing import Any

import click

from evalpact_runner.api.progress import status
from evalpact_runner.cli import output

JOBS = {
    "Write a contract": {
        "init": "Write a contract for your questions or your agent.",
        "import": "Read a public suite as contracts, or another tool's results.",
        "validate": "Check contracts, and report every mistake.",
        "schema": "Print a JSON Schema of the format.",
    },
    "Check it before you spend": {
        "describe": "Say what its score would mean, and what a run could cost.",
        "preflight": "Check that the model's server can do what it needs.",
        "audit": "Find where its grader is wrong, with no model.",
    },
    "Run it": {
        "run": "Run a contract, print its score and write a bundle.",
        "resume": "Go on with a run that stopped.",
        "rerun": "Run the tasks that failed again, after a fix.",
        "sweep": "Run a contract with each combination of some settings.",
    },
    "Read the results": {
        "report": "Print a bundle's summary, or write its page.",
        "view": "Browse every trial, on this machine.",
        "show": "Print one trial, and why it failed.",
        "compare": "Say whether a run is better or worse, and why.",
        "table": "Make a table of models and benchmarks, for a paper.",
        "explain": "Say what a code such as answer.wrong means.",
    },
    "Defend the number": {
        "verify": "Check that a bundle is whole and unchanged.",
        "replay": "Run a bundle again on its recorded replies.",
        "regrade": "Apply another grader to stored trials.",
        "adjudicate": "Review trials without seeing their scores.",
        "export": "Write a bundle for other tools or for the public.",
    },
}
COMMANDS = [name for commands in JOBS.values() for name in commands]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = importlib.import_module(f"{__name__}.{module}").command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS:
            from difflib import get_close_matches

            if near := get_close_matches(args[0], COMMANDS, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), does) for name, does in commands.items()])

    def invoke(self, ctx: click.Context) -> None:
        with output.errors_reported(ctx):
            super().invoke(ctx)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 a gate or a verification failed, 2 bad call or invalid input, "
    "3 the preflight refused, 4 incomplete, 5 undecided.",
)
@click.version_option(package_name="evalpact")
@click.pass_context
def evalpact(ctx: click.Context) -> None:
    """Evaluate LLM agents under a contract, and defend the number.

    A contract is a TOML file that says what to run. A bundle is the folder that a run writes.

    To start: evalpact init DIR --tasks FILE --model ID --base-url URL
    """
    status.begin(ctx.invoked_subcommand or "")


def main() -> None:
    # Python's default of 700 has the collector walk every trial under way, over and over.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with status.shown():
            evalpact(prog_name="evalpact")
    except SystemExit as done:
        # Python waits for every thread, and a contract's code may have left one that never ends.
        last_resort = threading.Timer(2, _exit_now, [done.code])
        last_resort.daemon = True
        last_resort.start()
        raise


def _exit_now(status: int) -> None:
    if threading.active_count() > 2:
        sys.stdout.flush()
        os._exit(status)
