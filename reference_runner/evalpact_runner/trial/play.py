"""A trial up to its grading: spec, binding, setup and execution."""

from collections.abc import Sequence

from attrs import define, evolve, field

from evalpact.contract.types import UNOBSERVED_MODEL, Task
from evalpact.rig import Call, Failure, Work
from evalpact.rig.failure import fail_as
from evalpact_runner.results import STAGES, ModelUsage, RoleUsage, Stage, StageName, Trial
from evalpact_runner.shapes import Event
from evalpact_runner.trial.context import TrialContext
from evalpact_runner.trial.episode import LiveEpisode
from evalpact_runner.trial.grading import Grade
from evalpact_runner.trial.trace import ReadBlob, calls_in, works_in

_SKIPPED = dict.fromkeys(STAGES, Stage("skipped"))
_PASSED = Stage("passed")


@define
class Attempt:
    """What the agent did. Only `stages` and `failure` are set if it never started."""

    stages: dict[StageName, Stage]
    failure: Failure | None
    ungraded: Sequence[Work] = ()
    graded: Sequence[Grade] = ()
    """Submissions that were graded during play, for feedback. That took `grading_s`."""
    grading_s: float = 0.0
    calls: Sequence[Call] = ()
    steps: int | None = None
    truncated: bool = False
    usage: dict[str, RoleUsage] = field(factory=dict)
    """By role."""
    overridden: tuple[str, ...] = ()
    models: dict[str, ModelUsage] = field(factory=dict)


async def play(context: TrialContext) -> Attempt:
    """Set the world up and let the agent work in it.

    A failure is returned in the attempt, unless it halts the run: that one is raised.
    """
    task, set_aside = context.job.task, context.job.set_aside
    if task.open_questions and not task.unsupported:
        return _stopped_at("spec", Failure("spec.open-question", task.open_questions[0]))
    if set_aside:
        return _stopped_at("binding", Failure(set_aside.cause, set_aside.detail))
    began, attempt = context.clock.now(), None
    try:
        with fail_as("environment.setup-failed"):
            async with context.rig.environment.open(task) as world:
                episode = LiveEpisode(context, world)
                attempt = await _execute(context, episode, context.clock.now() - began)
    except Failure as failure:
        if attempt is None:
            attempt = _stopped_at("setup", failure, context.clock.now() - began)
        else:  # Only the clean-up broke. What the agent did stands.
            context.trace.note("clean-up", {"error": failure.detail})
    if attempt.failure and attempt.failure.cause.outcome == "pending":
        raise attempt.failure
    return attempt


async def _execute(context: TrialContext, episode: LiveEpisode, setup_s: float) -> Attempt:
    began = context.clock.now()
    failure: Failure | None = None
    ungraded: list[Work] = []
    try:
        answer, failure = await _answer_of(context, episode)
        if not episode.submitted:
            ungraded.append(await episode.collect_work(answer))
    except Failure as error:
        failure = error
    grading_s = 0.0 if failure else episode.grading_s
    is_observed = context.rig.contract.model.id != UNOBSERVED_MODEL.id
    stages = _SKIPPED.copy()
    stages["spec"] = stages["binding"] = _PASSED
    stages["setup"] = Stage.ended(None, setup_s)
    stages["execution"] = Stage.ended(failure, context.clock.now() - began - grading_s)
    steps = episode.steps
    if not steps and not is_observed:
        steps = _logged_steps(episode.calls, ungraded)
    clients = context.clients
    return Attempt(
        stages,
        failure,
        ungraded=ungraded,
        graded=episode.submitted,
        grading_s=grading_s,
        calls=episode.calls,
        steps=steps,
        truncated=clients["model"].truncated,
        usage={role: client.usage() for role, client in clients.items() if role != "judge"},
        overridden=episode.overridden,
        models=clients["model"].models(),
    )


async def _answer_of(context: TrialContext, episode: LiveEpisode) -> tuple[str, Failure | None]:
    """Play the episode. A failure is raised, unless the work so far is to be graded despite it."""
    try:
        return await episode.play(), None
    except Failure as failure:
        is_graded = context.rig.contract.environment.options.get("grade_after_timeout")
        if is_graded and failure.code == "budget.time":
            return "", failure
        raise


def _logged_steps(calls: Sequence[Call], works: Sequence[Work]) -> int:
    """Count the steps of logged work: those that made calls, and the closing reply."""
    if not calls:
        return 1
    return calls[-1].step + (1 if any(work.answer for work in works) else 0)


def _stopped_at(stage: StageName, failure: Failure, seconds: float = 0.0) -> Attempt:
    passed = dict.fromkeys(STAGES[: STAGES.index(stage)], _PASSED)
    return Attempt(_SKIPPED | passed | {stage: Stage.ended(failure, seconds)}, failure)


def disqualified(attempt: Attempt, why: Failure) -> Attempt:
    """Return the attempt with nothing to grade, and with its execution ended by `why`."""
    execution = Stage.ended(why, attempt.stages["execution"].seconds)
    stages = attempt.stages.copy()
    stages["execution"] = execution
    return evolve(attempt, stages=stages, failure=why, ungraded=(), graded=())


def stored_attempt(task: Task, old: Trial, events: list[Event], blob: ReadBlob) -> Attempt:
    """Rebuild the attempt behind a stored trial that reached its execution stage."""
    cause = old.stages["execution"].cause
    detail = old.detail if old.cause == cause else ""
    usage = old.side_usage | ({"model": old.usage} if old.usage else {})
    return Attempt(
        stages=old.stages | {"grading": _SKIPPED["grading"]},
        failure=Failure(cause, detail) if cause else None,
        ungraded=works_in(events, task.prompt, blob),
        calls=calls_in(events),
        steps=old.steps,
        truncated=old.truncated,
        overridden=old.overridden,
        models=old.models,
        usage={role: spend for role, spend in usage.items() if role != "judge"},
    )
