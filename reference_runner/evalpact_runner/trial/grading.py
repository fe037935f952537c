"""Grading a trial's submissions, and choosing the one that counts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from attrs import define

from evalpact.causes import causes
from evalpact.contract.types import Budget
from evalpact.rig import Case, Failure, Verdict, Work
from evalpact_runner.results import CheckResult
from evalpact_runner.trial.context import TrialContext
from evalpact_runner.trial.judge import ask_judge


@define
class Grade:
    checks: tuple[CheckResult, ...]
    feedback_lines: tuple[str, ...] = ()
    """A line for each check that has something to tell the agent."""

    @property
    def failed(self) -> CheckResult | None:
        """The first check that does not hold."""
        for check in self.checks:
            if not check.passed:
                return check
        return None

    @property
    def score(self) -> float:
        if self.failed:
            return 0.0
        rewards = [check.reward for check in self.checks if check.reward is not None]
        return min(rewards) if rewards else 1.0


@define
class Grades:
    each: list[Grade]
    counted: Grade | None
    """The submission that gives the score, if there is one."""
    error: Failure | None
    seconds: float


async def grade(
    context: TrialContext, works: Sequence[Work], earlier: Sequence[Grade], earlier_s: float
) -> Grades:
    """Grade the works, which follow the submissions that were graded `earlier`."""
    each, error, began = list(earlier), None, context.clock.now()
    try:
        for work in works:
            each.append(await grade_work(context, work))
    except Failure as failure:
        if failure.cause.outcome == "pending":
            raise
        error = failure
    counted = each[-1] if each else None
    if len(each) > 1 and context.rig.contract.budget.counted != "last":
        # The best counts. Of equals, one that passed, and then the latest.
        counted = max(reversed(each), key=lambda graded: (graded.score, graded.failed is None))
    return Grades(each, counted, error, earlier_s + context.clock.now() - began)


async def grade_work(context: TrialContext, work: Work) -> Grade:
    rig, task = context.rig, context.job.task
    ask = partial(ask_judge, context) if "judge" in context.clients else None
    verdicts = await rig.grade(Case(task, rig.contract.gold[task.id], work, rig.environment, ask))
    if not verdicts:
        raise Failure("grader.crashed", "no check had a verdict on this task")
    return grade_of(verdicts, with_feedback=rig.contract.budget.feedback == "detail")


def grade_of(verdicts: Mapping[str, Verdict], *, with_feedback: bool = False) -> Grade:
    checks = tuple(map(CheckResult.of, verdicts, verdicts.values()))
    return Grade(checks, tuple(_feedback_lines(verdicts)) if with_feedback else ())


def _feedback_lines(verdicts: Mapping[str, Verdict]) -> Iterator[str]:
    for name, verdict in verdicts.items():
        if verdict.feedback:
            yield f"{name}: {verdict.feedback}"
        elif verdict.cause:
            yield f"{name}: {causes()[verdict.cause].meaning}"


def feedback(graded: Grade, used: int, budget: Budget) -> str:
    lines = [f"Submission {used} of {budget.submissions} was received."]
    if budget.feedback != "none":
        lines.append(f"It {'failed' if graded.failed else 'passed'}, with score {graded.score:g}.")
    return "\n".join([*lines, *graded.feedback_lines])
