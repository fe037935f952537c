"""An outside agent program, which reaches the model and the tools through a gateway."""

from contextlib import suppress
from typing import Self

from attrs import evolve

from evalpact.contract.types import Contract, ScaffoldSettings, Task
from evalpact.errors import InputError
from evalpact.preflight.rehearsal import AgentRequests, Rehearsal
from evalpact.rig import Episode, Failure, Message, Prompt, Tool
from evalpact_runner.gateway.gateway import Gateway
from evalpact_runner.gateway.server import Ended
from evalpact_runner.scaffolds.command.conversation import Conversation, Launcher, Options
from evalpact_runner.scaffolds.command.dry_run import PATIENCE_S, DryRun, made_up, unknown_tools
from evalpact_runner.scaffolds.command.on_host import OnHost
from evalpact_runner.scaffolds.command.words import refuse_code_from_prompt

_STAND_IN = Tool(
    "bash",
    "Run a shell command.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)


class OutsideAgent:
    def __init__(self, options: Options, launcher: Launcher, contract: Contract) -> None:
        self._options, self._launcher, self._contract = options, launcher, contract
        self._first = Prompt(())

    async def __aenter__(self) -> Self:
        self._launcher.prepare()
        return self

    async def __aexit__(self, *error: object) -> None:
        self._launcher.close()

    def opening(self, task: Task, tools: tuple[Tool, ...]) -> Prompt:
        """The agent writes its own prompts. This stands in for them, with what it needs."""
        needs, first = self._options.needs, self._first
        told = "system-prompt" in needs or any(each.role == "system" for each in first.messages)
        system = [Message("system", "You are an agent.")] if told else []
        offered = first.tools or ((_STAND_IN,) if "tools" in needs else ())
        return Prompt((*system, Message("user", task.prompt)), offered, first.schema)

    async def try_out(
        self, task: Task, tools: tuple[Tool, ...], route: AgentRequests | None
    ) -> Rehearsal:
        findings = await self._launcher.findings()
        if any(each.verdict == "unsupported" for each in findings):
            return Rehearsal(findings)
        dry_run = await self._dry_run(evolve(task, user=None), tools, route)
        if dry_run.began_aside or dry_run.answered_alone:
            # Only a made-up task may reach the route as it is, and no cache can know it.
            again = await self._dry_run(made_up(task), tools, route, is_made_up=True)
            may_skip = bool(self._contract.scaffold.options.get("may_skip_model"))
            dry_run = again.after(dry_run, may_skip=may_skip)
        findings = [*findings, *dry_run.findings()]
        self._first = first = dry_run.first or self._first
        if self._contract.environment.kind == "rootfs":
            findings.append(dry_run.finding_on_root())
        findings += unknown_tools(self._contract, (*tools, *first.tools))
        return Rehearsal(findings, first.chosen.model if first.chosen else None)

    async def _dry_run(
        self,
        task: Task,
        tools: tuple[Tool, ...],
        route: AgentRequests | None,
        *,
        is_made_up: bool = False,
    ) -> DryRun:
        seconds = min(self._contract.budget.trial_timeout_s or PATIENCE_S, PATIENCE_S)
        async with self._launcher.scratch_world(task) as world:
            dry_run = DryRun(task, tools, world, route, is_made_up=is_made_up)
            await dry_run.start(self.solve, seconds)
        return dry_run

    async def solve(self, episode: Episode) -> str:
        endpoint, options = self._contract.endpoints["model"], self._contract.scaffold.options
        gateway = Gateway(episode, endpoint, options, is_offline=self._launcher.is_offline)
        conversation = Conversation(episode, gateway, self._options, self._contract)
        try:
            with suppress(Ended):
                await self._launcher.play(conversation)
        except Failure as failure:
            if failure.code == "scaffold.agent-failed" and gateway.standing_error:
                raise gateway.standing_error from None
            raise
        finally:
            gateway.own_calls.close()
        if gateway.standing_error:
            raise gateway.standing_error
        return conversation.answer


def build(settings: ScaffoldSettings, contract: Contract) -> OutsideAgent:
    options = settings.options_as(Options)
    shown = next((task for task in contract.tasks if task.images), None)
    if shown and not options.uses("messages"):
        raise InputError(
            f"task {shown.id} has images, which the agent's command gives it no way to see",
            "put {{messages}} in the command, or list the images in the task's files",
        )
    if contract.environment.kind != "workspace":
        refuse_code_from_prompt(options.command)
        return OutsideAgent(options, OnHost(options, contract), contract)
    from evalpact_runner.scaffolds.command.in_workspace import InWorkspace

    return OutsideAgent(options, InWorkspace(options, contract), contract)
