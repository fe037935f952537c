"""The arguments and options that several commands share."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.types import OptionHelpExtra

from evalpact import Contract
from evalpact.contract.load import load_resolved
from evalpact_runner.api.arguments import MOST_CONCURRENCY

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path)
_CARD_CAP = 1024
COUNT = click.IntRange(min=1)


def _margin(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise ValueError("it must be above 0 and below 1: for 5 points, write 0.05")


class _Option(click.Option):
    def get_help_extra(self, ctx: click.Context) -> OptionHelpExtra:
        """Leave a number's range to the message that refuses it."""
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)
        return extra


def option(names: str, metavar: str | None, help: str, **more: Any) -> Decorator:
    return click.option(*names.split(), cls=_Option, metavar=metavar, help=help, **more)


def repeatable(names: str, metavar: str, help: str, **more: Any) -> Decorator:
    return option(names, metavar, f"{help} Repeatable.", multiple=True, **more)


path_option = partial(option, type=PATH)
flag = partial(option, metavar=None, is_flag=True)
concurrency = partial(option, "--concurrency", "N", type=click.IntRange(1, MOST_CONCURRENCY))

bundle_argument = click.argument("bundle", type=PATH)
out_option = path_option("--out", "DIR", "A new folder for the bundle.  [default: runs/NAME-0001]")
force_option = flag("--force", help="Replace a file that exists.")
trust_option = flag("--trust", help="Let a bundle made elsewhere run its code and use its keys.")
fresh_option = flag("--fresh", help="Probe the routes again, and reuse no earlier preflight.")
concurrency_option = concurrency("The most trials under way at once.", default=8, show_default=True)
workers_option = option("--workers", "N", "Run the trials in N local processes.", type=COUNT)
cluster_option = option(
    "--cluster", "ADDRESS", "Run the trials on many machines, through this Dask scheduler."
)
margin_option = option(
    "--margin", "M", "Pass only if a fall of more than M, such as 0.05, is ruled out.", type=_margin
)
note_option = option("--note", "TEXT", "A few words on this run, which evalpact view lists.")
limit_option = option("--limit", "N", "Take only the first N tasks.", type=COUNT)
task_option = repeatable("--task tasks", "ID", "Take only this task.")
set_option = repeatable(
    "--set overrides", "KEY=VALUE", "Override a contract's key, as in model.id=ID."
)


def route_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """A model on a server, for the commands that start with no contract."""
    for each in (
        option("--api-key-env", "NAME", "The variable that holds the server's key."),
        option(
            "--api", "API", "openai-chat (the default), openai-responses or anthropic-messages."
        ),
        option("--base-url", "URL", "The server, such as http://127.0.0.1:11434/v1."),
        option("--model", "ID", "The model, by the server's name for it."),
    ):
        command = each(command)
    return command


def route_contract(model: str, route: dict[str, str], overrides: Sequence[str] = ()) -> Contract:
    """A contract around the route, so that its keys are checked and `--set` reaches them."""
    document = {
        "format": 1,
        "name": "card",
        "spec": {"goal": "None.", "tasks": [{"id": "-", "prompt": "-", "gold": {"answer": "-"}}]},
        "model": {"id": model, "max_output_tokens": _CARD_CAP},
        "route": {"api": "openai-chat"} | route,
        "scaffold": {"kind": "single-turn"},
        "environment": {"kind": "none"},
        "budget": {},
        "grader": {"checks": [{"kind": "exact"}]},
    }
    return load_resolved(document, Path.cwd(), overrides)
