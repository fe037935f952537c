"""An outside agent program, which runs in the workspace and reaches the model through a proxy."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cattrs
from attrs import evolve, field, frozen

from evalpact.contract.templates import render
from evalpact.contract.types import Contract, ScaffoldSettings, Task
from evalpact.errors import InputError
from evalpact.rig import Ask, Episode, Failure, Finding, Message, Prompt, Tool, ToolResult
from evalpact.rig.submit import SUBMIT
from evalpact_runner.sandbox.directory import SandboxDir
from evalpact_runner.sandbox.exposure import refuse_exposure
from evalpact_runner.sandbox.gateway import Gateway, guest
from evalpact_runner.sandbox.jobs import NotStarted, SandboxSettings, clipped, ending
from evalpact_runner.sandbox.sandbox import HasSandbox, Sandbox
from evalpact_runner.scaffolds.command.dry_run import PATIENCE_S, DryRun
from evalpact_runner.scaffolds.command.proxy import Proxy

MAX_TOOL_CALLS = 1000
TRACED_CHARACTERS = 20_000
_RUNNER_TOOLS = ("submit", "ask")
_STAND_IN = Tool(
    "bash",
    "Run a shell command.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)


@frozen
class Options:
    command: tuple[str, ...]
    needs: tuple[str, ...]
    env: dict[str, str] = field(factory=dict)


class OutsideAgent:
    def __init__(self, options: Options, sandbox: Sandbox, contract: Contract) -> None:
        self._options = options
        self._sandbox = sandbox
        self._contract = contract

    def opening(self, task: Task, tools: tuple[Tool, ...]) -> Prompt:
        """The agent writes its own prompts. This stands in for them, with what it needs."""
        needs = self._options.needs
        system = [Message("system", "You work in a shell.")] if "system-prompt" in needs else []
        offered = (_STAND_IN,) if "tools" in needs else ()
        return Prompt((*system, Message("user", task.prompt)), offered)

    async def preflight(self, ask_judge: Ask | None) -> Sequence[Finding]:
        confined = await self._sandbox.finding("scaffold", "environment.sandbox")
        if confined.verdict == "unsupported":
            return [confined]
        contract, task = self._contract, self._contract.tasks[0]
        tools = (SUBMIT,) if contract.budget.submissions > 1 else ()
        seconds = min(contract.budget.trial_timeout_s or PATIENCE_S, PATIENCE_S)
        async with self._sandbox.directory() as directory:
            setup = contract.environment.options.get("setup")
            await directory.in_thread(lambda: directory.fill(contract, setup, task.files))
            play, dry_run = partial(self._run, directory), DryRun(task, tools)
            return [confined, await dry_run.finding(play, self._options.needs, seconds)]

    async def solve(self, episode: Episode) -> str:
        assert isinstance(episode.world, HasSandbox)
        return await self._run(episode.world.directory, episode)

    async def _run(self, directory: SandboxDir, episode: Episode) -> str:
        tools = {tool.name: tool for tool in episode.tools if tool.name in _RUNNER_TOOLS}
        gateway = Gateway(episode, tools, MAX_TOOL_CALLS, inside=None)
        proxy = Proxy(gateway, self._contract.model)
        try:
            for name, path in self._sandbox.programs.items():
                directory.install(name, [str(path)])
            for name, tool in tools.items():
                usage = f"usage: {name} 'JSON'\n{tool.description}\n{json.dumps(tool.parameters)}"
                directory.install(
                    name, [*guest(self._sandbox, directory), "tool", proxy.key, name, usage]
                )
            words = await directory.in_thread(lambda: self._command(directory, episode.task))
            # In a file, so that neither acts on the launcher or shows in the host's process list.
            agent = {"command": words, "env": self._options.env | {"OPENAI_API_KEY": proxy.key}}
            directory.write(directory.kit / "agent.json", json.dumps(agent).encode())
            ran = await gateway.run(self._sandbox, directory, "agent", proxy.handle)
        except NotStarted as error:
            raise Failure("environment.crashed", f"the agent was not started: {error}") from error
        if isinstance(ran, ToolResult):
            return proxy.answer
        output = ran.output.replace(proxy.key, "<key>")
        episode.note("agent-ended", status=ran.status, output=clipped(output, TRACED_CHARACTERS))
        if proxy.overflow:
            raise proxy.overflow
        if ran.status:
            raise Failure("scaffold.agent-failed", ending(ran.status, output))
        return proxy.answer

    def _command(self, directory: SandboxDir, task: Task) -> list[str]:
        values = {"prompt": task.prompt, "model": self._contract.model.id}
        words = []
        for word in self._options.command:
            if word.startswith("./"):
                copy = Path("kit", "agent", word)
                directory.copy_in(self._contract, word, directory.path / copy)
                words.append(str(self._sandbox.engine.top(directory) / copy))
            else:
                words.append(render(word, values))
        return words


def build(settings: ScaffoldSettings, contract: Contract) -> OutsideAgent:
    options, environment = settings.options_as(Options), contract.environment
    if environment.kind != "workspace":
        raise InputError("an outside agent needs a folder", 'set environment.kind = "workspace"')
    if environment.user or any(tool.kind != "ask" for tool in environment.extra_tools):
        raise InputError(
            "an outside agent cannot reach a simulated user, or any extra tool but ask",
            "remove them from the environment",
        )
    if shown := next((task for task in contract.tasks if task.images), None):
        raise InputError(
            f"task {shown.id} has images, and an outside agent writes its own prompts",
            "list them in the task's files",
        )
    refuse_exposure(contract, [word for word in options.command if word.startswith("./")])
    limits = cattrs.structure(environment.options["sandbox"], SandboxSettings)
    # Naming Python would show the runner's own packages, which only the environment may ask for.
    own = options.command[0].startswith("./") or options.command[0] in ("python", "python3")
    programs = (*limits.programs, *([] if own else options.command[:1]))
    sandbox = Sandbox(evolve(limits, timeout_s=None, programs=programs), contract)
    return OutsideAgent(options, sandbox, contract)
