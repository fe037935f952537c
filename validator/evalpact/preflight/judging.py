"""Giving the judge an idle agent's work, within a small number of requests."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from evalpact.contract.types import Task
from evalpact.rig import Ask, Case, Failure, Finding, Rig
from evalpact.rig.failure import fail_as
from evalpact.rig.parts import TestsJudge, UsesJudge
from evalpact.rig.reference import idle_work

REQUESTS = 20
"""Tasks are taken until their criteria number this many."""
ALIKE = 3
"""When doing nothing passes this many tasks, it passes all that have the same criteria."""
_FRAME_CHARACTERS = 500


def judged_checks(rig: Rig, task: Task | None = None) -> dict[str, UsesJudge]:
    return {
        settings.name: check
        for settings in rig.contract.grader.checks
        if (task is None or settings.applies_to(task))
        and isinstance(check := rig.checks[settings.name], UsesJudge)
        and check.control_criteria
    }


def known_cases(rig: Rig) -> list[str]:
    """The text of each case on which a check tests the judge."""
    testing = (check for check in rig.checks.values() if isinstance(check, TestsJudge))
    return [text for check in testing for text in check.known_cases()]


def planned_questions(rig: Rig, tasks: Sequence[Task]) -> dict[str, list[int]]:
    """The size in characters of each request that the checks make of the judge, by capability."""
    judged = judged_checks(rig)
    checks = [check for check in rig.contract.grader.checks if check.name in judged]
    criteria = _criteria(rig, tasks)
    texts = {
        "self-check": known_cases(rig),
        "doing-nothing": [
            task.prompt + each
            for task in _sample(tasks, criteria, ())
            for each in criteria[task.id]
        ],
        "judge-control": [text for c in checks[:1] for text in judged[c.name].control_criteria],
    }
    return {name: [len(text) + _FRAME_CHARACTERS for text in texts[name]] for name in texts}


class JudgeBaseline:
    def __init__(self, rig: Rig, ask: Ask) -> None:
        self._rig = rig
        self._ask = ask
        self._said_no = False

    async def passes(self, tasks: Sequence[Task], open_ids: Collection[str]) -> dict[str, bool]:
        """Whether doing nothing passes, for those tasks that no other check has ruled on."""
        criteria = _criteria(self._rig, tasks)
        found: dict[str, bool] = {}
        alike = defaultdict(list)
        for task in _sample(tasks, criteria, open_ids):
            try:
                found[task.id] = await self._passes(task)
            except Failure:
                break  # The tasks stay open, and the control tells of a judge that gives nothing.
            alike[criteria[task.id]].append(found[task.id])
        lax = {key for key, passed in alike.items() if len(passed) >= ALIKE and all(passed)}
        found |= {name: True for name, key in criteria.items() if key in lax}
        return {name: passed for name, passed in found.items() if name in open_ids}

    async def _passes(self, task: Task) -> bool:
        environment, gold = self._rig.environment, self._rig.contract.gold[task.id]
        case = Case(task, gold, await idle_work(environment, task), environment, self._ask)
        with fail_as("grader.crashed"):
            checks = judged_checks(self._rig, task).values()
            verdicts = [await check.grade(case) for check in checks if check.criteria(gold)]
        unmet = any(verdict and verdict.cause for verdict in verdicts)
        self._said_no |= unmet
        return not unmet

    async def control(self) -> list[Finding]:
        """Doing nothing may truly meet a task's criteria, so one is asked that it cannot meet."""
        if (check := next(iter(judged_checks(self._rig).values()), None)) is None:
            return []
        try:
            self._said_no |= not await check.control(self._ask)
        except Failure as failure:
            if not self._said_no:
                return [_finding("inconclusive", failure.detail)]
        if self._said_no:
            return [_finding("supported", "the judge can say no to an agent that did nothing")]
        evidence = "the judge always said yes, even where doing nothing cannot meet the criteria"
        return [_finding("unsupported", evidence)]


def _finding(verdict: Literal["supported", "inconclusive", "unsupported"], text: str) -> Finding:
    fix = None if verdict == "supported" else "use a stronger judge, or check grader.judge.route"
    return Finding("grader", "judge-control", verdict, text, fix)


def _criteria(rig: Rig, tasks: Sequence[Task]) -> dict[str, tuple[str, ...]]:
    checks, found = judged_checks(rig), {}
    settings = [each for each in rig.contract.grader.checks if each.name in checks]
    for task in tasks:
        if not (gold := rig.contract.gold[task.id]).no_change:
            applying = (checks[each.name] for each in settings if each.applies_to(task))
            found[task.id] = tuple(text for check in applying for text in check.criteria(gold))
    return {name: criteria for name, criteria in found.items() if criteria}


def _sample(
    tasks: Sequence[Task], criteria: Mapping[str, tuple[str, ...]], open_ids: Collection[str]
) -> list[Task]:
    """First the tasks that rest on the judge alone, and a few of each set of criteria in turn."""
    seen: Counter[object] = Counter()
    ranked: list[tuple[bool, int, int, Task]] = []
    for task in tasks:
        if task.id in criteria:
            key = (task.id not in open_ids, criteria[task.id])
            ranked.append((key[0], seen[key] // ALIKE, len(ranked), task))
            seen[key] += 1
    chosen, requests = [], 0
    for *_, task in sorted(ranked):
        if requests >= REQUESTS:
            break
        chosen.append(task)
        requests += len(criteria[task.id])
    return chosen
