"""Which trials a run is to hold. It is fixed first, so no trial can drop out unnoticed."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import islice

from evalpact.contract.compact import Numbering, where
from evalpact.contract.digests import digest as digest_of
from evalpact.contract.digests import task_digests
from evalpact.contract.observed import observed
from evalpact.contract.types import Contract, Task
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.bundle.layout import MOST_TRIALS
from evalpact_runner.stats.summary import Plan


def chosen_tasks(contract: Contract, limit: int | None, ids: Sequence[str]) -> Sequence[Task]:
    for name in ids:
        if name not in contract.gold:
            near = get_close_matches(name, list(islice(contract.gold, 10_000)), n=1)
            fix = f"did you mean {near[0]!r}?" if near else f"the first is {contract.tasks[0].id!r}"
            raise InputError(f"{contract.name} has no task {name!r}", fix)
    wanted = set(ids)
    tasks = where(contract.tasks, lambda task: task.id in wanted) if ids else contract.tasks
    return tasks[:limit]


def plan_for(contract: Contract, tasks: Sequence[Task], *, rerun: bool = False) -> Plan:
    budget, grader = contract.budget, contract.grader
    planned = len(tasks) * budget.trials
    if planned > MOST_TRIALS:
        raise InputError(
            f"{planned:,} trials are more than the {MOST_TRIALS:,} that a bundle may hold",
            "lower budget.trials, or split the tasks",
        )
    rules = grader.min_coverage, grader.gates, budget.counted
    unobserved = not observed(contract.resolved).model
    return Plan(planned, budget.trials, *rules, rerun=rerun, service=unobserved)


def harness_digests(contract: Contract, source: Json) -> dict[str, str]:
    """The contract's digests, with the tasks, grader and version that a harness reports."""
    own = source.get("components", {})
    said = {"spec": own.get("spec"), "grader": own.get("grader"), "scaffold": source.get("version")}
    more = {name: digest_of([contract.digests[name], value]) for name, value in said.items()}
    return dict(contract.digests) | more


def planned_lines(contract: Contract, tasks: Sequence[Task]) -> Iterator[Json]:
    """Each task with the digest of what is visible, by which two runs know it for the same."""
    wanted = None if len(tasks) == len(contract.tasks) else Numbering(task.id for task in tasks)
    for task, digest in task_digests(contract):
        if wanted is None or task in wanted:
            yield {"task": task, "digest": digest}
