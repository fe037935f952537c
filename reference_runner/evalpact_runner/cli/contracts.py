"""Loading a contract for a command."""

from collections.abc import Sequence
from pathlib import Path

from evalpact import Contract, load
from evalpact_runner.cli import output


def load_contract(path: Path | str, overrides: Sequence[str] = ()) -> Contract:
    contract = load(path, overrides)
    for warning in contract.warnings:
        output.say(f"{warning}\n", err=True)
    return contract
