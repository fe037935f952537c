"""Trying a new contract's checks on right replies, before `init` writes it."""

import asyncio
from importlib.util import find_spec
from itertools import islice, product

from attrs import evolve

from evalpact import Contract
from evalpact.contract.types import CheckSettings, Gold, Task
from evalpact.diagnostics import quoted
from evalpact.errors import InputError
from evalpact.rig import Call, Case, Check, Failure, Work
from evalpact.rig.reference import answer_text
from evalpact_runner.environments.none import NoEnvironment
from evalpact_runner.graders import assertions, choice, exact, number, tool_calls

_CHECKS = {
    "exact": exact.build,
    "number": number.build,
    "choice": choice.build,
    "assertions": assertions.build,
    "tool-calls": tool_calls.build,
}
_TRIED = 300
_MOST_REPLIES = 50
"""That are made from one task's assertions."""
_LITERAL = ("equals", "starts-with", "contains", "icontains")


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
    checks = [(each, check) for each in contract.grader.checks if (check := _built(each, contract))]
    found = []
    for task in tasks:
        gold = contract.gold[task.id]
        if task.open_questions or task.unsupported:
            continue
        for settings, check in checks:
            cases = _right_cases(settings.kind, task, gold) if settings.grades(task, gold) else []
            if why := await _failure(check, cases):
                found.append(f"in task {quoted(task.id)}, {why}")
                break
    return found


def _built(settings: CheckSettings, contract: Contract) -> Check | None:
    """None for a check that needs a judge, or an extra that is not installed."""
    if settings.kind == "math" and find_spec("math_verify"):
        from evalpact_runner.graders import math

        return math.build(settings, contract)
    return _CHECKS[settings.kind](settings, contract) if settings.kind in _CHECKS else None


def _right_cases(kind: str, task: Task, gold: Gold) -> list[Case]:
    """Work made from the gold, of which a check of this kind should pass at least one."""
    # Where a task offers tools, no other can be called.
    offered = {tool.name for tool in task.tools}
    calls = tuple(
        Call(1, call.tool, call.arguments, "", "ok", wrote=False)
        for call in gold.calls
        if call.tool in offered or not offered
    )
    if kind == "tool-calls":
        replies = [""] if offered else []
    elif kind == "assertions":
        gold, replies = _meeting_assertions(gold)
    elif gold.answer in (None, []):
        replies = []
    else:
        right = answer_text(gold.answer[0] if isinstance(gold.answer, list) else gold.answer)
        replies = [rf"\boxed{{{right}}}"] if kind == "math" else [right, f"Answer: {right}"]
    return [Case(task, gold, Work(reply, calls), NoEnvironment()) for reply in replies]


def _meeting_assertions(gold: Gold) -> tuple[Gold, list[str]]:
    """The gold with those assertions that a reply can be made for, and such replies."""
    kept = [
        each
        for each in gold.assertions
        if each["type"] in _LITERAL or (each["type"] == "calls" and each.get("not"))
    ]
    wanted = [each for each in kept if not each.get("not")]
    wanted.sort(key=lambda each: _LITERAL.index(each["type"]))
    choices = [each.get("any_of") or ["\n".join(each["all_of"])] for each in wanted]
    replies = []
    for parts in islice(product(*choices), _MOST_REPLIES):
        replies += [*parts[:1], "\n".join([*parts, "\u2026"])]
    return evolve(gold, assertions=tuple(kept)), replies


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
