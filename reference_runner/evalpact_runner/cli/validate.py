"""`evalpact validate`."""

from pathlib import Path

import click

from evalpact.resources import Json
from evalpact_runner.api.validating import Validation, validate
from evalpact_runner.cli import output
from evalpact_runner.cli.options import PATH, flag, set_option


@click.command("validate")
@click.argument("contracts", metavar="CONTRACT...", nargs=-1, required=True, type=PATH)
@flag("--strict", help="Fail on a warning that is not waived.")
@set_option
@output.json_option
def command(
    contracts: tuple[Path, ...], strict: bool, overrides: tuple[str, ...], as_json: bool
) -> None:
    """Check each CONTRACT and its tasks. It opens no connection and runs none of their code."""
    results = []
    for path in contracts:
        results.append(validate(path, set=overrides, strict=strict))
        if not as_json:
            _say(results[-1])
    if as_json:
        output.say_json(results[0].to_json() if len(results) == 1 else _together(results))
    if not all(results):
        wrong = next(result for result in results if not result).diagnostics
        code = min(wrong, key=lambda each: each.severity != "error").code
        output.say_next(f"mend that, or read more: {output.typed('explain', code)}")
        output.exit_with(output.Exit.BAD_INPUT)
    output.say_next(output.typed("run", contracts[0], overrides=overrides))


def _together(results: list[Validation]) -> Json:
    return {
        "valid": all(results),
        "digest": None,
        "diagnostics": [each.to_json() for result in results for each in result.diagnostics],
        "contracts": [result.to_json() for result in results],
    }


def _say(result: Validation) -> None:
    for each in result.diagnostics:
        output.say_headed(f"{each}\n", "red" if each.severity == "error" else "yellow", err=True)
    output.say(result.conclusion())
