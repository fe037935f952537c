"""Applying another grader to stored trials, with no call to the model under test."""

import shutil
from contextlib import aclosing
from pathlib import Path

from attrs import asdict, evolve, frozen

from evalpact.contract.agent_files import is_own_program
from evalpact.contract.digests import comparable
from evalpact.contract.masking import MASK
from evalpact.contract.schema.nodes import member
from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact.preflight import PreflightReport
from evalpact.preflight.checking import preflight
from evalpact.resources import Json
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle import layout, trust
from evalpact_runner.bundle.plan import chosen_tasks
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.records import Records
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.bundle.trial_writer import TrialWriter
from evalpact_runner.bundle.verify import require_verified
from evalpact_runner.bundle.writer import Writer, new_bundle, require_free
from evalpact_runner.report.findings import regrade_spent_text
from evalpact_runner.report.page import run_page
from evalpact_runner.results import Trial
from evalpact_runner.run.against import after_regrade
from evalpact_runner.run.differences import verdict_of
from evalpact_runner.run.execute import encoder_for, run_header, write_first_files
from evalpact_runner.run.executor import in_parallel
from evalpact_runner.run.judge_changes import told_apart
from evalpact_runner.run.options import Ended
from evalpact_runner.run.proofs import ProofCache
from evalpact_runner.run.recorded import offline_routes
from evalpact_runner.run.session import concurrency_for
from evalpact_runner.shapes import Event
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.kept_verdicts import Tally
from evalpact_runner.trial.outcome import TrialResult
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.runner import TrialRunner
from evalpact_runner.trial.trace import works_in

_SCORED = ("passed", "failed")
_JUDGES_ADDRESS = ("grader", "judge", "route", "base_url")


@frozen
class Regraded:
    result: Ended
    changes: tuple[Json, ...] = ()
    """Of the first pass."""
    spent: str | None = None
    """A line on what the regrade itself sent. The bundle's usage holds what was kept too."""


async def regrade(
    parent: StoredBundle,
    contract: Contract,
    out: Path,
    concurrency: int,
    own: bool,
    fresh: bool = False,
) -> Regraded:
    """`own` says that the user made the parent, so the new bundle needs no --trust either."""
    _require_same_system(parent, contract)
    require_free(out)
    return await regrade_into(out, parent, contract, concurrency, own=own, fresh=fresh)


async def regrade_into(
    out: Path,
    parent: StoredBundle,
    contract: Contract,
    concurrency: int,
    *,
    own: bool = False,
    keep_attempts: bool = False,
    fresh: bool = False,
) -> Regraded:
    """`keep_attempts` keeps earlier attempts, and the numbers by which rulings name a record."""
    contract, options = contract.with_clock(parent.run.get("clock")), parent.run["options"]
    tasks = chosen_tasks(contract, None, list(parent.places))
    if [task.id for task in chosen_tasks(contract, options["limit"], options["tasks"])] != [
        task.id for task in tasks
    ]:
        options = options | {"limit": None, "tasks": list(parent.places)}  # The file was reordered.
    unused = {role: route for role, route in offline_routes(contract).items() if role != "judge"}
    async with assemble(contract, unused) as rig:
        proofs = ProofCache(contract, fresh=fresh)
        found = await preflight(rig, tasks, probe_routes=False, proofs=proofs)
        if found.verdict == "refused":
            return Regraded(Ended(found))
        report = _joined(PreflightReport.from_json(parent.preflight or {}), found)
        head = run_header(contract, tasks, options) | {"parent": parent.digest}
        if parent.trace_rules < GRADING_RULES:
            head["trace_rules"] = parent.trace_rules
        tallied = {role: Tally(route) for role, route in rig.routes.items() if role == "judge"}
        rig = evolve(rig, routes={**rig.routes, **tallied})
        runner = TrialRunner(rig, report, RunBudget(contract.budget))
        keep_verdicts = not fresh and _has_same_judge(parent, contract, found)
        at_once = concurrency_for(rig, concurrency)
        again = _Regrader(parent, runner, found, at_once, keep_attempts, keep_verdicts)

        def begin(writer: Writer) -> None:
            write_first_files(writer, contract, tasks, report, head)
            if against := after_regrade(parent, contract):
                writer.write(layout.BASELINE, asdict(against))
            if (parent.folder / layout.BLOBS).is_dir():
                shutil.copytree(parent.folder / layout.BLOBS, writer.folder / layout.BLOBS)
            # Half a regrade must not pass for a run whose other trials are still to be paid for.
            (writer.folder / layout.RUN).unlink()

        with new_bundle(out, encoder_for(contract), begin) as writer:
            try:
                changes = await again.grade(parent.records, writer.trial_writer())
                if parent.second_records:
                    second = writer.trial_writer(f"{layout.SECOND_PASS}/")
                    await again.grade(parent.second_records, second)
            except BaseException:
                shutil.rmtree(out)
                raise
            writer.append(layout.CHANGES, changes)
            writer.append(layout.LOG, parent.log())
            writer.write(layout.RUN, head)
            if own:
                trust.remember(out)
            summary = writer.seal(run_page)
    sent = {role: (tally.requests, tally.tokens) for role, tally in tallied.items()}
    ended = Ended(report, summary, out, runner.run_budget.closed)
    return Regraded(ended, tuple(changes), regrade_spent_text(found, sent))


def _require_same_system(parent: StoredBundle, contract: Contract) -> None:
    stored = parent.require_traces("regrade")
    require_verified(parent)
    changed = contract.changed_since(parent.digests)
    if others := [component for component in changed if component != "grader"]:
        raise InputError(
            f"the contract's {' and '.join(others)} changed, so the stored trials are not its own",
            "change only [grader] and the gold, or start a new run",
        )
    for key in ("route.price", "environment.user.route.price"):
        if member(stored, *key.split(".")) != member(contract.resolved, *key.split(".")):
            raise InputError(
                f"the contract's {key} changed, and the stored costs follow from the old one",
                f"give it as in {layout.CONTRACT} of {parent.path}",
            )


def _has_same_judge(parent: StoredBundle, contract: Contract, found: PreflightReport) -> bool:
    """Whether the contract names the same judge, and the same model answers for it.

    Digests leave a loopback port out, but many a local server answers under any model's name.
    """
    stored, named = (
        (member(comparable(each), "grader", "judge"), member(each, *_JUDGES_ADDRESS))
        for each in (parent.require_traces("regrade"), contract.resolved)
    )
    before, judge = member(parent.preflight, "routes", "judge"), found.routes.get("judge")
    if not (before and judge) or stored != named:
        return False
    answered = (before["models"], before.get("providers", []))
    if answered != (list(judge.models), list(judge.providers)):
        return False
    first = PreflightReport.from_json(parent.preflight or {})
    return not told_apart(contract.endpoints["judge"], first, found)


@frozen
class _Regrader:
    parent: StoredBundle
    runner: TrialRunner
    found: PreflightReport
    concurrency: int
    keep_attempts: bool
    keep_verdicts: bool

    async def grade(self, records: Records, trial_writer: TrialWriter) -> list[Json]:
        """Return the verdicts that changed, in the order of the plan."""
        contract = self.runner.rig.contract
        changes: list[Json] = []
        for earlier in records.superseded() if self.keep_attempts else ():
            trial_writer.add(*earlier, {})

        async def one(stored: tuple[Trial, list[Event]]) -> list[tuple[Trial, TrialResult]]:
            old, events = stored
            attempt = old.attempt if self.keep_attempts else 1
            job = Job(
                contract.task(old.task), old.trial, attempt, self.found.set_aside.get(old.task)
            )
            return [(old, await self._graded(job, old, events))]

        async with aclosing(in_parallel(records.traced(), self.concurrency, one)) as results:
            async for old, new in results:
                trial_writer.add(new.record, new.events, new.blobs)
                if (before := verdict_of(old)) != (after := verdict_of(new.record)):
                    changes.append(
                        {"task": old.task, "trial": old.trial, "before": before, "after": after}
                    )
        return sorted(changes, key=lambda each: (self.parent.places[each["task"]], each["trial"]))

    async def _graded(self, job: Job, old: Trial, events: list[Event]) -> TrialResult:
        if old.stages["execution"].status == "skipped":
            return TrialResult(
                evolve(old, attempt=job.attempt, cluster=job.task.cluster), events, {}
            )
        if job.set_aside:
            return await self.runner.run(job)
        keep = self.keep_verdicts and old.outcome in _SCORED
        new = await self.runner.regrade(job, old, events, self.parent.blob, keep_verdicts=keep)
        is_moved = old.outcome in _SCORED and verdict_of(new.record) != verdict_of(old)
        if not (is_moved and self._is_masked(job, events)):
            return new
        if self.parent.digests["grader"] == self.runner.rig.contract.digests["grader"]:
            return TrialResult(evolve(old, attempt=job.attempt), events, {})
        raise InputError(
            f"the verdict on {old.task} #{old.trial} would move, and a secret was masked in its "
            "work, so the mask may be the cause",
            "start a new run, which grades the work before it is masked",
        )

    def _is_masked(self, job: Job, events: list[Event]) -> bool:
        if not is_own_program(self.runner.rig.contract.resolved):
            return False
        return MASK in repr(works_in(events, job.task.prompt, self.parent.blob))


def _joined(first: PreflightReport, found: PreflightReport) -> PreflightReport:
    """What the parent's preflight found of its routes, with what this one found of the grader."""
    kept = [f for f in first.findings if f.role in ("model", "user")]
    shift = len(first.exchanges)
    added = [evolve(f, exchanges=tuple(n + shift for n in f.exchanges)) for f in found.findings]
    return evolve(
        first,
        findings=(*kept, *added),
        set_aside={**found.set_aside, **first.set_aside},
        routes={**found.routes, **{r: p for r, p in first.routes.items() if r != "judge"}},
        exchanges=first.exchanges + found.exchanges,
    )
