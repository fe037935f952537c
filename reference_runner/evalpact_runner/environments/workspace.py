"""A fresh copy of a folder for each trial, with tools to list, read, write and run."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path

from attrs import frozen

from evalpact.contract.types import Contract, EnvironmentSettings, Gold, Task
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact.rig import Ask, Failure, Finding, Observation, Tool, ToolResult
from evalpact_runner.sandbox import changes
from evalpact_runner.sandbox.directory import SandboxDir, as_message, walk
from evalpact_runner.sandbox.documents import require_reader, text_of
from evalpact_runner.sandbox.exposure import refuse_exposure
from evalpact_runner.sandbox.jobs import NotStarted, ProcessResult, SandboxSettings, clipped, ending
from evalpact_runner.sandbox.process import check_disk
from evalpact_runner.sandbox.sandbox import Sandbox

MAX_LISTED = 500


@frozen
class Options:
    sandbox: SandboxSettings
    ignore: tuple[str, ...]
    shown_characters: int
    setup: str | None = None


def _tool(name: str, description: str, required: Sequence[str], **properties: Json) -> Tool:
    shape = {"type": "object", "properties": properties, "required": list(required)}
    return Tool(name, description, shape | {"additionalProperties": False})


_PATH = {"type": "string", "description": "Relative to the workspace."}
TOOLS = (
    _tool(
        "list_files", "List the files under a folder, or in the whole workspace.", [], path=_PATH
    ),
    _tool(
        "read_file",
        "Read a text, docx, xlsx, pptx or PDF file as text.",
        ["path"],
        path=_PATH,
        offset={"type": "integer", "minimum": 0, "description": "The character to start from."},
    ),
    _tool(
        "write_file",
        "Write a text file, replacing any that has the same path.",
        ["path", "content"],
        path=_PATH,
        content={"type": "string"},
    ),
    _tool(
        "run_command",
        "Run a shell command in the workspace. There is no network, and no process outlives it.",
        ["command"],
        command={"type": "string"},
    ),
)


def build(settings: EnvironmentSettings, contract: Contract) -> "Workspaces":
    options = settings.options_as(Options)
    if options.setup and not (contract.root / options.setup).is_dir():
        raise InputError(
            f"environment.setup names {options.setup}, which is not a folder",
            "name the folder that each trial starts from",
        )
    given = {name for task in contract.tasks for name in task.files}
    given |= {options.setup} if options.setup else set()
    refuse_exposure(contract, given)
    for file in contract.inputs:
        if file in given or not given.isdisjoint(map(str, Path(file).parents)):
            require_reader(file)
    return Workspaces(options, contract)


class Workspaces:
    def __init__(self, options: Options, contract: Contract) -> None:
        self.options = options
        self.contract = contract
        self.sandbox = Sandbox(options.sandbox, contract)

    async def tools(self) -> tuple[Tool, ...]:
        return TOOLS

    async def preflight(self, ask_judge: Ask | None) -> Sequence[Finding]:
        return [await self.sandbox.finding("environment", "environment.sandbox")]

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator["Workspace"]:
        async with self.sandbox.directory() as directory:
            world = Workspace(directory, self.sandbox, self.options)
            try:
                folder = self.options.setup
                await directory.in_thread(lambda: directory.fill(self.contract, folder, task.files))
                await world.begin(task.setup)
            except (Failure, OSError) as error:
                raise Failure("environment.setup-failed", str(error)) from error
            yield world


class Workspace:
    def __init__(self, directory: SandboxDir, sandbox: Sandbox, options: Options) -> None:
        self.directory = directory
        self.sandbox = sandbox
        self.options = options
        self.start: changes.Snapshot = {}
        # While a command runs it could swap a checked path for a link.
        self.turn = asyncio.Lock()
        self._file_tools: dict[str, Callable[..., str]] = {
            "list_files": self._list,
            "read_file": self._read,
            "write_file": self._write,
        }

    async def begin(self, setup: object) -> None:
        if setup is not None:
            if not isinstance(setup, str):
                raise Failure("environment.setup-failed", "a task's setup must be a shell script")
            await self._must_run(setup, "environment.setup-failed", "the task's setup")
            self.directory.given_bytes = await self.directory.in_thread(self.directory.used_bytes)
        ignore = self.options.ignore
        self.start = await self.directory.in_thread(
            lambda: changes.snapshot(self.directory, ignore)
        )

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        async with self.turn:
            try:
                if tool == "run_command":
                    ran = await self._shell(arguments["command"])
                    shown = clipped(ran.output, self.options.shown_characters)
                    return ToolResult(f"exit status {ran.status}\n{shown}", ran.status != 0)
                text = await self.directory.in_thread(lambda: self._file_tools[tool](**arguments))
                return ToolResult(text, wrote=tool == "write_file")
            except ValueError as error:
                return ToolResult(str(error), is_error=True, wrote=False)

    async def apply(self, gold: Gold) -> bool:
        if gold.solution is not None:
            await self._must_run(gold.solution, "grader.unsound-task", "gold.solution")
        return gold.solution is not None

    async def observe(self) -> Observation:
        async with self.turn:
            ignore = self.options.ignore
            return await self.directory.in_thread(
                lambda: changes.changes(self.directory, self.start, ignore)
            )

    async def _shell(self, script: str, *flags: str) -> ProcessResult:
        # As a file, a script may be longer than the system allows an argument to be.
        path = self.directory.kit / "command"
        self.directory.write(path, script.encode())
        try:
            argv = ["bash", *flags, "-c", 'eval "$(<../kit/command)"', "bash"]
            return await self.sandbox.run(self.directory, argv)
        except NotStarted as error:
            raise Failure("environment.crashed", str(error)) from error
        finally:
            path.unlink(missing_ok=True)

    async def _must_run(self, script: str, cause: str, what: str) -> None:
        ran = await self._shell(script.replace("\r\n", "\n"), "-e")
        if ran.status:
            detail = f"{what}, run as a shell script, gave {ending(ran.status, ran.output)}"
            raise Failure(cause, detail)

    def _list(self, path: str = ".") -> str:
        with as_message(path):
            top = self.directory.locate(path)
            if not top.is_dir():
                raise ValueError(f"{path} is not a folder")
        prefix = top.relative_to(self.directory.workspace)
        found = (
            f"{prefix / name} ({_size(held)})"
            for name, _, held in walk(top)
            if not stat.S_ISDIR(held.st_mode) and not changes.matches(name, self.options.ignore)
        )
        lines = list(islice(found, MAX_LISTED + 1))
        if len(lines) > MAX_LISTED:
            lines[-1] = "[more files are left out: list one folder]"
        return "\n".join(lines).encode(errors="backslashreplace").decode() or "There are no files."

    def _read(self, path: str, offset: float = 0) -> str:
        with as_message(path):
            file = self.directory.locate(path)
            if not file.is_file():
                raise ValueError(f"{path} is not a file")
            data = file.read_bytes()
        try:
            text = text_of(path, data)
        except Failure as failure:
            raise ValueError(failure.detail) from None
        except InputError:
            # The agent wrote this file itself, and must not leave the score by reading it.
            raise ValueError(f"{path} is a kind of document that cannot be read here") from None
        end = int(offset) + self.options.shown_characters
        rest = f"\n[{len(text) - end:,} more characters: read on from offset {end}]"
        return text[int(offset) : end] + (rest if len(text) > end else "")

    def _write(self, path: str, content: str) -> str:
        with as_message(path):
            file = self.directory.locate(path)
            was_executable = file.is_file() and bool(file.stat().st_mode & 0o100)
            self.directory.write(file, content.encode(), executable=was_executable)
        check_disk(self.directory, self.options.sandbox)
        return f"Wrote {len(content):,} characters to {path}."


def _size(held: os.stat_result) -> str:
    return "a link" if stat.S_ISLNK(held.st_mode) else f"{held.st_size} bytes"
