"""How every command prints, fails and exits."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NoReturn, Protocol

import click

from evalpact_runner.api.progress import status
from evalpact_runner.api.wording import typed as typed
from evalpact_runner.report.printable import printable

_JSON = "evalpact.json"
_KEYS = {
    "--model": "model.id",
    "--base-url": "route.base_url",
    "--api": "route.api",
    "--api-key-env": "route.api_key_env",
    "--tasks": "spec.tasks",
    "--trials": "budget.trials",
}


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    REFUSED = 3
    INCOMPLETE = 4
    UNDECIDED = 5


VERDICT_EXITS = {"pass": Exit.DONE, "fail": Exit.FAILED, "undecided": Exit.UNDECIDED}


class _Result(Protocol):
    def text(self) -> str: ...

    def to_json(self) -> Any: ...


def _remember_json(ctx: click.Context, _: click.Parameter, value: bool) -> bool:
    ctx.meta[_JSON] = value
    return value


json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    is_eager=True,
    callback=_remember_json,
    help="Print one JSON document.",
)


def say(text: str = "", *, err: bool = False, color: str | None = None, nl: bool = True) -> None:
    """Print text. It may come from a model, so a control character is shown, not obeyed."""
    with status.hidden():
        click.secho(printable(text), err=err, fg=color, nl=nl)


def say_headed(text: str, color: str | None, *, err: bool = False) -> None:
    """Print text whose first line has a colour."""
    head, _, rest = text.partition("\n")
    say(head, err=err, color=color)
    if rest:
        say(rest, err=err)


def say_json(document: Any) -> None:
    with status.hidden():
        click.echo(json.dumps(document, indent=2, allow_nan=False))


def say_result(result: _Result, as_json: bool, color: str | None = None) -> None:
    """Print a result as JSON, or as text whose first line has the colour."""
    if as_json:
        say_json(result.to_json())
    else:
        say_headed(result.text(), color)


def say_written(files: Mapping[str, object], as_json: bool) -> None:
    """Name each file that was asked for, by its form. Beside JSON, that goes to standard error."""
    for form, path in files.items():
        if path:
            say(f"{'page' if form == 'html' else 'wrote'} {path}", err=as_json)


def say_next(advice: str) -> None:
    """A command's last words. They are for a person, so no part of the output or of --json.

    A command in them ends its line, so that it can be copied from its first word on.
    """
    status.begin("")
    if not click.get_current_context().meta.get(_JSON):
        say(f"next: {advice}", err=True)


def exit_with(code: Exit) -> NoReturn:
    raise click.exceptions.Exit(code)


@contextmanager
def errors_reported(ctx: click.Context) -> Iterator[None]:
    """End in a message and an exit status, never a traceback, for all that a user can mend."""
    try:
        yield
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        say("interrupted", err=True)
        exit_with(Exit.INCOMPLETE)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _report(ctx, f"{where}{error.strerror or error}", "")
    except click.UsageError as error:
        if isinstance(error, click.NoSuchOption) and (key := _KEYS.get(error.option_name)):
            takes_set = error.ctx and any("--set" in each.opts for each in error.ctx.command.params)
            if takes_set:
                _report(
                    ctx, f"there is no option {error.option_name} here", f"use --set {key}=VALUE"
                )
        if ctx.meta.get(_JSON):
            _report(ctx, error.format_message(), "see --help")
        raise
    except Exception as error:
        # Imported late, so that --help loads nothing of the validator.
        from evalpact.errors import InputError

        if not isinstance(error, InputError):
            raise
        _report(ctx, *error.as_raised)


def _report(ctx: click.Context, message: str, fix: str) -> NoReturn:
    if ctx.meta.get(_JSON):
        say_json({"error": message, "fix": fix or None})
    say(message if message.startswith(("error[", "warning[")) else f"error: {message}", err=True)
    if fix:
        say(f"  fix: {fix}", err=True)
    exit_with(Exit.BAD_INPUT)
