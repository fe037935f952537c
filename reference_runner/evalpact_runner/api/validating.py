"""Checking a contract, and listing every mistake in it."""

import os

from attrs import frozen

from evalpact.contract.types import Contract
from evalpact.diagnostics import ContractError, Diagnostic
from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.api.loading import Overrides, Source, load
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.wording import public


@frozen(repr=False)
class Validation(Printed):
    """What is wrong with a contract. It is true if the contract is valid."""

    name: str
    valid: bool
    diagnostics: tuple[Diagnostic, ...]
    digest: str | None = None
    digests: dict[str, str] | None = None
    tasks: int | None = None

    def __bool__(self) -> bool:
        return self.valid

    def to_json(self) -> Json:
        return {
            "contract": self.name,
            "valid": self.valid,
            "digest": self.digest,
            "digests": self.digests,
            "tasks": self.tasks,
            "diagnostics": [each.to_json() for each in self.diagnostics],
        }

    def text(self) -> str:
        return "\n\n".join([*map(str, self.diagnostics), self.conclusion()])

    def conclusion(self) -> str:
        errors = sum(each.severity == "error" for each in self.diagnostics)
        counts = {"task": self.tasks, "error": errors, "warning": len(self.diagnostics) - errors}
        counted = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
        if self.valid and self.digest:
            counted = counted or "a harness's own tasks"
            return f"{self.name} is valid: {counted}, digest {self.digest[:12]}"
        return f"{self.name} is not valid: {counted}"


@public
def validate(contract: Source, *, set: Overrides = (), strict: bool = False) -> Validation:
    """Check a contract and its tasks. It opens no connection, and runs none of their code.

    Unlike `load`, it returns the mistakes. With `strict`, a warning that is not waived is one too.
    """
    name = os.fspath(contract) if isinstance(contract, str | os.PathLike) else "the contract"
    try:
        loaded: Contract = load(contract, set)
    except ContractError as error:
        return Validation(name, False, tuple(error.diagnostics))
    valid = not (strict and loaded.warnings)
    digests = dict(loaded.digests)
    return Validation(name, valid, loaded.warnings, loaded.digest, digests, len(loaded.tasks))
