"""A resolved contract as frozen values. `spec/schemas/` says what each key means."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import cattrs
from attrs import evolve, field, frozen

from evalpact.contract.compact import Numbering
from evalpact.contract.messages import Message, Tool
from evalpact.diagnostics import Diagnostic
from evalpact.resources import Json

T = TypeVar("T")


@frozen
class Requires:
    """What a contract or a task needs from a route, beyond what can be derived."""

    context_tokens: int | None = None
    output_tokens: int | None = None
    images: int | None = None
    parallel_tool_calls: bool | None = None


@frozen
class UserBrief:
    """What the simulated user knows or says. The agent never sees it."""

    context: str | None = None
    script: tuple[str, ...] = ()


@frozen
class Task:
    """What the system under test may see. Paths are relative to `Contract.root`."""

    id: str
    prompt: str
    tags: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    setup: Any = None
    requires: Requires | None = None
    open_questions: tuple[str, ...] = ()
    user: UserBrief | None = None
    choices: Mapping[str, str] | None = field(default=None, hash=False)
    """For multiple choice, each option's text by its label. The prompt already lists them."""
    history: tuple[Message, ...] = ()
    """The conversation before the prompt."""
    progress: tuple[Message, ...] = ()
    """The calls and results since the prompt, if the task starts in the middle of a turn."""
    tools: tuple[Tool, ...] = field(default=(), hash=False)
    """If there are any, they are offered in place of the environment's."""
    unsupported: str | None = None
    """Why this set-up cannot run the task."""
    timeout_s: float | None = None
    cluster: str | None = None
    """Shared by related tasks, which statistics count as one."""

    @property
    def messages(self) -> tuple[Message, ...]:
        """The conversation that the agent must continue, without the task's images."""
        return (*self.history, Message("user", self.prompt), *self.progress)


@frozen
class GoldCall:
    tool: str
    arguments: Json = field(factory=dict)
    accepted: Json | None = None
    """The arguments as written, if they hold choices. `arguments` then has the first of each."""
    fails: bool = False
    """The tool answers it with an error, and the reference goes on."""
    any_arguments: bool = False
    """The gold names the tool alone, so every call to it is this one."""


@frozen
class Gold:
    """What only the grader may see."""

    answer: Any = None
    calls: tuple[GoldCall, ...] = ()
    sql: str | None = None
    solution: str | None = None
    rubric: tuple[str, ...] = ()
    no_change: bool = False
    gap: Json | None = None
    data: Json | None = None
    solution_files: str | None = None
    tests: Json | None = None
    assertions: tuple[Json, ...] = ()


@frozen
class Spec:
    goal: str
    given: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    open_questions: tuple[str, ...] = ()
    source: str | None = None


@frozen
class Model:
    id: str = ""
    """Empty if an outside agent's own models are used."""
    max_output_tokens: int = 0
    """0 if the contract states none."""
    revision: str | None = None
    temperature: float | None = None
    temperature_optional: bool = False
    top_p: float | None = None
    seed: int | None = None
    reasoning_effort: str | None = None
    extra: Json = field(factory=dict)


UNOBSERVED_MODEL = Model("not observed", max_output_tokens=0)
"""Stands for the model behind a service. It is never sent."""


@frozen
class Price:
    """Per million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None


@frozen(kw_only=True)
class Settings:
    """A table that names a kind of part. `options` holds the keys that belong to that kind."""

    options: Json = field(factory=dict)

    def options_as(self, shape: type[T]) -> T:
        return cattrs.structure(self.options, shape)


@frozen(kw_only=True)
class RouteSettings(Settings):
    api: str
    stream: bool = False
    precision: str | None = None
    model_aliases: tuple[str, ...] = ()
    requires: Requires = Requires()
    on_unsupported: Literal["refuse", "exclude"] = "refuse"
    on_inconclusive: Literal["proceed", "refuse"] = "proceed"
    price: Price | None = None
    prices: Mapping[str, Price] = field(factory=dict, hash=False)
    """For an outside agent's other models, by the name that is sent."""


@frozen
class Endpoint:
    """A model and the route that reaches it."""

    model: Model
    route: RouteSettings

    def price_of(self, name: str) -> Price | None:
        """The price of the model that is sent under this name. `route.price` is `model.id`'s."""
        own = self.route.price if name == self.model.id else None
        return self.route.prices.get(name, own)


@frozen(kw_only=True)
class ScaffoldSettings(Settings):
    kind: str
    tools: tuple[str, ...] | None = None


@frozen(kw_only=True)
class UserSettings:
    kind: Literal["model", "scripted"]
    max_turns: int
    system: str | None = None
    stop_phrase: str | None = None
    stop_tokens: tuple[str, ...] = ()
    opens: bool = False
    model: Model | None = None
    route: RouteSettings | None = None

    @property
    def endpoint(self) -> Endpoint | None:
        return Endpoint(self.model, self.route) if self.model and self.route else None


@frozen
class HostRequires:
    os: str | None = None
    cpus: int | None = None
    memory_gib: float | None = None
    gpus: int | None = None
    programs: tuple[str, ...] = ()


@frozen(kw_only=True)
class ToolErrorRule:
    pattern: str
    recoverable: bool


@frozen(kw_only=True)
class ToolFault:
    rate: float
    seed: int
    message: str
    tools: tuple[str, ...] | None = None


@frozen(kw_only=True)
class ExtraToolSettings(Settings):
    kind: str


@frozen(kw_only=True)
class EnvironmentSettings(Settings):
    kind: str
    clock: str | None = None
    requires: HostRequires = HostRequires()
    user: UserSettings | None = None
    tool_errors: tuple[ToolErrorRule, ...] = ()
    faults: tuple[ToolFault, ...] = ()
    extra_tools: tuple[ExtraToolSettings, ...] = ()


@frozen
class Budget:
    trials: int
    retries: int
    max_steps: int
    request_timeout_s: float
    submissions: int
    feedback: Literal["none", "verdict", "detail"]
    counted: Literal["best", "last"]
    trial_timeout_s: float | None = None
    trial_tokens: int | None = None
    trial_cost: float | None = None
    run_timeout_s: float | None = None
    run_tokens: int | None = None
    run_cost: float | None = None


@frozen(kw_only=True)
class CheckSettings(Settings):
    kind: str
    name: str
    """Unique in the contract. Unless given, it is the kind, numbered from its second use."""
    tags: tuple[str, ...] = ()
    timeout_s: float | None = None
    skip_without: Literal["answer", "calls", "rubric"] | None = None

    def applies_to(self, task: Task) -> bool:
        return not self.tags or any(tag in self.tags for tag in task.tags)

    def grades(self, task: Task, gold: Gold) -> bool:
        """Whether it applies to the task, and has something to check there."""
        if self.skip_without and getattr(gold, self.skip_without) in (None, [], ()):
            return False
        return not self.tags or self.applies_to(task)


@frozen(kw_only=True)
class Gate:
    metric: str
    k: int | None = None
    tag: str | None = None
    min: float | None = None
    max: float | None = None


@frozen(kw_only=True)
class GraderSettings:
    checks: tuple[CheckSettings, ...]
    min_coverage: float
    judge: Endpoint | None = None
    not_checked: tuple[str, ...] = ()
    gates: tuple[Gate, ...] = ()


@frozen(kw_only=True, eq=False)
class Contract:
    name: str
    spec: Spec
    model: Model
    route: RouteSettings
    scaffold: ScaffoldSettings
    environment: EnvironmentSettings
    budget: Budget
    grader: GraderSettings
    tasks: Sequence[Task] = field(repr=False)
    """If there are very many, each is read from a temporary file when it is asked for."""
    gold: Mapping[str, Gold] = field(repr=False)
    """By task id. Every task has an entry."""
    digest: str
    digests: Mapping[str, str]
    """By component."""
    digests_by_path: Mapping[str, str] = field(factory=dict, repr=False)
    """The same for a bundle that has only the paths of what is installed, and of bare files."""
    resolved: Json = field(repr=False)
    """The contract as JSON, with bases merged, defaults written and paths relative to `root`."""
    source: Path
    """The file that was loaded. For a dict, a name in the folder where it was loaded."""
    root: Path
    inputs: Mapping[str, str] = field(repr=False)
    """Each file under `root` that the contract or a task names, with the SHA-256 of its bytes."""
    left_out: Mapping[str, str] = field(factory=dict, repr=False)
    """Each file or folder that lies in a named folder and is not taken, with the reason."""
    task_digests: Sequence[bytes] = field(default=(), repr=False)
    """The SHA-256 of what is visible of each task, in the order of `tasks`."""
    gold_digests: Sequence[bytes] = field(default=(), repr=False)
    """The same of each task's id and gold."""
    task_keys: Json = field(factory=dict, repr=False)
    """What the digests of the spec and the grader cover, beside the tasks."""
    warnings: tuple[Diagnostic, ...] = field(default=(), repr=False)
    origin: object = field(default=None, repr=False)
    """What it was loaded from, for `with_overrides`."""

    def changed_since(self, digests: Mapping[str, str]) -> list[str]:
        """The components that are not those of a bundle with these digests."""
        return [
            name
            for name, own in self.digests.items()
            if digests[name] not in (own, self.digests_by_path.get(name))
        ]

    def with_clock(self, moment: str | None) -> "Contract":
        """The same contract, whose environment sees `moment` as now unless it names a clock."""
        if self.environment.clock or self.environment.kind not in ("sqlite", "python", "mcp"):
            return self
        return evolve(self, environment=evolve(self.environment, clock=moment))

    def task(self, name: str) -> Task:
        """By its id."""
        return self.tasks[self._places[name]]

    @cached_property
    def _places(self) -> Mapping[str, int]:
        return Numbering(task.id for task in self.tasks)

    @property
    def endpoints(self) -> dict[str, Endpoint]:
        """Each model that the contract calls, by role: `model`, `judge` and `user`."""
        user = self.environment.user
        found = {
            "model": Endpoint(self.model, self.route),
            "judge": self.grader.judge,
            "user": user.endpoint if user else None,
        }
        return {role: endpoint for role, endpoint in found.items() if endpoint}
