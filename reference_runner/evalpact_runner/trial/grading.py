"""Grading a hand-in, and choosing the one that counts."""

from collections.abc import Iterator, Mapping

from attrs import frozen

from evalpact.causes import causes
from evalpact.contract.types import Budget, Task
from evalpact.rig import Case, Failure, Prompt, Reply, Rig, Verdict, Work
from evalpact.rig.time_limits import not_counted
from evalpact_runner.results import CheckResult
from evalpact_runner.trial.caller import Caller
from evalpact_runner.trial.meter import Meter


@frozen
class Graded:
    checks: tuple[CheckResult, ...]
    told: tuple[str, ...] = ()
    """A line for each check that has something to tell the agent."""

    @property
    def failed(self) -> CheckResult | None:
        """The first check that does not hold."""
        return next((check for check in self.checks if not check.passed), None)

    @property
    def score(self) -> float:
        if self.failed:
            return 0.0
        return min((c.reward for c in self.checks if c.reward is not None), default=1.0)


@frozen
class Grader:
    rig: Rig
    task: Task
    judge: Caller | None
    meter: Meter

    async def grade(self, work: Work) -> Graded:
        rig, gold = self.rig, self.rig.contract.gold[self.task.id]
        ask = self._ask_judge if self.judge else None
        verdicts = await rig.grade(Case(self.task, gold, work, rig.environment, ask))
        if not verdicts:
            raise Failure("grader.crashed", "no check had a verdict on this task")
        checks = tuple(_result(name, verdict) for name, verdict in verdicts.items())
        if rig.contract.budget.feedback != "detail":
            return Graded(checks)
        return Graded(checks, tuple(_told(verdicts)))

    async def _ask_judge(self, prompt: Prompt) -> Reply:
        assert self.judge
        try:
            with not_counted():
                return await self.judge.ask(prompt)
        except Failure as failure:
            # Even on a halt the trial is kept, so that its work is not paid for twice.
            if failure.cause.outcome == "pending":
                self.meter.close(Failure(failure.code, f"judge: {failure.detail}"))
            raise Failure("grader.judge-failed", str(failure)) from failure


def _result(name: str, v: Verdict) -> CheckResult:
    return CheckResult(
        name, v.passed, v.cause, v.detail, v.share, v.reward, v.label, v.predicted, v.data, v.answer
    )


def _told(verdicts: Mapping[str, Verdict]) -> Iterator[str]:
    for name, verdict in verdicts.items():
        if verdict.feedback:
            yield f"{name}: {verdict.feedback}"
        elif verdict.cause:
            yield f"{name}: {causes()[verdict.cause].meaning}"


def counted(hand_ins: list[Graded], budget: Budget) -> Graded:
    if budget.counted == "last":
        return hand_ins[-1]
    return max(reversed(hand_ins), key=lambda graded: (graded.score, graded.failed is None))


def feedback(graded: Graded, used: int, budget: Budget) -> str:
    lines = [f"Submission {used} of {budget.submissions} was received."]
    if budget.feedback != "none":
        lines.append(f"It {'failed' if graded.failed else 'passed'}, with score {graded.score:g}.")
    return "\n".join([*lines, *graded.told])
