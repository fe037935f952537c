"""A fresh copy of a root file system for each trial, and a shell in it."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import cattrs
from attrs import evolve, field, frozen

from evalpact.contract.installed import flag_for
from evalpact.contract.types import Contract, EnvironmentSettings, Gold, Task
from evalpact.errors import InputError
from evalpact.resources import Json, schema
from evalpact.rig import Ask, Failure, Finding, Observation, Tool, ToolResult
from evalpact.rig.conformity import SchemaCheck
from evalpact_runner.sandbox.directory import as_message
from evalpact_runner.sandbox.exposure import refuse_exposure
from evalpact_runner.sandbox.jobs import NotStarted, ProcessResult, SandboxSettings, clipped, ending
from evalpact_runner.sandbox.rootfs import tree
from evalpact_runner.sandbox.rootfs.launch import Launcher
from evalpact_runner.sandbox.rootfs.session import Command, Session, open_session, try_namespaces

RUN_COMMAND = Tool(
    "run_command",
    "Run a shell command as root. There is no network beyond this machine. Each command has a new "
    "shell, and what it starts in the background keeps running.",
    {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
        "additionalProperties": False,
    },
)


@frozen
class Options:
    roots: str
    sandbox: SandboxSettings
    ignore: tuple[str, ...]
    shown_characters: int


@frozen
class Setup:
    root: str
    sha256: str | None = None
    script: str = ""
    workdir: str = "/"
    env: dict[str, str] = field(factory=dict)
    limits: dict[str, Any] = field(factory=dict)


def build(settings: EnvironmentSettings, contract: Contract) -> "Roots":
    options = settings.options_as(Options)
    if options.sandbox.engine != "bubblewrap" or options.sandbox.programs:
        raise InputError(
            "a root file system runs under bubblewrap, with only its own programs",
            "remove engine and programs from environment.sandbox",
        )
    check, setups = SchemaCheck(schema("rootfs-setup")), {}
    for task in (task for task in contract.tasks if not task.unsupported):
        if mistake := check.mistake({} if task.setup is None else task.setup):
            fix = 'give it a table, such as setup = { root = "debian", workdir = "/app" }'
            raise InputError(f"the setup of task {task.id} is not valid: {mistake}", fix)
        setups[task.id] = cattrs.structure(task.setup, Setup)
        if task.files and not setups[task.id].script:
            fix = "give its setup a script that copies them from /kit/files"
            raise InputError(f"the files of task {task.id} would not reach its root", fix)
    refuse_exposure(contract, {name for task in contract.tasks for name in task.files})
    return Roots(options, setups, contract)


class Roots:
    def __init__(self, options: Options, setups: Mapping[str, Setup], contract: Contract) -> None:
        self.options, self._setups, self._contract = options, setups, contract
        self._digests: dict[Path, str] = {}
        self._hashing = asyncio.Lock()

    @cached_property
    def _launcher(self) -> Launcher:
        return Launcher()

    async def tools(self) -> tuple[Tool, ...]:
        return (RUN_COMMAND,)

    async def preflight(self, ask_judge: Ask | None) -> Sequence[Finding]:
        try:
            await try_namespaces(self._launcher)
        except NotStarted as error:
            fix = "use Linux with bubblewrap (apt install bubblewrap) and user namespaces allowed"
            return [Finding("environment", "sandbox", "unsupported", str(error), fix)]
        how = "bubblewrap runs each task on a copy of its root folder"
        return [Finding("environment", "sandbox", "supported", how)]

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator["Root"]:
        setup = self._setups[task.id]
        limits = evolve(self.options.sandbox, **setup.limits)
        try:
            async with open_session(await self._root(setup), limits, self._launcher) as session:
                world = Root(session, setup, self.options, self._contract)
                try:
                    await world.begin(task)
                except (Failure, OSError) as error:
                    raise Failure("environment.setup-failed", str(error)) from error
                yield world
        except NotStarted as error:
            raise Failure("environment.setup-failed", str(error)) from error

    async def _root(self, setup: Setup) -> Path:
        root = Path(self.options.roots, setup.root).resolve()
        if not root.is_dir():
            flag = flag_for("environment.roots", self.options.roots)
            raise NotStarted(f"environment.roots has no folder {setup.root}: give it with {flag}")
        if self._contract.source.resolve().is_relative_to(root):
            raise NotStarted(f"the root folder {setup.root} holds the contract, and so the gold")
        async with self._hashing:
            if setup.sha256 and root not in self._digests:
                self._digests[root] = await asyncio.to_thread(tree.digest, root)
        if setup.sha256 and self._digests[root] != setup.sha256:
            found = f"its sha256 is {self._digests[root]}"
            raise NotStarted(f"the root folder {setup.root} is not the one that is pinned: {found}")
        return root


class Root:
    def __init__(
        self, session: Session, setup: Setup, options: Options, contract: Contract
    ) -> None:
        self.session, self._options, self._contract = session, options, contract
        self._setup = setup
        self._start: tree.Snapshot = {}
        self._commands: list[str | None] = []
        """None stands for the reference solution."""
        self._had_processes = False
        self._turn = asyncio.Lock()

    def command(self, script: str, env: Mapping[str, str] | None = None, **more: Any) -> Command:
        env = {**self._setup.env, **(env or {})}
        return Command(script=script, workdir=self._setup.workdir, env=env, **more)

    async def staged(self, names: Mapping[str, str]) -> Path:
        """A folder outside the root, with each of the contract's files or folders at its place."""
        directory, folder = self.session.directory, self.session.new_folder()

        def copy() -> None:
            for name, place in names.items():
                directory.copy_in(self._contract, name, folder / place)

        if names:
            await self.session.give(copy)
        return folder

    async def begin(self, task: Task) -> None:
        cause = "environment.setup-failed"
        if script := self._setup.script.replace("\r\n", "\n"):
            files = await self.staged({name: Path(name).name for name in task.files})
            command = self.command(script, strict=True, private={"files": files})
            await self._must_run(evolve(command, workdir="/"), cause, "its script")
            await self.session.settle()
            await self.session.forgive_disk()
        await self._must_run(self.command(""), cause, "a first command")
        self._had_processes = bool(self.session.processes())
        directory, ignore = self.session.directory, self._options.ignore
        self._start = await directory.in_thread(lambda: tree.snapshot(directory, ignore))

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        async with self._turn:
            self._commands.append(arguments["command"])
            try:
                ran = await self.session.run(self.command(arguments["command"]))
            except NotStarted as error:
                # The root ran a command at the start, so it was the agent who broke it.
                ran = ProcessResult(127, str(error), 0)
            await self.session.settle()
        shown = clipped(ran.output, self._options.shown_characters)
        return ToolResult(f"exit status {ran.status}\n{shown}", ran.status != 0)

    async def apply(self, gold: Gold) -> bool:
        if gold.solution is None:
            return False
        files = await self.staged({gold.solution_files: "."} if gold.solution_files else {})
        script = gold.solution.replace("\r\n", "\n")
        self._commands.append(None)
        command = self.command(script, strict=True, shown={"/solution": files})
        await self._must_run(command, "grader.unsound-task", "gold.solution")
        await self.session.settle()
        return True

    async def observe(self) -> Observation:
        """A process cannot be stored, so the commands that led to it are, as `state.commands`."""
        async with self._turn:
            self.session.require_sound()
            running = self._had_processes or self.session.processes()
            found = await self._changes()
        return Observation(
            found.state | {"commands": [*self._commands] if running else []}, found.files
        )

    async def restore(self, observed: Observation, gold: Gold) -> None:
        """Make a fresh root into the one that was observed. Raises Failure if the work forbids."""
        commands = (observed.state or {}).get("commands", ())
        for command in commands:
            if command is None:
                await self.apply(gold)
            else:
                await self.call(RUN_COMMAND.name, {"command": command})
        directory = self.session.directory
        try:
            with as_message("the work cannot be copied for grading"):
                await self.session.give(lambda: tree.apply_changes(directory, observed))
        except ValueError as error:
            raise Failure("files.unreadable", str(error)) from error

    async def _changes(self) -> Observation:
        directory, ignore = self.session.directory, self._options.ignore
        return await directory.in_thread(lambda: tree.changes(directory, self._start, ignore))

    async def _must_run(self, command: Command, cause: str, what: str) -> None:
        ran = await self.session.run(command)
        if ran.status:
            raise Failure(cause, f"{what} gave {ending(ran.status, ran.output)}")
