"""One trial: play it, grade it, and decide its outcome."""

import asyncio
from collections.abc import Mapping

from attrs import evolve

from evalpact.contract.schema.nodes import has_trait
from evalpact.preflight import PreflightReport
from evalpact.preflight.monitor import ReplyMonitor
from evalpact.rig import Ask, Rig, Route
from evalpact.rig.retry import Sleep
from evalpact_runner.pacing.clock import Clock
from evalpact_runner.pacing.limiter import Limiter, limiters_for
from evalpact_runner.pacing.sender import RoleConfig, Sender
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Event
from evalpact_runner.trial.client import ModelClient
from evalpact_runner.trial.conditions import Counting
from evalpact_runner.trial.context import Job, TrialContext
from evalpact_runner.trial.grading import grade
from evalpact_runner.trial.kept_verdicts import KeptVerdicts
from evalpact_runner.trial.lost_answer import lost_answer
from evalpact_runner.trial.outcome import TrialResult, decide, to_record
from evalpact_runner.trial.play import Attempt, disqualified, play, stored_attempt
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.toolbox import Toolbox
from evalpact_runner.trial.trace import ReadBlob, Trace


class TrialRunner:
    def __init__(
        self,
        rig: Rig,
        report: PreflightReport,
        run_budget: RunBudget,
        sleep: Sleep = asyncio.sleep,
        limiters: Mapping[str, Limiter] | None = None,
    ) -> None:
        self.rig, self.report, self.run_budget = rig, report, run_budget
        self.limiters = limiters or limiters_for(rig.contract)
        self._toolbox = Toolbox(rig)
        self._conditions = Counting.of(rig.contract)
        self._is_own_code = has_trait(rig.contract.resolved, "own-code", "scaffold")
        self._configs = [
            RoleConfig(
                role=role,
                endpoint=endpoint,
                monitor=ReplyMonitor(endpoint, report, role),
                retries=rig.contract.budget.retries,
                run_budget=run_budget,
                sleep=sleep,
                limiter=self.limiters[role],
            )
            for role, endpoint in rig.contract.endpoints.items()
        ]

    async def run(self, job: Job, routes: Mapping[str, Route] | None = None) -> TrialResult:
        """Play and grade one trial, on recorded `routes` in a replay. Raises to halt the run."""
        context = self._context(job, Trace(), routes)
        return await self._finish(context, await play(context))

    async def regrade(
        self,
        job: Job,
        old: Trial,
        events: list[Event],
        blob: ReadBlob,
        *,
        keep_verdicts: bool = False,
    ) -> TrialResult:
        """Grade a trial's stored work again. The model under test is not asked.

        With `keep_verdicts`, nor is the judge asked what it answered in that trial.
        """
        context = self._context(job, Trace([e for e in events if e.get("to") != "judge"]))
        if keep_verdicts:
            config = self._config_of("judge")
            route = KeptVerdicts(self.rig.routes["judge"], config.endpoint.route.api, events, blob)
            client = ModelClient(config, route, context.trace, job.number, context.clock)
            context.clients["judge"] = client
        return await self._finish(context, stored_attempt(job.task, old, events, blob))

    async def _finish(self, context: TrialContext, attempt: Attempt) -> TrialResult:
        # A trial that broke a condition of the contract is not graded.
        missed = self._conditions.missed(context.trace.events, attempt.failure)
        if missed:
            attempt = disqualified(attempt, missed)
        grades = await grade(context, attempt.ungraded, attempt.graded, attempt.grading_s)
        failure = decide(attempt, grades)
        if failure and self._is_own_code:
            # The user's own scaffold may have lost an answer that the model gave.
            failure = await lost_answer(context, attempt, grades) or failure
        record = to_record(context, attempt, grades, failure)
        return TrialResult(record, context.trace.events, context.trace.blobs)

    def judge_for(self, job: Job) -> Ask:
        return self._context(job, Trace()).clients["judge"].ask

    def control_sender(self, trace: Trace) -> Sender:
        """Return a sender to the model under test, for controls outside any trial."""
        config = self._config_of("model")
        return Sender(config, self.rig.routes[config.role], trace.note, Clock())

    def _config_of(self, role: str) -> RoleConfig:
        return next(config for config in self._configs if config.role == role)

    def _context(
        self, job: Job, trace: Trace, routes: Mapping[str, Route] | None = None
    ) -> TrialContext:
        # Recorded replies put no load on a server, so each replayed trial has its own limiter.
        configs = (
            [evolve(config, limiter=Limiter(), recorded=True) for config in self._configs]
            if routes
            else self._configs
        )
        routes, clock = routes or self.rig.routes, Clock()
        clients = {
            config.role: ModelClient(config, routes[config.role], trace, job.number, clock)
            for config in configs
        }
        return TrialContext(
            self.rig, self.report, job, trace, clients, clock, self._toolbox, self.run_budget
        )
