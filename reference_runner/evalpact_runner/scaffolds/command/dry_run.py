"""Starting an outside agent as far as its first request, which is tried with made-up words."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any, Literal, NoReturn, cast

from attrs import evolve

from evalpact.contract.types import Contract, Task
from evalpact.diagnostics import suggestion
from evalpact.phrases import listed
from evalpact.preflight.rehearsal import CAPABILITY, AgentRequests
from evalpact.preflight.reworded import reworded
from evalpact.preflight.sending import Rejected, RouteDown, Unanswered
from evalpact.preflight.synthetic import GREETING, first_message
from evalpact.rig import Call, Episode, Failure, Finding, Prompt, Reply, Tool, ToolCall

Verdict = Literal["supported", "unsupported", "inconclusive"]

_MOST_REJECTIONS = 5
_MEND_REQUEST = "change what the agent sends, or use a route and a model that take it"
PATIENCE_S = 300.0
_MEND = (
    "mend scaffold.command and scaffold.env. The agent must take the model's address from "
    "$OPENAI_BASE_URL or $ANTHROPIC_BASE_URL, and in a workspace it must work offline"
)


class Started(Exception):
    pass


def made_up(task: Task) -> Task:
    """A task with the same files, whose words no cache has seen."""
    prompt = first_message(GREETING).text
    return evolve(task, prompt=prompt, history=(), progress=(), images=(), user=None)


class DryRun:
    """An episode that ends at the model's first reply, with no tools behind their names."""

    def __init__(
        self,
        task: Task,
        tools: tuple[Tool, ...],
        world: object,
        route: AgentRequests | None,
        *,
        is_made_up: bool,
    ) -> None:
        self.task, self.tools, self.world = task, tools, world
        self.first: Prompt | None = None
        self.began_aside = False
        """It was stopped at a call that is no turn, such as for embeddings."""
        self.answered_alone = False
        self._route, self._is_made_up = route, is_made_up
        self._notes: dict[str, Any] = {}
        self._calls_first = False
        self._rejections = 0
        self._start = _finding("inconclusive", "the agent was not started")
        self._tried: Finding | None = None

    async def ask(self, prompt: Prompt) -> Reply:
        forwarded = prompt.forwarded
        if forwarded and forwarded.is_side:
            return await self._aside(prompt, forwarded.path)
        self.first = prompt
        if self._route:
            await self._send(self._route, reworded(prompt, self.task.prompt), "first request")
        raise Started(_uses(prompt))

    async def tried(self, prompt: Prompt) -> list[Finding]:
        """Try a first request that was heard elsewhere, and say how the route took it."""
        with suppress(Started, Failure):
            await self.ask(prompt)
        return [self._tried] if self._tried else []

    async def _aside(self, prompt: Prompt, path: str) -> Reply:
        """Send such a call with its own words, since the agent may keep the reply."""
        if path.startswith("models"):
            with suppress(Rejected, Unanswered, RouteDown):
                if self._route:
                    return await self._route.send(prompt)
            # The gateway then lists the contract's model, as it does in a trial.
            raise Failure("route.rejected", "the route lists no models", status=404)
        if self._route and self._is_made_up:
            return await self._send(self._route, prompt, f"request to {path}")
        self.began_aside = bool(self._route)
        raise Started(f"it begins with a request to {path}")

    async def _send(self, route: AgentRequests, prompt: Prompt, what: str) -> Reply:
        """A client error goes back to the agent, which may have another way to ask."""
        try:
            reply = await route.send(prompt)
        except (Unanswered, RouteDown) as error:
            self._tried = _tried("inconclusive", f"the agent's {what} got no reply: {error}")
            raise Started(_uses(prompt)) from None
        except Rejected as rejected:
            self._rejections += 1
            self._tried = _rejected(rejected.failure, what)
            if 400 <= (rejected.failure.status or 0) < 500 and self._rejections < _MOST_REJECTIONS:
                raise rejected.failure from None
            raise Started(_uses(prompt)) from None
        before = ", after it rejected an earlier one" if self._rejections else ""
        self._tried = _tried("supported", f"the route answers the agent's {what}{before}")
        return reply

    async def call(self, call: ToolCall, inside: str | None = None) -> NoReturn:
        self._calls_first = True
        raise Started(f"it begins with a call to {call.name}")

    def record(self, call: Call) -> None:
        return None

    async def tell_user(self, text: str) -> None:
        return None

    def note(self, kind: str, **details: Any) -> None:
        self._notes[kind] = details

    def after(self, earlier: "DryRun", *, may_skip: bool) -> "DryRun":
        """What this run on a made-up task adds to an `earlier` one on a real task."""
        if self.first is None and self._tried is None and earlier.answered_alone:
            return earlier
        if earlier.answered_alone and not may_skip:
            evidence = (
                f"the agent answered task {earlier.task.id} with no request, and asks the model "
                "about a new one, so a cache may hold its answers. Such trials are unscored"
            )
            fix = "turn its cache off. If it rightly answers alone, set scaffold.may_skip_model"
            self._start = _finding("inconclusive", evidence, fix)
        elif self._start.verdict == "unsupported" and self.first is None:
            evidence = f"on a made-up task, {self._start.evidence}"
            self._start = evolve(self._start, verdict="inconclusive", evidence=evidence)
        return self

    def findings(self) -> list[Finding]:
        found = [self._start, *filter(None, [self._tried])]
        lost = self._notes.get("overridden", {}).get("asked", {})
        # To replace the model alone is what `model.id` is for, and the summary counts that.
        if self.first and lost.keys() - {"model"}:
            asked = ", ".join(f"{key} = {json.dumps(value)}" for key, value in lost.items())
            evidence = f"the agent asks for {asked}, and gets the contract's model and settings"
            fix = "to run it as it asks, set scaffold.own_settings, and leave those out of [model]"
            found.append(
                Finding("scaffold", "agent-settings", "unsupported", evidence, fix, required=False)
            )
        return found

    def finding_on_root(self) -> Finding:
        """An agent with only a shell of its own would do a root's task to the user's machine."""
        if self._calls_first or "run_command" in repr(self.first):
            evidence = "the agent runs on this machine, and reaches the root through run_command"
            return Finding("scaffold", "agent-root", "supported", evidence)
        evidence = (
            "the agent runs on this machine, and does not offer the model the root's run_command"
        )
        fix = "give it the tools at $EVALPACT_MCP_URL in place of its own, or use a workspace"
        return Finding("scaffold", "agent-root", "unsupported", evidence, fix)

    async def start(self, play: Callable[[Episode], Awaitable[str]], seconds: float) -> None:
        try:
            self._start = await self._played(play, seconds)
        except Failure as failure:  # It stands whatever the agent sent, and says what to do.
            self._start = _finding("unsupported", failure.detail)
            return
        refused = self._notes.get("refused-request")
        if refused and self._tried and self._tried.verdict == "supported":
            evidence = (
                f"every trial would be unscored, as a request is refused: {refused['message']}"
            )
            self._start = _finding("unsupported", evidence, _MEND_REQUEST)
        elif self.first:  # Whatever followed was the route's doing, and has its own finding.
            self._start = _finding("supported", f"the agent starts, and {_uses(self.first)}")

    async def _played(self, play: Callable[[Episode], Awaitable[str]], seconds: float) -> Finding:
        try:
            async with asyncio.timeout(seconds):
                await play(cast(Episode, self))
        except Started as started:
            return _finding("supported", f"the agent starts, and {started}")
        except TimeoutError:
            fix = "if it waits for lines of input, set scaffold.input_prompt to what it prints"
            return _finding("inconclusive", f"the agent sent no request in {seconds:g} s", fix)
        except Failure as failure:
            if failure.code == "scaffold.files-changed":
                raise
            evidence = f"the agent did not reach the model: {failure.detail}"
            # A task's own setup was not run in the workspace, and the agent may need what it makes.
            doubt = self.task.setup and self.world
            return _finding("inconclusive" if doubt else "unsupported", evidence, _MEND)
        if refused := self._notes.get("refused-request"):
            evidence = f"the agent ended after its request was refused: {refused['message']}"
            return _finding("unsupported", evidence, _MEND)
        self.answered_alone = self.first is None and self._tried is None
        evidence = "the agent ended with no request to the gateway, so its model may be another"
        return _finding("inconclusive", evidence, _MEND)


def unknown_tools(contract: Contract, tools: tuple[Tool, ...]) -> Iterator[Finding]:
    """A misspelt name under `forbidden` would make a check that cannot fail."""
    known = {tool.name for tool in tools} | {t.name for task in contract.tasks for t in task.tools}
    named = {call.tool for gold in contract.gold.values() for call in gold.calls} | {
        rule if isinstance(rule, str) else rule["tool"]
        for check in contract.grader.checks
        if check.kind == "tool-calls"
        for key in ("required", "forbidden", "order")
        for rule in check.options.get(key, ())
    }
    for name in sorted(named - known):
        evidence = f"the contract names the tool {name!r}, which the agent's first request lacks"
        yield Finding("grader", "agent-tools", "inconclusive", evidence, suggestion(name, known))


def _uses(prompt: Prompt) -> str:
    if prompt.forwarded and prompt.forwarded.is_side:
        return f"it begins with a request to {prompt.forwarded.path}"
    has_system = any(message.role == "system" for message in prompt.messages)
    parts = {"a system prompt": has_system, "tools": prompt.tools, "a schema": prompt.schema}
    used = [name for name, is_used in parts.items() if is_used]
    return f"its first request uses {listed(used or ['plain messages'])}"


def _rejected(failure: Failure, what: str) -> Finding:
    if failure.code in ("route.unreachable", "route.timeout", "route.content-filter"):
        return _tried("inconclusive", f"the agent's {what} got no reply: {failure.detail}")
    if failure.cause.component != "route":  # The route took it, and the model wrote badly.
        return _tried("supported", f"the route takes the agent's {what}")
    evidence = f"the route rejects the agent's {what}: {failure.detail}"
    return _tried("unsupported", evidence, _MEND_REQUEST)


def _tried(verdict: Verdict, evidence: str, fix: str | None = None) -> Finding:
    return Finding("route", CAPABILITY, verdict, evidence, fix, role="model")


def _finding(verdict: Verdict, evidence: str, fix: str | None = None) -> Finding:
    return Finding("scaffold", "agent", verdict, evidence, fix)
