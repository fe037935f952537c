"""The rules that give a trial its outcome, and the record that holds it. Nothing here waits."""

from attrs import define

from evalpact.rig import Failure
from evalpact_runner.results import Stage, Trial
from evalpact_runner.shapes import Event
from evalpact_runner.trial.context import TrialContext
from evalpact_runner.trial.diagnosis import diagnose
from evalpact_runner.trial.grading import Grades
from evalpact_runner.trial.play import Attempt


@define
class TrialResult:
    record: Trial
    events: list[Event]
    blobs: dict[str, bytes]


def decide(attempt: Attempt, grades: Grades) -> Failure | None:
    """Why the trial did not pass, or None if it did. The cause table says how that counts."""
    ended_by, counted = grades.error or attempt.failure, grades.counted
    if counted is None:
        return ended_by
    if check := counted.failed:
        return ended_by or Failure(str(check.cause), check.detail)
    # A pass stands if the agent failed afterwards, but not if the trial was left without a score.
    return ended_by if ended_by and ended_by.cause.outcome != "failed" else None


def to_record(
    context: TrialContext, attempt: Attempt, grades: Grades, failure: Failure | None
) -> Trial:
    job, contract, counted = context.job, context.rig.contract, grades.counted
    cause = failure.code if failure else None
    outcome = failure.cause.outcome if failure else "passed"
    assert outcome != "pending"
    stages, usage, score, diagnosis = attempt.stages.copy(), dict(attempt.usage), None, None
    # Grading stays skipped if the trial's failure came from an earlier stage.
    if failure is None or failure is not attempt.failure:
        stages["grading"] = Stage.ended(failure, grades.seconds)
    if usage and "judge" in context.clients:
        usage["judge"] = context.clients["judge"].usage()
    if outcome in ("passed", "failed"):
        score = counted.score if counted and not failure else 0.0
        if attempt.calls or context.rig.tools_for(job.task):
            gold, failed = contract.gold[job.task.id], counted.failed if counted else None
            cleanly = not (attempt.failure or grades.error)
            diagnosis = diagnose(attempt.calls, gold, cause, cleanly, failed)
    return Trial(
        task=job.task.id,
        trial=job.number,
        attempt=job.attempt,
        outcome=outcome,
        score=score,
        cause=cause,
        component=failure.cause.component if failure else None,
        detail=failure.detail if failure else "",
        tags=job.task.tags,
        cluster=job.task.cluster,
        stages=stages,
        steps=attempt.steps,
        truncated=attempt.truncated,
        usage=usage.pop("model", None),
        side_usage=usage,
        checks=counted.checks if counted else (),
        submissions=tuple(g.score for g in grades.each) if contract.budget.submissions > 1 else (),
        diagnosis=diagnosis,
        overridden=attempt.overridden,
        models=attempt.models,
    )
