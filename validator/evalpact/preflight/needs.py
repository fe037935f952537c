"""What a contract needs from each route. Of its tasks, only ids, sizes and counts get this far."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from attrs import evolve, field, frozen

from evalpact.contract.compact import Numbering, where
from evalpact.contract.observed import observed
from evalpact.contract.types import Contract, Endpoint, Requires, Task
from evalpact.preflight.stand_in import size_of
from evalpact.resources import Json
from evalpact.rig import Prompt, Tool

CHARACTERS_PER_TOKEN = 4.5
"""High for English, so that an estimate errs towards admitting a task."""

_VERDICT: Json = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "met": {"type": "boolean"}},
    "required": ["reason", "met"],
    "additionalProperties": False,
}
_NOTHING = Requires()


@frozen
class Requirement:
    """How much of one thing is needed, and by whom."""

    everyone: int = 0
    more: Mapping[int, Collection[str]] = field(factory=dict)
    """Ids of the tasks that need more than `everyone`, by amount."""
    declared: bool = False
    """The largest amount was written in a `requires` table, not derived."""

    @property
    def levels(self) -> list[int]:
        return sorted({self.everyone, *self.more} - {0})

    @property
    def most(self) -> int:
        return max(self.more, default=self.everyone)

    def tasks_over(self, limit: float) -> tuple[str, ...] | None:
        """The tasks that need more than `limit`. None means all of them."""
        if self.everyone > limit:
            return None
        return tuple(sorted(t for amount, ids in self.more.items() if amount > limit for t in ids))


@frozen(kw_only=True)
class Needs:
    """All that a probe can know of a contract."""

    endpoint: Endpoint
    system: int = 0
    """The length of the first system message, in characters."""
    later_system: bool = False
    turns: bool = False
    """Earlier user and assistant messages must arrive."""
    unbounded: bool = False
    """It is sent the agent's work, whose size no probe can know."""
    tools: tuple[Tool, ...] = ()
    only_records: bool = False
    """No tool runs and no task holds a result, so none is ever sent."""
    example_calls: bool = False
    """The history holds calls that the model did not make."""
    schema: Json | None = None
    context: Requirement = Requirement()
    output: Requirement = Requirement()
    images: Requirement = Requirement()
    parallel_calls: Requirement = Requirement()
    repeats: bool = False
    """The same request is sent more than once, and must be answered afresh."""
    metered: bool = False
    states_cap: bool = True
    """False if an outside agent sets its own cap on a reply, or none."""
    fingerprinted: bool = False
    """It is the route under test, which a comparison must be able to recognise."""
    questions: Mapping[str, Sequence[int]] = field(factory=dict)
    """For a plan: the characters of each request that checks make of a judge, by capability."""
    survey: bool = False
    """Also probe what no scaffold relies on, for a capability card."""

    @property
    def tool_results(self) -> bool:
        return bool(self.tools) and not self.only_records

    @property
    def is_embedded(self) -> bool:
        return self.endpoint.route.api == "embedded"


def needs_of(
    contract: Contract, blank: Prompt, fullest: Prompt, tasks: Sequence[Task], *, acts: bool
) -> dict[str, Needs]:
    """By role. `blank` opens a task with no text, and `fullest` the stand-in for all of `tasks`.

    `acts` says that there are tools which run.
    """
    budget = contract.budget
    metered = bool(budget.run_tokens or budget.run_cost)
    found = {
        role: evolve(
            needs_for(endpoint, Prompt(())),
            system=1,
            turns=role == "user",
            unbounded=role == "judge",
            schema=_VERDICT if role == "judge" and _judge_gets_schema(contract) else None,
            metered=metered,
        )
        for role, endpoint in contract.endpoints.items()
    }
    if not observed(contract.resolved).model:  # The probes are for a model's route.
        del found["model"]
        return found
    own = needs_for(contract.endpoints["model"], fullest, tasks, blank)
    found["model"] = evolve(
        own,
        turns=own.turns or (acts and not blank.tools) or contract.environment.user is not None,
        only_records=not (acts or blank.tools or own.example_calls),
        repeats=budget.trials > 1,
        metered=metered or bool(budget.trial_tokens or budget.trial_cost),
    )
    return found


def needs_for(
    endpoint: Endpoint, blank: Prompt, tasks: Sequence[Task] = (), bare: Prompt | None = None
) -> Needs:
    """`bare` is what every request holds, where `blank` also has the shape of some tasks."""
    shared, cap = endpoint.route.requires, endpoint.model.max_output_tokens
    special = where(tasks, lambda task: task.requires or task.images or task.tools)
    asking = [(task.id, task.requires) for task in special if task.requires]
    output = _demand(
        min(shared.output_tokens or 0, cap),
        ((name, min(own.output_tokens or 0, cap)) for name, own in asking),
        len(tasks),
    )
    images = (
        (task.id, max(len(task.images), (task.requires or _NOTHING).images or 0))
        for task in special
        if task.images or task.requires
    )
    parallel = ((name, 2 if own.parallel_tool_calls else 0) for name, own in asking)
    roles = [message.role for message in blank.messages]
    return Needs(
        endpoint=endpoint,
        system=len(blank.messages[0].text) if roles[:1] == ["system"] else 0,
        later_system="system" in roles[1:],
        turns="assistant" in roles,
        tools=blank.tools,
        example_calls=any(message.calls for message in blank.messages),
        schema=blank.schema,
        context=_context(shared, bare or blank, tasks, special),
        output=evolve(output, declared=True) if output.most else Requirement(cap),
        images=_demand(shared.images or 0, images, len(tasks)),
        parallel_calls=_demand(2 if shared.parallel_tool_calls else 0, parallel, len(tasks)),
    )


def _context(
    shared: Requires, blank: Prompt, tasks: Sequence[Task], special: Sequence[Task]
) -> Requirement:
    """`special` holds every task that has tools or a `requires` table."""
    fixed, common = size_of((), blank.messages), size_of(blank.tools)

    def size(task: Task) -> int:
        if not (task.tools or task.history or task.progress):
            return fixed + len(task.prompt) + common
        own = size_of(task.tools, (*task.history, *task.progress))
        return fixed + len(task.prompt) + own + (0 if task.tools else common)

    declared = shared.context_tokens or 0
    amounts = (
        (
            task.id,
            max(
                int(size(task) / CHARACTERS_PER_TOKEN),
                (task.requires or _NOTHING).context_tokens or 0,
            ),
        )
        for task in tasks
    )
    least = fixed if any(task.tools for task in special) else fixed + common
    demand = _demand(max(declared, int(least / CHARACTERS_PER_TOKEN)), amounts, len(tasks))
    written = {declared, *(task.requires.context_tokens for task in special if task.requires)}
    return evolve(demand, declared=demand.most in written)


def _demand(everyone: int, amounts: Iterable[tuple[str, int]], tasks: int) -> Requirement:
    more: defaultdict[int, Numbering] = defaultdict(Numbering)
    for name, amount in amounts:
        if amount > everyone:
            more[amount].add(name)
    if more and sum(map(len, more.values())) == tasks:
        everyone = min(more)
        del more[everyone]
    return Requirement(everyone, dict(more))


def _judge_gets_schema(contract: Contract) -> bool:
    """Whether a check asks for one. A check of the user's own is taken to, if none says."""
    checks = contract.grader.checks
    said = [check.options["send_schema"] for check in checks if "send_schema" in check.options]
    return any(said) if said else any(c.kind == "python" or ":" in c.kind for c in checks)
