"""`evalpact validate`."""

from collections.abc import Sequence
from pathlib import Path

import click

from evalpact import ContractError, Diagnostic, load
from evalpact.resources import Json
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
        result, diagnostics = _checked(path, overrides, strict)
        results.append(result)
        if not as_json:
            _say(result, diagnostics)
    valid = all(result["valid"] for result in results)
    if as_json:
        output.say_json(results[0] if len(results) == 1 else _together(results, valid))
    if not valid:
        wrong = next(result for result in results if not result["valid"])["diagnostics"]
        code = min(wrong, key=lambda each: each["severity"] != "error")["code"]
        output.say_next(f"mend that, or read more: {output.typed('explain', code)}")
        output.exit_with(output.Exit.BAD_INPUT)
    output.say_next(output.typed("run", contracts[0], overrides=overrides))


def _checked(
    path: Path, overrides: Sequence[str], strict: bool
) -> tuple[Json, Sequence[Diagnostic]]:
    try:
        contract = load(path, overrides)
    except ContractError as error:
        diagnostics = error.diagnostics
        result: Json = {"valid": False, "digest": None, "digests": None, "tasks": None}
    else:
        diagnostics = contract.warnings
        result = {
            "valid": not (strict and diagnostics),
            "digest": contract.digest,
            "digests": contract.digests,
            "tasks": len(contract.tasks),
        }
    listed = [each.to_json() for each in diagnostics]
    return {"contract": str(path), **result, "diagnostics": listed}, diagnostics


def _together(results: list[Json], valid: bool) -> Json:
    diagnostics = [each for result in results for each in result["diagnostics"]]
    return {"valid": valid, "digest": None, "diagnostics": diagnostics, "contracts": results}


def _say(result: Json, diagnostics: Sequence[Diagnostic]) -> None:
    for each in diagnostics:
        head, _, rest = str(each).partition("\n")
        output.say(head, err=True, color="red" if each.severity == "error" else "yellow")
        output.say(f"{rest}\n", err=True)
    errors = sum(each.severity == "error" for each in diagnostics)
    counts = {"task": result["tasks"], "error": errors, "warning": len(diagnostics) - errors}
    counted = ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items() if n)
    if result["valid"]:
        counted = counted or "the tasks are its harness's"
        output.say(f"{result['contract']} is valid: {counted}, digest {result['digest'][:12]}")
    else:
        output.say(f"{result['contract']} is not valid: {counted}")
