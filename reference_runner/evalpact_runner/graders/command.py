"""Hidden tests, run against the agent's files or its answer."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from attrs import field, frozen

from evalpact.contract.templates import render
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Ask, Case, Failure, Finding, Observation, Verdict
from evalpact_runner.graders._code import code_in
from evalpact_runner.graders._controls import Control
from evalpact_runner.graders._hidden_tests import HiddenTestOptions, HiddenTests, new_token
from evalpact_runner.graders._per_task import check_variables, values_of
from evalpact_runner.sandbox.directory import SandboxDir


@frozen(kw_only=True)
class Options(HiddenTestOptions):
    files: dict[str, str] = field(factory=dict)


@frozen
class Command:
    options: Options
    tests: HiddenTests

    async def preflight(self, ask_judge: Ask | None) -> Sequence[Finding]:
        return await self.tests.findings()

    async def grade(self, case: Case) -> Verdict:
        token, command = new_token(), self.options.command
        try:
            async with self._staged(case, token) as directory:
                await self.tests.run(directory, case, command, token)
            await self.tests.refuse_forgery(case, command, self._staged, self.options.files)
        except Failure as failure:
            return self.tests.verdict(failure, case)
        return Verdict()

    @asynccontextmanager
    async def _staged(
        self, case: Case, token: str, control: Control | None = None
    ) -> AsyncIterator[SandboxDir]:
        answer = case.work.answer
        values = values_of(case.task, case.gold) | {
            "prompt": case.task.prompt,
            "answer": answer,
            "code": answer if case.work.is_reference else code_in(answer),
            "token": token,
        }
        written = {}
        for path, template in self.options.files.items():
            text = render(control.alter(path, template) if control else template, values)
            written[path] = text.encode(errors="replace")
        async with self.tests.rebuilt(case, case.work.observed) as directory:
            await self.tests.add(directory, Observation(files=written))
            yield directory


def build(settings: CheckSettings, contract: Contract) -> Command:
    options = settings.options_as(Options)
    # The answer stays out of command lines, where it could be taken for more than text.
    check_variables([*options.command, *options.setup], settings, contract, ["token"])
    check_variables(
        options.files.values(), settings, contract, ["token", "prompt", "answer", "code"]
    )
    return Command(options, HiddenTests(options, settings, contract))
