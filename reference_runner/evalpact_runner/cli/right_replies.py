"""Trying a new contract's checks on right replies, before `init` writes it."""

import asyncio

from evalpact import Contract
from evalpact.contract.types import CheckSettings, Task
from evalpact.diagnostics import quoted
from evalpact.errors import InputError
from evalpact.rig import Case, Check, Failure, Work
from evalpact.rig.reference import answer_text
from evalpact_runner.environments.none import NoEnvironment
from evalpact_runner.graders import choice, exact, number

_CHECKS = {"exact": exact.build, "number": number.build, "choice": choice.build}
_TRIED = 300


def try_right_replies(contract: Contract) -> list[str]:
    """Grade the gold as a reply, on tasks from all over the file. Give notes, or stop."""
    places = range(0, len(contract.tasks), max(1, len(contract.tasks) // _TRIED))
    failures = asyncio.run(_failures(contract, [contract.tasks[place] for place in places]))
    if not failures:
        return []
    message = f"a right reply fails {len(failures)} of {len(places)} tasks tried: {failures[0]}"
    # A few such tasks are slips in the file, which a run sets aside by name.
    if 10 * len(failures) > len(places):
        raise InputError(message, "correct the answers, or name another column with --answer")
    return [message]


async def _failures(contract: Contract, tasks: list[Task]) -> list[str]:
    checks: list[tuple[CheckSettings, Check]] = [
        (each, _CHECKS[each.kind](each, contract))
        for each in contract.grader.checks
        if each.kind in _CHECKS
    ]
    found = []
    for task in tasks:
        gold = contract.gold[task.id]
        if gold.answer in (None, []) or task.open_questions or task.unsupported:
            continue
        right = answer_text(gold.answer[0] if isinstance(gold.answer, list) else gold.answer)
        cases = [Case(task, gold, Work(t), NoEnvironment()) for t in (right, f"Answer: {right}")]
        for settings, check in checks:
            if settings.grades(task, gold) and (why := await _failure(check, cases)):
                found.append(f"in task {quoted(task.id)}, {why}")
                break
    return found


async def _failure(check: Check, cases: list[Case]) -> str | None:
    """Why the check fails the last case, if it passes none."""
    why = None
    for case in cases:
        try:
            verdict = await check.grade(case)
        except Failure as failure:
            return failure.detail
        if verdict is None or verdict.passed:
            return None
        why = verdict.detail
    return why
