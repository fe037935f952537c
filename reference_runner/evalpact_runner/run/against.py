"""A run that is judged against a baseline: what is fixed before it starts, and its order."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import evolve

from evalpact.contract.compact import View
from evalpact.contract.digests import COMPONENTS
from evalpact.contract.types import Contract, Task
from evalpact.errors import InputError
from evalpact_runner.bundle.plan import chosen_tasks
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.run.contents import contents_of
from evalpact_runner.run.options import RunOptions
from evalpact_runner.run.systems import intact, system_in, with_contents
from evalpact_runner.stats.baseline import MOST_ROUTE_LOSS, aligned, baseline_of, route_loss
from evalpact_runner.stats.betting import Against, shuffled
from evalpact_runner.stats.edits import edits
from evalpact_runner.stats.matching import matched, same_grader
from evalpact_runner.stats.system import Conditions, System


def plan_against(
    path: Path, contract: Contract, options: RunOptions, margin: float | None, seed: int
) -> Against:
    """Refuse, before anything is paid for, a baseline that could give no verdict."""
    with intact(path) as bundle:
        system = with_contents(system_in(bundle), bundle, [contract.digests])
    if options.rerun_of or "rerun" in system.summary:
        raise InputError(
            "a rerun of failed tasks is no estimate of the score, so it gives no verdict",
            "use a whole run on both sides",
        )
    if system.summary["score"] is None:
        raise InputError(
            f"the baseline {path} is incomplete", f"evalpact resume {shlex.quote(str(path))}"
        )
    whole, known = baseline_of(system), system.conditions
    if (loss := route_loss(whole)) > MOST_ROUTE_LOSS:
        raise InputError(
            f"{path} lost {loss:.0%} of its trials to its route, so it is no baseline",
            "run the baseline again, on a route that works",
        )
    own = _conditions(contract, known.digests if known else contract.digests)
    matching = matched(known, own)
    if not same_grader(known, own, matching):
        raise _other_grader(path, system)
    baseline = aligned(whole, matching)
    tasks = chosen_tasks(contract, options.limit, options.tasks)
    if not (order := shuffled(baseline, {task.id: task.cluster for task in tasks}, seed)):
        raise InputError(
            f"the baseline {path} scored none of these tasks, such as {tasks[0].id!r}",
            "only tasks with the same question and gold are compared, so make a new baseline",
        )
    against = Against(baseline=baseline, margin=margin, order=order)
    if known is None:
        return against
    changed = set(contract.changed_since(known.digests))
    differing = [name for name in COMPONENTS if name in changed - matching.alike]
    return evolve(against, differing_components=differing, edits=edits(known, own))


def _conditions(contract: Contract, other: Mapping[str, str]) -> Conditions:
    return Conditions(
        digest=contract.digest,
        digests=contract.digests,
        grading_rules=GRADING_RULES,
        contents=contents_of(contract, [other]),
    )


def _other_grader(path: Path, system: System) -> InputError:
    known = system.conditions
    if known and known.grading_rules != GRADING_RULES:
        why = "was judged by older grading rules"
    elif known and known.contents:
        why = "had another grader"
    else:
        return InputError(
            f"the baseline {path} had another grader, other gold or a task that is now removed, "
            "and a public export does not say which",
            "use the bundle that it was exported from, or make a new baseline",
        )
    fix = f"bring it up to date with: evalpact regrade {shlex.quote(str(path))}"
    if known.contract is None:
        fix = "regrade the bundle that it was exported from, and export that"
    return InputError(f"the baseline {path} {why}", fix)


def after_regrade(parent: StoredBundle, contract: Contract) -> Against | None:
    """The parent's baseline, as it stands to the same trials under this contract's grader."""
    if parent.against is None:
        return None
    before = with_contents(system_in(parent), parent, [contract.digests]).conditions
    after = _conditions(contract, parent.digests)
    matching = matched(before, after)
    baseline = aligned(parent.against.baseline, matching)
    other = baseline.other_grader or not same_grader(before, after, matching)
    groups = ([task for task in group if task in baseline.scores] for group in parent.against.order)
    return evolve(
        parent.against,
        baseline=evolve(baseline, other_grader=other),
        order=list(filter(None, groups)),
    )


def in_order(tasks: Sequence[Task], against: Against | None) -> Sequence[Task]:
    """Tasks that the baseline lacks go last."""
    if against is None:
        return tasks
    places = {task: n for n, group in enumerate(against.order) for task in group}
    ranks = [places.get(task.id, len(places)) for task in tasks]
    return View(tasks.__getitem__, sorted(range(len(tasks)), key=ranks.__getitem__))
