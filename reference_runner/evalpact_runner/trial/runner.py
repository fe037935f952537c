"""One trial: play it, grade it, and decide its outcome."""

import asyncio
from collections.abc import Mapping

from attrs import evolve

from evalpact.preflight import PreflightReport
from evalpact.preflight.synthetic import alive_request
from evalpact.preflight.watch import Watch
from evalpact.resources import Json
from evalpact.rig import Failure, Reply, Rig, Route
from evalpact.rig.retry import Sleep
from evalpact_runner.results import Trial
from evalpact_runner.trial.caller import Caller
from evalpact_runner.trial.clock import Clock
from evalpact_runner.trial.context import Job, TrialContext
from evalpact_runner.trial.grading import grade
from evalpact_runner.trial.load import Gate, gates_for
from evalpact_runner.trial.meter import Meter
from evalpact_runner.trial.outcome import Finished, decide, to_record
from evalpact_runner.trial.play import Attempt, play, stored_attempt
from evalpact_runner.trial.sender import Line, Sender
from evalpact_runner.trial.toolbox import Toolbox
from evalpact_runner.trial.trace import ReadBlob, Trace


class TrialRunner:
    def __init__(
        self,
        rig: Rig,
        report: PreflightReport,
        meter: Meter,
        sleep: Sleep = asyncio.sleep,
        gates: Mapping[str, Gate] | None = None,
    ) -> None:
        self.rig, self.report, self.meter = rig, report, meter
        self.gates = gates = gates or gates_for(rig.contract)
        self._toolbox = Toolbox(rig)
        retries = rig.contract.budget.retries
        self._lines = [
            Line(role, endpoint, Watch(endpoint, report, role), retries, meter, sleep, gates[role])
            for role, endpoint in rig.contract.endpoints.items()
        ]

    async def run(self, job: Job, routes: Mapping[str, Route] | None = None) -> Finished:
        """A replay passes recorded `routes`. A failure that halts the run is raised."""
        context = self._context(job, Trace(), routes)
        return await self._finish(context, await play(context))

    async def regrade(self, job: Job, old: Trial, events: list[Json], blob: ReadBlob) -> Finished:
        """Grade a trial's stored work again. The model under test is not asked."""
        context = self._context(job, Trace([e for e in events if e.get("to") != "judge"]))
        return await self._finish(context, stored_attempt(job.task, old, events, blob))

    async def _finish(self, context: TrialContext, attempt: Attempt) -> Finished:
        grades = await grade(context, attempt.ungraded, attempt.graded, attempt.grading_s)
        record = to_record(context, attempt, grades, decide(attempt, grades))
        return Finished(record, context.trace.events, context.trace.blobs)

    async def ask_synthetic(self) -> Reply | Failure:
        """Put a short question, with no task's text, to the model under test."""
        line = self._lines[0]
        sender = Sender(line, self.rig.routes[line.role], Trace(), Clock())
        return (await sender.send(alive_request(line.endpoint)))[0]

    def _context(
        self, job: Job, trace: Trace, routes: Mapping[str, Route] | None = None
    ) -> TrialContext:
        # Recorded replies put no load on a server, so each replayed trial has its own limiter.
        lines = [evolve(line, gate=Gate()) for line in self._lines] if routes else self._lines
        routes, clock = routes or self.rig.routes, Clock()
        callers = {
            line.role: Caller(line, routes[line.role], trace, job.number, clock) for line in lines
        }
        return TrialContext(self.rig, job, trace, callers, clock, self._toolbox, self.meter)
