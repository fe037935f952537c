"""Starting an outside agent as far as its first request, which is read and never sent."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Literal, NoReturn, cast

from evalpact.contract.types import Task
from evalpact.rig import Episode, Failure, Finding, Prompt, Tool, ToolCall, ToolResult

PATIENCE_S = 300.0
_MEND = (
    "mend scaffold.command and scaffold.env: the agent must work offline, speak Chat Completions "
    "to $OPENAI_BASE_URL, and find its programs in environment.sandbox.programs"
)


class _FirstRequest(Exception):
    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt


class DryRun:
    """An episode with no model and no grader."""

    def __init__(self, task: Task, tools: tuple[Tool, ...]) -> None:
        self.task = task
        self.tools = tools
        self._refused = ""

    async def ask(self, prompt: Prompt) -> NoReturn:
        raise _FirstRequest(prompt)

    async def call(self, call: ToolCall, inside: str | None = None) -> ToolResult:
        return ToolResult("")

    def note(self, kind: str, **details: Any) -> None:
        if kind == "refused-request":
            self._refused = f"a request was refused ({details['message']}); "

    async def finding(
        self, play: Callable[[Episode], Awaitable[str]], needs: Collection[str], seconds: float
    ) -> Finding:
        try:
            async with asyncio.timeout(seconds):
                await play(cast(Episode, self))
        except _FirstRequest as heard:
            return _on_request(heard.prompt, needs)
        except TimeoutError:
            return _finding("inconclusive", f"the agent sent no request in {seconds:g} s")
        except Failure as failure:
            evidence = f"the agent did not reach the model: {self._refused}{failure.detail}"
            # The task's own setup was not run, and the agent may need what it makes.
            return _finding("inconclusive" if self.task.setup else "unsupported", evidence, _MEND)
        return _finding("inconclusive", f"{self._refused}the agent ended without the model", _MEND)


def _on_request(prompt: Prompt, needs: Collection[str]) -> Finding:
    has_system = any(message.role == "system" for message in prompt.messages)
    used = [name for name, on in (("system-prompt", has_system), ("tools", prompt.tools)) if on]
    if unchecked := " and ".join(name for name in used if name not in needs):
        evidence = f"the agent uses {unchecked}, for which the route was not checked"
        return _finding("unsupported", evidence, f"add {unchecked} to scaffold.needs")
    uses = " and ".join(used) or "plain messages"
    return _finding("supported", f"the agent starts, and its first request uses {uses}")


def _finding(
    verdict: Literal["supported", "unsupported", "inconclusive"],
    evidence: str,
    fix: str | None = None,
) -> Finding:
    return Finding("scaffold", "agent", verdict, evidence, fix)
