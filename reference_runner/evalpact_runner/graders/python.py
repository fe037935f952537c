"""The `python` check: a function of the user's own, which takes a Case."""

import inspect

import orjson
from attrs import frozen

from evalpact.contract.types import CheckSettings, Contract
from evalpact.errors import InputError
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner import references
from evalpact_runner.user_code import UserFunction


@frozen
class PythonCheck:
    reference: str
    function: UserFunction

    async def grade(self, case: Case) -> Verdict | None:
        result: object = await self.function(case)
        if isinstance(result, bool):
            return Verdict() if result else Verdict("check.failed", f"{self.reference} gave False")
        if isinstance(result, Verdict):
            orjson.dumps(result.data)  # Evidence that is not JSON would break the bundle later.
        elif result is not None:
            detail = f"{self.reference} gave {type(result).__name__}, not a bool or a Verdict"
            raise Failure("grader.crashed", detail)
        return result


def build(settings: CheckSettings, contract: Contract) -> PythonCheck:
    reference = settings.options["function"]
    function = references.resolve(contract, reference)
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise InputError(
            f"{reference} is not a function of one argument",
            "write it as `def check(case) -> bool`",
        ) from None
    return PythonCheck(reference, UserFunction(function))
