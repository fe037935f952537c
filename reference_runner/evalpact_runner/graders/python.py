"""The `python` check: a function of the user's own, which takes a Case."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

import orjson
from attrs import frozen

from evalpact.contract.types import CheckSettings, Contract
from evalpact.errors import InputError
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner import references


@frozen
class PythonCheck:
    reference: str
    function: Callable[[Case], Any]

    async def grade(self, case: Case) -> Verdict | None:
        result: object
        if inspect.iscoroutinefunction(self.function):
            result = await self.function(case)
        else:
            result = await asyncio.to_thread(self._call, case)
        if isinstance(result, bool):
            return Verdict() if result else Verdict("check.failed", f"{self.reference} gave False")
        if isinstance(result, Verdict):
            orjson.dumps(result.data)  # Evidence that is not JSON would break the bundle later.
        elif result is not None:
            detail = f"{self.reference} gave {type(result).__name__}, not a bool or a Verdict"
            raise Failure("grader.crashed", detail)
        return result

    def _call(self, case: Case) -> Any:
        try:
            return self.function(case)
        except StopIteration as error:  # A future cannot hold it, and would never be done.
            raise RuntimeError("StopIteration") from error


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
    return PythonCheck(reference, function)
