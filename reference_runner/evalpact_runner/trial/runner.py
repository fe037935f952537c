"""Taking a task through the five stages, to its record."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from attrs import evolve, frozen

from evalpact.contract.types import Task
from evalpact.preflight import PreflightReport
from evalpact.preflight.report import SetAside
from evalpact.preflight.synthetic import alive_request
from evalpact.preflight.watch import Watch
from evalpact.resources import Json
from evalpact.rig import Call, Failure, Reply, Rig, Route, Work
from evalpact.rig.failure import blame
from evalpact.rig.retry import Sleep
from evalpact_runner.results import Spend, Stage, Trial
from evalpact_runner.trial.caller import Caller
from evalpact_runner.trial.clock import Clock
from evalpact_runner.trial.diagnosis import diagnose
from evalpact_runner.trial.episode import LiveEpisode
from evalpact_runner.trial.grading import Graded, Grader, counted
from evalpact_runner.trial.load import Gate, gates_for
from evalpact_runner.trial.meter import Meter
from evalpact_runner.trial.sender import Line, Sender
from evalpact_runner.trial.stages import Stages
from evalpact_runner.trial.toolbox import Toolbox
from evalpact_runner.trial.trace import ReadBlob, Trace, calls_in, works_in


@frozen
class Job:
    task: Task
    number: int
    attempt: int = 1
    set_aside: SetAside | None = None


@frozen
class Finished:
    record: Trial
    events: list[Json]
    blobs: dict[str, bytes]


class _Effort(NamedTuple):
    steps: int | None
    truncated: bool
    usage: Spend | None
    side_usage: dict[str, Spend]


class TrialRunner:
    def __init__(
        self,
        rig: Rig,
        report: PreflightReport,
        meter: Meter,
        sleep: Sleep = asyncio.sleep,
        gates: Mapping[str, Gate] | None = None,
    ) -> None:
        self.gates = gates = gates or gates_for(rig.contract)
        self.rig = rig
        self.meter = meter
        self._budget = rig.contract.budget
        self._toolbox = Toolbox(rig)
        retries = self._budget.retries
        self._lines = [
            Line(role, endpoint, Watch(endpoint, report, role), retries, meter, sleep, gates[role])
            for role, endpoint in rig.contract.endpoints.items()
        ]

    async def run(self, job: Job, routes: Mapping[str, Route] | None = None) -> Finished:
        """Run one trial. A failure whose outcome is `pending` is raised, and leaves no record."""
        trace, stages = Trace(), Stages()
        callers = self._callers(job, trace, routes)
        grader = Grader(self.rig, job.task, callers.get("judge"), self.meter)
        episode = LiveEpisode(self.rig, self._toolbox, job.task, job.number, trace, callers, grader)
        failure, hand_ins = None, episode.submitted
        try:
            if job.task.open_questions:
                raise Failure("spec.open-question", job.task.open_questions[0])
            stages.enter("binding")
            if job.set_aside:
                raise Failure(job.set_aside.cause, job.set_aside.detail)
            stages.enter("setup")
            work = await self._execute(job.task, episode, stages)
            stages.enter("grading", already=episode.grading_s)
            if work:
                hand_ins = [await grader.grade(work)]
        except Failure as broke:
            if broke.cause.outcome == "pending":
                raise
            failure = broke
        model, effort = callers.pop("model"), _Effort(None, False, None, {})
        if stages.current in ("execution", "grading"):
            sides = {role: caller.spend() for role, caller in callers.items()}
            effort = _Effort(episode.steps, model.truncated, model.spend(), sides)
        record = self._conclude(job, stages, failure, hand_ins, episode.calls, effort)
        return Finished(record, trace.events, trace.blobs)

    async def ask_synthetic(self, gate: Gate | None = None) -> tuple[Reply | Failure, float]:
        """Put a short question, with no task's text, to the model under test."""
        line = evolve(self._lines[0], gate=gate or self._lines[0].gate)
        sender = Sender(line, self.rig.routes[line.role], Trace(), Clock())
        return await sender.send(alive_request(line.endpoint))

    async def _execute(self, task: Task, episode: LiveEpisode, stages: Stages) -> Work | None:
        """Return the work to grade. None if the agent has handed it in by itself."""
        result: Work | Failure | None = None
        try:
            with blame("environment.setup-failed"):
                async with self.rig.environment.open(task) as episode.world:
                    stages.enter("execution")
                    try:
                        answer = await episode.play()
                        result = None if episode.submitted else await episode.hand_in(answer)
                    except Failure as failure:
                        result = failure
        except Failure as failure:
            if stages.current == "setup":
                raise
            # Only the clean-up broke. What the agent did stands.
            episode.note("clean-up", error=failure.detail)
        if isinstance(result, Failure):
            raise result
        return result

    async def grade_again(
        self, job: Job, old: Trial, events: list[Json], blob: ReadBlob
    ) -> Finished:
        """Grade the stored work of a trial that has some. The model under test is not asked."""
        trace = Trace([event for event in events if event.get("to") != "judge"])
        judge = self._callers(job, trace, None).get("judge")
        grader = Grader(self.rig, job.task, judge, self.meter)
        stages, execution = Stages(), old.stages["execution"]
        stages.done |= old.stages | {"grading": Stage("skipped")}
        stages.current = "grading"
        failure, hand_ins = None, []
        try:
            for work in works_in(events, job.task.prompt, blob):
                hand_ins.append(await grader.grade(work))
        except Failure as broke:
            failure = broke
        if execution.cause and not failure:
            stages.current = "execution"
            failure = Failure(execution.cause, old.detail if old.cause == execution.cause else "")
        sides = {role: spend for role, spend in old.side_usage.items() if role != "judge"}
        sides |= {"judge": judge.spend()} if judge else {}
        effort = _Effort(old.steps, old.truncated, old.usage, sides)
        record = self._conclude(job, stages, failure, hand_ins, calls_in(events), effort)
        record = evolve(record, stages=record.stages | {"execution": execution})
        return Finished(record, trace.events, trace.blobs)

    def _callers(
        self, job: Job, trace: Trace, routes: Mapping[str, Route] | None
    ) -> dict[str, Caller]:
        # Recorded replies meet no load, so no trial that replays them has company.
        lines = [evolve(line, gate=Gate()) for line in self._lines] if routes else self._lines
        routes, clock = routes or self.rig.routes, Clock()
        return {
            line.role: Caller(line, routes[line.role], trace, job.number, clock) for line in lines
        }

    def _conclude(
        self,
        job: Job,
        stages: Stages,
        failure: Failure | None,
        hand_ins: list[Graded],
        calls: list[Call],
        effort: _Effort,
    ) -> Trial:
        graded = counted(hand_ins, self._budget) if hand_ins else None
        cleanly = failure is None
        if failure and graded and not graded.failed and failure.cause.outcome == "failed":
            # A submission that passed stands, whatever ended the trial afterwards.
            stages.finish(failure.code)
            stages.current, failure = "grading", None
        if failure is None and graded and (check := graded.failed):
            failure = Failure(str(check.cause), check.detail)
        stages.finish(failure.code if failure else None)
        outcome = failure.cause.outcome if failure else "passed"
        assert outcome != "pending"
        scored = outcome in ("passed", "failed")
        gold, cause = self.rig.contract.gold[job.task.id], failure.code if failure else None
        return Trial(
            task=job.task.id,
            trial=job.number,
            attempt=job.attempt,
            outcome=outcome,
            score=None if not scored else graded.score if graded and not failure else 0.0,
            cause=cause,
            component=failure.cause.component if failure else None,
            detail=failure.detail if failure else "",
            tags=job.task.tags,
            stages=stages.done,
            steps=effort.steps,
            truncated=effort.truncated,
            usage=effort.usage,
            side_usage=effort.side_usage,
            checks=graded.checks if graded else (),
            submissions=tuple(g.score for g in hand_ins) if self._budget.submissions > 1 else (),
            diagnosis=diagnose(calls, gold, cause, cleanly, graded.failed if graded else None)
            if self.rig.tools and scored
            else None,
        )
