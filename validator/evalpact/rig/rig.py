"""The parts of a contract, built once, for the preflight and then for the trials."""

from collections.abc import Mapping

from attrs import frozen

from evalpact.contract.types import Contract
from evalpact.rig.failure import Failure, blame
from evalpact.rig.messages import Tool
from evalpact.rig.parts import Case, Check, Environment, ExtraTool, Route, Scaffold
from evalpact.rig.work import Verdict


@frozen(kw_only=True, eq=False)
class Rig:
    contract: Contract
    routes: Mapping[str, Route]
    """By role, as in `Contract.endpoints`."""
    scaffold: Scaffold
    environment: Environment
    checks: Mapping[str, Check]
    """By name."""
    tools: tuple[Tool, ...]
    """Every tool that the agent is offered."""
    extra_tools: Mapping[str, ExtraTool]
    """By tool name."""

    async def grade(self, case: Case) -> dict[str, Verdict]:
        """The verdict of each check that has something to say about the case, by name."""
        verdicts = {}
        for settings in self.contract.grader.checks:
            if settings.applies_to(case.task):
                with blame("grader.crashed"):
                    if verdict := await self.checks[settings.name].grade(case):
                        verdicts[settings.name] = _sound(settings.name, verdict)
        return verdicts


def _sound(name: str, verdict: Verdict) -> Verdict:
    for value in (verdict.share, verdict.reward):
        if value is not None and not 0 <= value <= 1:
            raise Failure("grader.crashed", f"check {name} gave {value}, which is not from 0 to 1")
    if verdict.cause is not None:
        failure = Failure(verdict.cause, verdict.detail)
        if failure.cause.outcome != "failed":
            raise failure
    return verdict
