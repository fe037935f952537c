"""An agent that runs in the workspace's sandbox, whose only way out is the gateway."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import cattrs
from aiohttp import web
from attrs import evolve

from evalpact.contract.types import Contract, Task
from evalpact.errors import InputError
from evalpact.rig import Failure, Finding
from evalpact_runner.sandbox.bridge import guest, run_guest
from evalpact_runner.sandbox.directory import SandboxDir
from evalpact_runner.sandbox.exposure import refuse_exposure
from evalpact_runner.sandbox.jobs import NotStarted, SandboxSettings
from evalpact_runner.sandbox.sandbox import HasSandbox, Sandbox
from evalpact_runner.scaffolds.command.conversation import Conversation, Options
from evalpact_runner.scaffolds.command.terminal import as_shown

_SHELL_TOOLS = ("submit", "ask")
_ORIGIN = "{{origin}}"
"""The guest puts its own port's address here."""


class InWorkspace:
    def __init__(self, options: Options, contract: Contract) -> None:
        keys = {"cwd": options.cwd, "files": options.files, "input_prompt": options.input_prompt}
        if given := [name for name, value in keys.items() if value]:
            message = f"scaffold.{given[0]} is for an agent that runs outside a workspace"
            raise InputError(message, "remove it")
        refuse_exposure(contract, [word for word in options.command if word.startswith("./")])
        limits = cattrs.structure(contract.environment.options["sandbox"], SandboxSettings)
        # Naming Python would show the runner's own packages, which only the environment may ask.
        own = options.command[0].startswith("./") or options.command[0] in ("python", "python3")
        programs = (*limits.programs, *([] if own else options.command[:1]))
        self._sandbox = Sandbox(evolve(limits, timeout_s=None, programs=programs), contract)
        self._options, self._contract = options, contract
        self.is_offline = limits.engine != "none"

    def prepare(self) -> None:
        return None

    def close(self) -> None:
        return None

    async def findings(self) -> Sequence[Finding]:
        return [await self._sandbox.finding("scaffold", "environment.sandbox")]

    @asynccontextmanager
    async def scratch_world(self, task: Task) -> AsyncIterator[object]:
        async with self._sandbox.directory() as directory:
            setup = self._contract.environment.options.get("setup")
            await directory.in_thread(lambda: directory.fill(self._contract, setup, task.files))
            yield SimpleNamespace(directory=directory)

    async def play(self, conversation: Conversation) -> None:
        world = conversation.episode.world
        assert isinstance(world, HasSandbox)
        directory = world.directory
        try:
            self._install(directory, conversation)
            copies = await directory.in_thread(lambda: self._copy_in(directory))
            while await conversation.goes_on(await self._turn(directory, conversation, copies)):
                pass
        except NotStarted as error:
            raise Failure("environment.crashed", f"the agent was not started: {error}") from error

    def _install(self, directory: SandboxDir, conversation: Conversation) -> None:
        for name, path in self._sandbox.programs.items():
            directory.install(name, [str(path)])
        for tool in (each for each in conversation.episode.tools if each.name in _SHELL_TOOLS):
            usage = f"usage: {tool.name} 'JSON'\n{tool.description}\n{json.dumps(tool.parameters)}"
            words = ["tool", conversation.gateway.key, tool.name, usage]
            directory.install(tool.name, [*guest(self._sandbox, directory), *words])

    def _copy_in(self, directory: SandboxDir) -> dict[int, str]:
        """Where each word that names a file of the user's lies in the sandbox, by its place."""
        copies = {}
        for place, word in enumerate(self._options.command):
            if word.startswith("./"):
                copy = Path("kit", "agent", word)
                directory.copy_in(self._contract, word, directory.path / copy)
                copies[place] = str(self._sandbox.engine.top(directory) / copy)
        return copies

    async def _turn(
        self, directory: SandboxDir, conversation: Conversation, copies: dict[int, str]
    ) -> str:
        gateway, answer = conversation.gateway, ""
        messages = str(self._sandbox.engine.top(directory) / "kit" / "messages.json")
        # In a file, so that none of it acts on the launcher or shows in the host's process list.
        agent = {
            "command": [
                copies.get(n, w) for n, w in enumerate(conversation.command(messages, _ORIGIN))
            ],
            "env": conversation.variables(_ORIGIN) | {"EVALPACT_MESSAGES": messages},
            "input": f"{conversation.prompt}\n",
        }
        directory.write(directory.kit / "agent.json", json.dumps(agent).encode())
        directory.write(directory.kit / "messages.json", conversation.messages_json())

        async def handle(request: web.BaseRequest) -> web.Response:
            nonlocal answer
            if request.path not in ("/answer", "/printed") or not gateway.admits(request):
                return await gateway.handle(request)
            text = (await request.read()).decode("utf-8-sig", errors="replace")
            answer = as_shown(text) if request.path == "/printed" else text
            return web.Response()

        ran = await run_guest(self._sandbox, directory, "agent", handle)
        conversation.ended(ran.status, ran.output)
        return answer
