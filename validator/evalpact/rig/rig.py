"""The parts of a contract, built once, for the preflight and then for the trials."""

from collections.abc import Collection, Mapping
from functools import cached_property

from attrs import evolve, frozen

from evalpact.answers.reasoning import without_reasoning
from evalpact.causes import causes
from evalpact.contract.types import CheckSettings, Contract, Task
from evalpact.rig.failure import Failure, fail_as
from evalpact.rig.messages import Tool
from evalpact.rig.parts import Case, Check, Environment, ExtraTool, Route, Scaffold
from evalpact.rig.submit import SUBMIT
from evalpact.rig.time_limits import BUILT_IN_S, CHECK_S, TimeLimit, is_third_party
from evalpact.rig.work import Verdict

LONGEST_FAILURE = 80
_CRASH = fail_as("grader.crashed")


@frozen(kw_only=True, eq=False)
class Rig:
    contract: Contract
    routes: Mapping[str, Route]
    """By role, as in `Contract.endpoints`."""
    scaffold: Scaffold
    environment: Environment
    checks: Mapping[str, Check]
    """By name."""
    tools: tuple[Tool, ...]
    """Every tool that the agent is offered, on a task that has none of its own."""
    extra_tools: Mapping[str, ExtraTool]
    """By tool name."""

    def tools_for(self, task: Task) -> tuple[Tool, ...]:
        return tools_for(task, self.tools, self.extra_tools) if task.tools else self.tools

    async def grade(self, case: Case) -> dict[str, Verdict]:
        """The verdict of each check that has something to say about the case, by name."""
        verdicts, case = {}, _without_reasoning(case)
        for settings, check, seconds, is_users in self._timed_checks:
            if settings.grades(case.task, case.gold):
                what = f"check {settings.name}"
                with TimeLimit(seconds, "grader.timeout", what, is_users), _CRASH:
                    verdict = await check.grade(case)
                    if verdict:
                        verdicts[settings.name] = _sound(settings.name, verdict)
        return verdicts

    @cached_property
    def _timed_checks(self) -> list[tuple[CheckSettings, Check, float, bool]]:
        """Each with its time limit, and whether a user wrote it."""
        timed = []
        for settings in self.contract.grader.checks:
            check = self.checks[settings.name]
            is_users = settings.kind == "python" or is_third_party(check)
            seconds = settings.timeout_s or (CHECK_S if is_users else BUILT_IN_S)
            timed.append((settings, check, seconds, is_users))
        return timed


def tools_for(task: Task, tools: tuple[Tool, ...], extra: Collection[str]) -> tuple[Tool, ...]:
    """A task's own tools take the place of the environment's, and the runner's stay."""
    if not task.tools:
        return tools
    added = [tool for tool in tools if tool is SUBMIT or tool.name in extra]
    names = {tool.name for tool in added}
    return (*(tool for tool in task.tools if tool.name not in names), *added)


def _without_reasoning(case: Case) -> Case:
    """Inline reasoning stays in the trace, and no check sees it."""
    work = case.work
    answer = work.answer if work.is_reference else without_reasoning(work.answer)
    if work.is_reference or (answer is work.answer and len(work.dialogue) <= 2):
        return case
    dialogue = tuple(
        evolve(each, text=without_reasoning(each.text)) if each.role == "assistant" else each
        for each in work.dialogue
    )
    return evolve(case, work=evolve(work, answer=answer, dialogue=dialogue))


def _part(name: str, value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise Failure("grader.crashed", f"check {name} gave {value}, which is not from 0 to 1")
    return value if value is None or type(value) is int else float(value)


def _sound(name: str, verdict: Verdict) -> Verdict:
    """Nothing checks a record again before it is sealed, so each field must fit its schema."""
    if verdict.share is not None or verdict.reward is not None:
        verdict = evolve(
            verdict, share=_part(name, verdict.share), reward=_part(name, verdict.reward)
        )
    for text in (verdict.label, verdict.predicted, verdict.answer, verdict.cause):
        if text is not None and not isinstance(text, str):
            raise Failure("grader.crashed", f"check {name} gave {text!r} where text belongs")
    if not isinstance(verdict.detail, str):
        verdict = evolve(verdict, detail=str(verdict.detail))
    if verdict.failure is not None:
        raise Failure("grader.crashed", f"check {name} set failure: give that name as the cause")
    if verdict.cause is None:
        return verdict
    known = causes().get(verdict.cause)
    if known is None:
        return _with_own_failure(name, verdict.cause, verdict)
    if known.outcome != "failed":
        raise Failure(verdict.cause, verdict.detail)
    return verdict


def _with_own_failure(check: str, name: str, verdict: Verdict) -> Verdict:
    """Keep the check's name for a failure beside the code that decides how it counts."""
    if not name.strip() or len(name) > LONGEST_FAILURE or not name.isprintable():
        detail = f"a failure's name is one line of 1 to {LONGEST_FAILURE} characters"
        raise Failure("grader.crashed", f"check {check} named a failure badly: {detail}")
    # A misspelt code for the evaluator's own fault must not be charged to the model.
    family, dot, _ = name.partition(".")
    related = [cause for code, cause in causes().items() if code.startswith(f"{family}.")]
    if dot and any(cause.outcome != "failed" for cause in related):
        detail = f"check {check} gave {name!r}, which looks like a code of the table and is none"
        raise Failure("grader.crashed", detail)
    detail = f"{name}: {verdict.detail}" if verdict.detail else name
    return evolve(verdict, cause="check.failed", detail=detail, failure=name)
