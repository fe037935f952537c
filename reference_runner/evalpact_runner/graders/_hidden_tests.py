"""Rebuilding an agent's work in a room of its own, and running hidden commands against it."""

import re
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from posixpath import normpath

from attrs import evolve, frozen

from evalpact.contract.templates import render
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Failure, Finding, Observation
from evalpact_runner.graders._per_task import values_of
from evalpact_runner.sandbox.changes import lay_over
from evalpact_runner.sandbox.exposure import refuse_exposure
from evalpact_runner.sandbox.jobs import NoProgram, NotStarted, Ran, SandboxSettings, ending
from evalpact_runner.sandbox.room import INSIDE, Room, as_message
from evalpact_runner.sandbox.sandbox import Housed, Sandbox


@frozen(kw_only=True)
class Hidden:
    sandbox: SandboxSettings
    command: tuple[str, ...]
    finished_pattern: str
    tests: str | None = None
    setup: tuple[str, ...] = ()


class HiddenTests:
    def __init__(self, keys: Hidden, settings: CheckSettings, contract: Contract) -> None:
        refuse_exposure(contract, [keys.tests] if keys.tests else [], grading=True)
        self._keys = keys
        self._root = contract.root
        self._housed = contract.environment.kind == "workspace"
        self._key = f"grader.checks.{contract.grader.checks.index(settings)}.sandbox"
        shared = contract.environment.options["sandbox"].get("programs", ()) if self._housed else ()
        programs = (*shared, *keys.sandbox.programs)
        self._sandbox = Sandbox(evolve(keys.sandbox, programs=programs), contract)

    async def findings(self) -> list[Finding]:
        return [await self._sandbox.finding("grader", self._key)]

    @asynccontextmanager
    async def rebuilt(self, case: Case, observed: Observation) -> AsyncIterator[Room]:
        """The task's fresh workspace, with the changes laid over it."""
        async with self._room() as room:
            if self._housed:
                async with case.environment.open(case.task) as world:
                    assert isinstance(world, Housed)
                    await room.off_loop(lambda: room.copy_workspace(world.room))
            if self._keys.setup:
                try:
                    await self.run(room, case, self._keys.setup)
                except Failure as failure:
                    raise Failure("grader.tests-not-run", f"setup: {failure.detail}") from failure
            await self.add(room, observed)
            yield room

    @asynccontextmanager
    async def copy_of(self, other: Room) -> AsyncIterator[Room]:
        async with self._room() as room:
            with _the_agents_files():
                await room.off_loop(lambda: room.copy_workspace(other))
            yield room

    async def add(self, room: Room, observed: Observation) -> None:
        with _the_agents_files():
            await room.off_loop(lambda: lay_over(room, observed))
        room.given_bytes = await room.off_loop(room.used_bytes)

    async def run(self, room: Room, case: Case, argv: Sequence[str], token: str = "") -> Ran:
        """Raise Failure unless the command succeeds. With a token, it must also show its end."""
        values = values_of(case.task, case.gold) | {"token": token}
        words = [render(word, values) for word in argv]
        try:
            ran = await self._sandbox.run(room, words, {"EVALPACT_TOKEN": token})
        except NoProgram as error:
            raise self._lacking(words[0], error) from error
        except NotStarted as error:
            raise Failure("grader.tests-not-run", str(error)) from error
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
    async def _room(self) -> AsyncIterator[Room]:
        try:
            async with self._sandbox.room() as room:
                if tests := self._keys.tests:
                    source = self._root / tests
                    target = room.tests if source.is_dir() else room.tests / source.name
                    await room.off_loop(lambda: room.copy_in(source, target))
                yield room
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
