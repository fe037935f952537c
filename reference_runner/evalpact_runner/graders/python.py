"""The `python` check: a function of the user's own, which takes a Case or parts of one."""

import inspect
import numbers
import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import orjson
from attrs import frozen

from evalpact.contract.inputs import IN_CODE
from evalpact.contract.types import CheckSettings, Contract
from evalpact.errors import InputError
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner import references
from evalpact_runner.user_code import UserFunction

ARGUMENTS: dict[str, Callable[[Case], Any]] = {
    "reply": attrgetter("work.answer"),
    "gold": attrgetter("gold.answer"),
    "prompt": attrgetter("task.prompt"),
    "data": lambda case: case.gold.data or {},
    "task": attrgetter("task"),
    "calls": attrgetter("work.calls"),
    "state": attrgetter("work.observed.state"),
    "case": lambda case: case,
}
"""What a function gets for a parameter of each name."""


@frozen
class PythonCheck:
    name: str
    function: UserFunction
    parameters: tuple[str, ...]
    """Empty for a function that takes the Case, under any name."""

    async def grade(self, case: Case) -> Verdict | None:
        if self.parameters:
            result = await self.function(**{n: ARGUMENTS[n](case) for n in self.parameters})
        else:
            result = await self.function(case)
        return None if result is None else self._verdict(result)

    def _verdict(self, result: Any) -> Verdict:
        if type(result).__module__ == "numpy" and result.shape == ():
            result = result.item()
        if isinstance(result, Verdict):
            orjson.dumps(result.data)  # Evidence that is not JSON would break the bundle later.
            return result
        if isinstance(result, bool):
            return Verdict() if result else Verdict("check.failed", f"{self.name} gave False")
        if not isinstance(result, numbers.Real):
            detail = f"{self.name} gave {type(result).__name__}, not a bool, a number or a Verdict"
            raise Failure("grader.crashed", detail)
        reward = float(result)
        if not 0 <= reward <= 1:
            raise Failure("grader.crashed", f"{self.name} gave {reward}, which is not from 0 to 1")
        if reward == 0:
            return Verdict("check.failed", f"{self.name} gave 0", reward=reward)
        return Verdict(reward=reward)


def build(settings: CheckSettings, contract: Contract) -> PythonCheck:
    reference = settings.options["function"]
    function = references.resolve(contract, reference)
    name = reference.rpartition(":")[2] if reference.startswith(IN_CODE) else reference
    try:
        parameters = _parameters(inspect.signature(function))
    except (TypeError, ValueError):
        raise InputError(
            f"{name} is not a function of one argument, the case, or of its parts by name",
            f"write `def check(reply, gold)`. The names are {', '.join(ARGUMENTS)}",
        ) from None
    return PythonCheck(name, UserFunction(function), parameters)


def _parameters(signature: inspect.Signature) -> tuple[str, ...]:
    """The parts that a function asks for. Raises TypeError if it cannot be called with them."""
    required = [name for name, each in signature.parameters.items() if each.default is each.empty]
    hints = [str(each.annotation) for each in signature.parameters.values()]
    is_hinted_as_case = len(required) == 1 and re.search(r"\bCase\b", hints[0])
    named = tuple(name for name in required if name in ARGUMENTS)
    if named in ((), ("case",)) or is_hinted_as_case:
        signature.bind(None)
        return ()
    # A default stands only for a part that the function need not be given, as in `gold=None`.
    optional = [n for n, each in signature.parameters.items() if each.default is None]
    named += tuple(name for name in optional if name in ARGUMENTS)
    signature.bind(**dict.fromkeys(named))
    return named
