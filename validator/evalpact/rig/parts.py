"""The Protocols that a kind of part implements.

A kind is a function `build(settings, contract)` that returns its part. A part that holds a
resource is also an async context manager, which is entered once for the whole run.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, runtime_checkable

from attrs import frozen

from evalpact.contract.types import Gold, Task
from evalpact.resources import Json
from evalpact.rig.findings import Finding
from evalpact.rig.messages import Prompt, Reply, Request, Tool, ToolCall
from evalpact.rig.work import Call, Observation, ToolResult, Verdict, Work

Ask = Callable[[Prompt], Awaitable[Reply]]


class Route(Protocol):
    async def send(self, request: Request) -> Reply:
        """Make exactly one attempt, within the request time limit, or raise Failure."""


@frozen
class RouteFacts:
    context_tokens: int | None = None
    output_tokens: int | None = None
    precision: str | None = None
    models: tuple[str, ...] = ()


@runtime_checkable
class Revealing(Protocol):
    """A route whose server describes itself."""

    async def facts(self) -> RouteFacts: ...


class World(Protocol):
    """One fresh copy of an environment."""

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        """Run a known tool with arguments that meet its schema. Raise Failure to end the trial."""

    async def apply(self, gold: Gold) -> bool:
        """Carry out `gold.sql` or `gold.solution`. Return whether there was one for this kind."""

    async def observe(self) -> Observation: ...


class Environment(Protocol):
    async def tools(self) -> tuple[Tool, ...]:
        """The tools that an agent may call. It is asked once, and is the same for every task."""

    def open(self, task: Task) -> AbstractAsyncContextManager[World]: ...


class Episode(Protocol):
    """What a scaffold can do in one trial. Budgets, retries and the trace all apply here."""

    @property
    def task(self) -> Task: ...

    @property
    def tools(self) -> tuple[Tool, ...]: ...

    @property
    def world(self) -> World: ...

    async def ask(self, prompt: Prompt) -> Reply:
        """Take one step. Raises Failure when the route or a budget ends the trial."""

    async def call(self, call: ToolCall, inside: str | None = None) -> ToolResult:
        """Run a tool. An unknown name or bad arguments come back as an error result."""

    def record(self, call: Call) -> None:
        """Count a call that the scaffold ran by itself."""

    async def tell_user(self, text: str) -> str | None:
        """Say `text` to the user. None means that there is no user, or no more to say."""

    def note(self, kind: str, **details: Any) -> None:
        """Add JSON to the trace."""


class Scaffold(Protocol):
    def opening(self, task: Task, tools: tuple[Tool, ...]) -> Prompt:
        """The first prompt of a trial. The preflight derives its requirements from this."""

    async def solve(self, episode: Episode) -> str:
        """Do the task, and return the final answer."""


class ExtraTool(Protocol):
    """A tool that the runner offers beside the environment's own."""

    def describe(self, others: tuple[Tool, ...]) -> Tool: ...

    async def call(self, arguments: Json, episode: Episode) -> ToolResult: ...


@frozen
class Case:
    task: Task
    gold: Gold
    work: Work
    environment: Environment
    ask_judge: Ask | None = None


class Check(Protocol):
    async def grade(self, case: Case) -> Verdict | None:
        """Return None if the check has nothing to say here. Raise Failure if it cannot tell."""


@runtime_checkable
class UsesJudge(Check, Protocol):
    """A check that asks the judge, which the preflight tries on an idle agent's work."""

    def criteria(self, gold: Gold) -> Sequence[str]:
        """What the judge is asked about that work, one request each."""

    @property
    def control_criteria(self) -> Sequence[str]:
        """What `control` asks. Empty if the check's settings leave the judge out."""

    async def control(self, ask_judge: Ask) -> bool:
        """Whether the judge finds that doing nothing meets criteria which it cannot meet."""


@runtime_checkable
class TestsJudge(Protocol):
    """A check whose own preflight tries the judge on cases with a known verdict."""

    def known_cases(self) -> Sequence[str]:
        """The text of each case. Each takes one request."""


@runtime_checkable
class SelfChecking(Protocol):
    """A part with conditions of its own for the preflight, such as a sandbox that must work."""

    async def preflight(self, ask_judge: Ask | None) -> Sequence[Finding]: ...
