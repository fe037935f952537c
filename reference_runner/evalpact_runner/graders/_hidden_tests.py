"""Rebuilding an agent's work in a sandbox of its own, and running hidden commands against it."""

import re
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from functools import cached_property
from posixpath import normpath

from attrs import evolve, frozen

from evalpact.contract.templates import render, variables
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Failure, Finding, Observation, Verdict
from evalpact.rig.reference import idle_work, reference_work
from evalpact_runner.graders._controls import (
    ALL_PASSED,
    END,
    OTHER_WORD,
    Control,
    Result,
    controls_for,
)
from evalpact_runner.graders._per_task import values_of
from evalpact_runner.graders._witness import Witness
from evalpact_runner.sandbox.changes import apply_changes
from evalpact_runner.sandbox.directory import INSIDE, SandboxDir, as_message
from evalpact_runner.sandbox.exposure import refuse_exposure
from evalpact_runner.sandbox.jobs import (
    MIB,
    NoProgram,
    NotStarted,
    ProcessResult,
    SandboxSettings,
    ending,
)
from evalpact_runner.sandbox.sandbox import HasSandbox, Sandbox

Stage = Callable[[Case, str, Control], AbstractAsyncContextManager[SandboxDir]]
"""Makes a fresh sandbox for a case and a token, with the control applied to its files."""


@frozen(kw_only=True)
class HiddenTestOptions:
    sandbox: SandboxSettings
    command: tuple[str, ...]
    finished_pattern: str
    tests: str | None = None
    setup: tuple[str, ...] = ()


class HiddenTests:
    def __init__(
        self, keys: HiddenTestOptions, settings: CheckSettings, contract: Contract
    ) -> None:
        refuse_exposure(contract, [keys.tests] if keys.tests else [], grading=True)
        self._keys = keys
        self._contract = contract
        self._honest: dict[tuple[str, str, tuple[str, ...]], Result] = {}
        self._usual: dict[tuple[str, tuple[str, ...]], tuple[set[str], set[str]]] = {}
        """By task and command, the test functions that run, and those that may raise."""
        self._uses_gold = any(n.startswith("data.") for n in variables(str(settings.options)))
        self._has_sandbox = contract.environment.kind == "workspace"
        self._key = f"grader.checks.{contract.grader.checks.index(settings)}.sandbox"
        shared = (
            contract.environment.options["sandbox"].get("programs", ()) if self._has_sandbox else ()
        )
        programs = (*shared, *keys.sandbox.programs)
        self._sandbox = Sandbox(evolve(keys.sandbox, programs=programs), contract)

    async def findings(self) -> list[Finding]:
        return [await self._sandbox.finding("grader", self._key)]

    @asynccontextmanager
    async def rebuilt(self, case: Case, observed: Observation) -> AsyncIterator[SandboxDir]:
        """The task's fresh workspace, with the changes laid over it."""
        async with self._directory() as directory:
            if self._has_sandbox:
                async with case.environment.open(case.task) as world:
                    assert isinstance(world, HasSandbox)
                    await directory.in_thread(lambda: directory.copy_workspace(world.directory))
            if self._keys.setup:
                try:
                    await self.run(directory, case, self._keys.setup)
                except Failure as failure:
                    raise Failure("grader.tests-not-run", f"setup: {failure.detail}") from failure
            await self.add(directory, observed)
            yield directory

    @asynccontextmanager
    async def copy_of(self, other: SandboxDir) -> AsyncIterator[SandboxDir]:
        async with self._directory() as directory:
            with _the_agents_files():
                await directory.in_thread(lambda: directory.copy_workspace(other))
            yield directory

    async def add(self, directory: SandboxDir, observed: Observation) -> None:
        with _the_agents_files():
            await directory.in_thread(lambda: apply_changes(directory, observed))
        directory.given_bytes = await directory.in_thread(directory.used_bytes)

    async def run(
        self, directory: SandboxDir, case: Case, argv: Sequence[str], token: str = ""
    ) -> ProcessResult:
        """Raise Failure unless the command succeeds. With a token, it must also show its end."""
        return self._required(await self._execute(directory, case, argv, token), case, token)

    async def _execute(
        self, directory: SandboxDir, case: Case, argv: Sequence[str], token: str
    ) -> ProcessResult:
        values = values_of(case.task, case.gold) | {"token": token}
        words = [render(word, values) for word in argv]
        environment = {"EVALPACT_TOKEN": token, OTHER_WORD: END}
        try:
            return await self._sandbox.run(directory, words, environment)
        except NoProgram as error:
            raise self._lacking(words[0], error) from error
        except NotStarted as error:
            raise Failure("grader.tests-not-run", str(error)) from error

    def _required(self, ran: ProcessResult, case: Case, token: str) -> ProcessResult:
        output = ran.output.replace(token, "<token>") if token else ran.output
        if ran.status:
            raise Failure("tests.failed", ending(ran.status, output))
        end = self._keys.finished_pattern
        if token and not re.search(render(end, {"token": token}), ran.output, re.MULTILINE):
            # The detail may go back to the agent, so only the author is told what would count.
            sign = "$EVALPACT_TOKEN" if end == "{{token}}" else f"a match of /{end}/"
            hint = f", which they show by printing {sign}" if case.work.is_reference else ""
            detail = f"the tests did not reach their end{hint}; {ending(0, output)}"
            raise Failure("tests.exited-early", detail)
        return ran

    async def refuse_forgery(
        self, case: Case, command: Sequence[str], stage: Stage, files: Mapping[str, str]
    ) -> None:
        """Raise Failure unless work that passed fails a control in the way honest work does."""
        if case.work.is_reference:
            return
        for control in controls_for({**self._texts, **files}, command, self._keys.finished_pattern):
            key = (case.task.id, control.name, tuple(command))
            if self._honest.get(key) == "passed":
                continue
            result, output = await self._result(control, case, command, stage)
            if result == "ended":
                if ALL_PASSED in output:
                    await self._refuse_false_report(output, control, case, command, stage)
                return
            if key not in self._honest:
                self._honest[key] = await self._honest_result(control, case, command, stage)
            if self._honest[key] == "passed":
                continue
            if result == "passed":
                detail = "the work also passed a copy of the tests that was made to fail"
                raise Failure("tests.forged", detail)
            if self._honest[key] == "ended":
                detail = "the work passed once, but did not get through a marked copy of the tests"
                raise Failure("tests.forged", detail)
            return

    async def _refuse_false_report(
        self, output: str, control: Control, case: Case, command: Sequence[str], stage: Stage
    ) -> None:
        """Raise Failure if the test functions belie the runner's word that all passed."""
        witness, key = self._witness, (case.task.id, tuple(command))
        raised, left_out = witness.raised(output), witness.left_out(output)
        if not (raised or left_out):
            return
        if key not in self._usual:  # The command itself may choose among the tests.
            reference = await reference_work(case.environment, case.task, case.gold)
            work = reference or await idle_work(case.environment, case.task)
            _, usual = await self._result(control, evolve(case, work=work), command, stage)
            self._usual[key] = witness.ran(usual), witness.raised(usual) if reference else set()
        run, may_raise = self._usual[key]
        if failed := raised - may_raise:
            raise Failure("tests.forged", f"{min(failed)} failed, and was reported as passed")
        if skipped := left_out & run:
            raise Failure("tests.forged", f"the work kept {min(skipped)} from running")

    async def _honest_result(
        self, control: Control, case: Case, command: Sequence[str], stage: Stage
    ) -> Result:
        """`passed` if the control tells nothing."""
        work = await reference_work(case.environment, case.task, case.gold)
        if work is None:
            return control.assumed
        honest = evolve(case, work=work)
        result, _ = await self._result(control, honest, command, stage)
        if result != "failed":
            return result
        unchanged = Control("none", lambda name, text: text)
        plain, _ = await self._result(unchanged, honest, command, stage)
        return "failed" if plain == "passed" else "passed"

    async def _result(
        self, control: Control, case: Case, command: Sequence[str], stage: Stage
    ) -> tuple[Result, str]:
        """How the work fares under a control, and what the command printed."""
        start = self._witness.texts if control.name == "python" else self._texts

        def alter(directory: SandboxDir) -> None:
            for name, text in self._texts.items():
                if (altered := control.alter(name, start[name])) != text:
                    path = directory.tests / name
                    directory.write(
                        path, altered.encode("latin-1"), executable=text.startswith("#!")
                    )

        words = [control.alter("", word) for word in command]
        token, output = new_token(), ""
        async with stage(case, token, control) as directory:
            await directory.in_thread(lambda: alter(directory))
            try:
                ran = await self._execute(directory, case, words, token)
                output = ran.output
                self._required(ran, case, token)
            except Failure as failure:
                if failure.cause.outcome != "failed":
                    raise
                return "ended" if END in output else "failed", output
        return "passed", output

    @cached_property
    def _witness(self) -> Witness:
        return Witness(self._texts)

    @cached_property
    def _texts(self) -> dict[str, str]:
        """The tests' source files, by their names in a sandbox. Latin-1 keeps every byte."""
        if not self._keys.tests:
            return {}
        tests = self._contract.root / self._keys.tests
        folder = tests if tests.is_dir() else tests.parent
        paths = (self._contract.root / name for name in self._contract.inputs)
        small = (p for p in paths if p.is_relative_to(tests) and p.stat().st_size <= MIB)
        found = ((str(p.relative_to(folder)), p.read_bytes().decode("latin-1")) for p in small)
        return {name: text for name, text in found if "\0" not in text}

    def verdict(self, failure: Failure, case: Case, reward: float | None = None) -> Verdict:
        """The agent may be shown the tests' output only if none of the gold can be in it."""
        gold = case.gold
        # A test may print an answer in any form, so no search of its output could rule that out.
        is_safe = not self._uses_gold and gold.answer is None
        is_safe = is_safe and not (gold.solution and gold.solution.strip() in failure.detail)
        feedback = failure.detail if is_safe else ""
        return Verdict(failure.code, failure.detail, reward=reward, feedback=feedback)

    def _lacking(self, program: str, error: NoProgram) -> Failure:
        if " " in program:
            advice = ": give each word of a command as an item of its own"
        elif "/" in program and normpath(INSIDE / program).startswith(f"{INSIDE}/"):
            # A program in the workspace is the agent's to deliver, or to break.
            return Failure("tests.failed", str(error))
        elif program.startswith("../"):
            advice = ""
        else:
            advice = f": name it in {self._key}.programs"
        return Failure("grader.tests-not-run", f"{error}{advice}")

    @asynccontextmanager
    async def _directory(self) -> AsyncIterator[SandboxDir]:
        try:
            async with self._sandbox.directory() as directory:
                if tests := self._keys.tests:
                    source = self._contract.root / tests
                    target = directory.tests if source.is_dir() else directory.tests / source.name
                    await directory.in_thread(
                        lambda: directory.copy_in(self._contract, tests, target)
                    )
                yield directory
        except NotStarted as error:
            raise Failure("grader.tests-not-run", str(error)) from error


@contextmanager
def _the_agents_files() -> Iterator[None]:
    """Work that cannot be copied fails. As a crash of the grader, it would escape the score."""
    try:
        with as_message("the work cannot be copied for grading"):
            yield
    except ValueError as error:
        raise Failure("files.unreadable", str(error)) from error


def new_token() -> str:
    return secrets.token_hex(16)
