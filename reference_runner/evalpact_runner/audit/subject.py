"""One task under audit: its baselines, and the grading of work that was made for it."""

import random
from collections.abc import Sequence
from functools import cached_property

import orjson
from attrs import evolve, frozen

from evalpact.contract.types import CheckSettings, Gold, GoldCall, Task
from evalpact.preflight.judging import judged_checks
from evalpact.rig import Call, Case, Failure, Message, Rig, ToolCall, Verdict, Work
from evalpact.rig.failure import fail_as
from evalpact_runner.audit.findings import Findings
from evalpact_runner.trial.grading import Grade, grade_of
from evalpact_runner.trial.toolbox import Toolbox

_CONFIRMATIONS = 2
_DRIFT = 0.01


@frozen
class Graded:
    grade: Grade
    error: Failure | None = None
    """What a check raised."""

    @property
    def passes(self) -> bool:
        return not self.error and bool(self.grade.checks) and not self.grade.failed

    @property
    def cause(self) -> str | None:
        failed = self.grade.failed
        return self.error.code if self.error else failed.cause if failed else None

    @property
    def deciders(self) -> tuple[str, ...]:
        """The check that failed the work, or all that passed it."""
        failed = self.grade.failed
        return (failed.name,) if failed else tuple(check.name for check in self.grade.checks)

    def __str__(self) -> str:
        if failed := self.grade.failed:
            return f"check {failed.name} fails it: {failed.detail or failed.cause}"
        if self.error:
            return f"a check raises {self.error}"
        names = ", ".join(check.name for check in self.grade.checks) or "no check"
        reward = f", with the score {self.grade.score:.3g}" if self.grade.score < 1 else ""
        return f"it passes {names}{reward}"


@frozen
class Sample:
    """Work whose verdict is known."""

    code: str
    """Of the finding, if the grader gives the other verdict."""
    what: str
    work: Work
    shown: str
    is_right: bool = False
    is_unrelated: bool = False
    """It has nothing to do with the task, so if it passes, a pass means nothing."""


class Subject:
    idle: Work
    right: Work | None = None
    """The gold as an agent would deliver it, if the grader passes that."""
    reward = 0.0
    """The score of the gold's work."""

    def __init__(
        self, rig: Rig, task: Task, findings: Findings, toolbox: Toolbox, seed: int
    ) -> None:
        self.rig, self.task, self.findings = rig, task, findings
        self.gold: Gold = rig.contract.gold[task.id]
        self.random = random.Random(f"{seed}/{task.id}")
        self.checks: Sequence[CheckSettings] = [
            each for each in rig.contract.grader.checks if each.applies_to(task)
        ]
        self._toolbox = toolbox.for_task(task)
        self._graded: dict[object, tuple[Work, Graded]] = {}

    @cached_property
    def criteria(self) -> list[str]:
        """What a judge would be asked."""
        judged = judged_checks(self.rig, self.task).values()
        return [text for check in judged for text in check.criteria(self.gold)]

    @property
    def starts_sandbox(self) -> bool:
        """Whether a grading does, and so is slow."""
        return any("sandbox" in each.options or each.kind == "reward-file" for each in self.checks)

    def options(self, kind: str, key: str) -> list[object]:
        """The values that the task's checks of this kind give a key."""
        return [c.options[key] for c in self.checks if c.kind == kind and c.options.get(key)]

    def found(self, code: str, what: str, example: str, checks: tuple[str, ...] = ()) -> None:
        self.findings.add(code, what, self.task.id, example, checks)

    def misjudged(self, code: str, what: str, shown: str, graded: Graded) -> None:
        """Report a wrong verdict on the work that is `shown`."""
        example = f"{shown}\n→ {graded}"
        if graded.passes and self.criteria:
            example += "\nThe judge, which also rules on this task, was not asked."
        self.found(code, what, example, graded.deciders)

    def untried(self, why: str) -> None:
        self.findings.untried(why, self.task.id)

    def saying(self, work: Work, text: str) -> Work:
        said = (Message("user", self.task.prompt), Message("assistant", text))
        return evolve(work, answer=text, dialogue=said if text else said[:1], is_reference=False)

    async def grade(self, work: Work) -> Graded:
        """Each piece of work is graded once, since a grading may start a sandbox."""
        key = work.answer, work.is_reference, id(work.calls), id(work.observed)
        if key not in self._graded:  # The work is kept, so that those ids stay its own.
            self._graded[key] = work, await self._grade_afresh(work)
        return self._graded[key][1]

    def forget_work(self) -> None:
        """A state may be large, and after a task's own turn only a judge's tricks need one."""
        self._graded.clear()
        self.right, self.idle = None, self.idle if self.criteria else Work()

    async def _grade_afresh(self, work: Work) -> Graded:
        try:
            case = Case(self.task, self.gold, work, self.rig.environment)
            verdicts = await self.rig.grade(case)
            if work.observed.files and not work.is_reference:
                verdicts = {name: _untimed(verdict) for name, verdict in verdicts.items()}
            return Graded(grade_of(verdicts))
        except Failure as failure:
            return Graded(Grade(()), failure)

    async def test(self, family: str, sample: Sample) -> Graded:
        """Grade a sample, and report a wrong verdict that holds when it is graded again."""
        self.findings.tried[family] += 1
        graded = await self.grade(sample.work)
        breaks = graded.cause in ("grader.crashed", "grader.timeout")
        # Wrong work may earn a part of a reward, if the gold earns more.
        is_partial = not sample.is_right and graded.passes and graded.grade.score < self.reward
        if (graded.passes == sample.is_right or is_partial) and not breaks:
            return graded
        if not await self.is_steady(sample.work, graded, sample.shown, _CONFIRMATIONS):
            return graded
        if breaks and not sample.is_right:
            what = "a check breaks on wrong work, which then leaves the score"
            self.misjudged("audit.check-breaks", what, sample.shown, graded)
        else:
            self.misjudged(sample.code, sample.what, sample.shown, graded)
            if sample.is_unrelated:
                self.findings.meaningless[sample.code].add(self.task.id)
        return graded

    async def is_steady(self, work: Work, first: Graded, shown: str, times: int) -> bool:
        for _ in range(times if first.cause != "grader.timeout" else 0):
            again = await self._grade_afresh(work)
            drifts = not work.is_reference and abs(again.grade.score - first.grade.score) > _DRIFT
            if again.passes != first.passes or drifts:
                example = f"{shown}\n→ first {first}\n→ then {again}"
                self.found("audit.flaky", "the same work gets two verdicts", example)
                return False
        return True

    async def play(self, calls: Sequence[GoldCall], gold: Gold | None = None) -> Work:
        """Make the calls in a fresh world, as an agent's are made. Then apply `gold`, if given."""
        made, environment = [], self.rig.environment
        with fail_as("environment.crashed"):
            running = {tool.name for tool in await environment.tools()}
            async with environment.open(self.task) as world:
                for step, call in enumerate(calls, 1):
                    written = ToolCall("", call.tool, orjson.dumps(call.arguments).decode())
                    if call.tool not in running:  # It is only graded.
                        made.append(Call(step, call.tool, call.arguments, "", "ok"))
                    elif mistake := self._toolbox.read(written)[1]:
                        made.append(Call(step, call.tool, call.arguments, mistake, "invalid"))
                    else:
                        result = await world.call(call.tool, call.arguments)
                        done = Call(
                            step, call.tool, call.arguments, result.text, "ok", result.wrote
                        )
                        made.append(evolve(done, status="error") if result.is_error else done)
                if gold:
                    await world.apply(gold)
                return evolve(self.idle, calls=tuple(made), observed=await world.observe())


def _untimed(verdict: Verdict) -> Verdict:
    """Work as fast as the gold wins or loses by noise, so only its correctness is audited."""
    is_timed = isinstance(verdict.data, dict) and "speedup" in verdict.data
    return evolve(verdict, cause=None, reward=None) if is_timed else verdict


def call_text(call: Call | GoldCall) -> str:
    return f"{call.tool} {orjson.dumps(call.arguments).decode()}"
