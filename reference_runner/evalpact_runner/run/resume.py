"""Going on with a run: pending trials, unscored ones, or a second pass at route failures."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

from attrs import evolve, field, frozen

from evalpact.contract.agent_files import is_own_program
from evalpact.contract.compact import where
from evalpact.contract.schema.nodes import member
from evalpact.contract.types import Contract, Task
from evalpact.errors import InputError
from evalpact.preflight import PreflightReport
from evalpact.preflight.checking import preflight
from evalpact.preflight.fingerprint import told_apart
from evalpact.preflight.report import Exclusion
from evalpact.rig import Rig
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.installed import as_installed
from evalpact_runner.bundle.layout import DamagedBundle
from evalpact_runner.bundle.plan import chosen_tasks
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.bundle.records import Records
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.bundle.trust import require_trust
from evalpact_runner.bundle.writer import Writer, open_writer
from evalpact_runner.results import Trial
from evalpact_runner.run.against import in_order
from evalpact_runner.run.execute import encoder_for
from evalpact_runner.run.executor import Result, Results, in_batches
from evalpact_runner.run.options import Ended, Progress, RunOptions
from evalpact_runner.run.proofs import ProofCache
from evalpact_runner.run.session import RunSession, concurrency_for, require_distributable
from evalpact_runner.run.upgrade import finish_swap, regrade_in_place
from evalpact_runner.scaffolds.command.snapshot import as_resumed
from evalpact_runner.shapes import Event
from evalpact_runner.stats.betting import Bettor
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.runner import TrialRunner
from evalpact_runner.trial.spend import charged

Key = tuple[str, int]

_STATED = (
    *("name", "spec", "grader.gates", "grader.not_checked"),
    *("route.price", "grader.judge.route.price", "environment.user.route.price"),
)
"""No digest covers all of these, but the plan, the costs and the reports follow from them."""
_LIMITS = ("run_tokens", "run_cost", "run_timeout_s")


@frozen(kw_only=True)
class ResumeOptions:
    concurrency: int | None = None
    """None keeps the run's own."""
    workers: int | None = None
    cluster: str | None = None
    overrides: Sequence[str] = ()
    second_pass: bool = False
    trust: bool = False
    fresh: bool = False
    contract: Contract | None = None
    """The user's own copy, to go on with in place of the bundle's."""


async def resume(
    folder: Path, asked: ResumeOptions | None = None, progress: Progress | None = None
) -> Ended:
    asked = asked or ResumeOptions()
    with open_bundle(folder) as bundle, open_writer(folder, Encoder()) as writer:
        bundle.require_traces("resume")
        if finish_swap(folder):
            bundle = StoredBundle(folder)
        bundle.require_intact(allow_unsealed=True)
        own = asked.contract
        with nullcontext(own) if own else bundle.loaded_contract(asked.overrides) as contract:
            require_unchanged(bundle, contract)
            if own is None:
                live = tuple(contract.endpoints)
                require_trust(bundle, contract.resolved, live=live, trust=asked.trust)
                contract = as_installed(contract)
                require_unchanged(bundle, contract)
            writer.encoder = encoder_for(contract)
            return await _Resumer(bundle, contract, writer, asked, progress or Progress()).go()


def differences(bundle: StoredBundle, contract: Contract) -> list[str]:
    """The components that have another digest or, if none has, the other keys that changed."""
    return contract.changed_since(bundle.digests) or _other_keys(bundle, contract)


def _other_keys(bundle: StoredBundle, contract: Contract) -> list[str]:
    return [
        key
        for key in _STATED
        if member(bundle.contract, *key.split(".")) != member(contract.resolved, *key.split("."))
    ]


def require_unchanged(bundle: StoredBundle, contract: Contract) -> None:
    if changed := contract.changed_since(bundle.digests):
        raise InputError(
            f"the contract's {' and '.join(changed)} changed since {bundle.name} was started",
            "undo the change, or start a new run: one bundle holds one contract",
        )
    if keys := _other_keys(bundle, contract):
        raise InputError(
            f"the contract's {keys[0]} changed, and {bundle.name} would go on stating the old one",
            "set only a loopback port, a key variable or a run-wide limit. "
            "To change a gate, use evalpact regrade",
        )


def require_same_route(first: PreflightReport, report: PreflightReport) -> None:
    if told_apart(first.fingerprint, report.fingerprint):
        raise InputError(
            "the route's fingerprint is not the one that the run started with",
            "serve the same weights at the same precision, or start a new run",
        )


def _going_on(bundle: StoredBundle, contract: Contract) -> Contract:
    if not is_own_program(contract.resolved):
        return contract
    # The start is stated in whole seconds, rounded down.
    return as_resumed(contract, datetime.fromisoformat(bundle.run["started"]).timestamp() + 1)


@frozen
class _Remaining:
    """What a bundle still needs."""

    run_again: dict[Key, int] = field(factory=dict)
    """With the attempt to record."""
    grade_again: set[Key] = field(factory=set)


class _Resumer:
    def __init__(
        self,
        bundle: StoredBundle,
        contract: Contract,
        writer: Writer,
        asked: ResumeOptions,
        progress: Progress,
    ) -> None:
        self._bundle, self._contract, self._writer = bundle, contract, writer
        self._asked, self._progress = asked, progress
        given = bundle.run["options"]
        self._tasks = in_order(
            chosen_tasks(contract, given["limit"], given["tasks"]), bundle.against
        )
        self._first = PreflightReport.from_json(bundle.preflight or {})
        self._options = RunOptions(
            concurrency=asked.concurrency or given["concurrency"],
            workers=asked.workers,
            cluster=asked.cluster,
        )

    async def go(self) -> Ended:
        bundle = self._bundle
        if not (bundle.folder / layout.TRACES).is_file():
            raise DamagedBundle(f"{layout.TRACES} is missing")
        require_distributable(self._contract, self._options)
        left = self._left()
        tasks = where(self._tasks, lambda task: next(self._numbers(task, left), None) is not None)
        if bundle.digest and not tasks and not left.grade_again:
            return Ended(self._first, bundle.summary(), bundle.folder)
        if bundle.grading_rules < GRADING_RULES:
            return await self._go_after_regrading()
        return await self._go_on(left, tasks)

    async def _go_after_regrading(self) -> Ended:
        """One bundle has one set of rules, so the stored trials come under today's first."""
        bundle, contract, writer = self._bundle, self._contract, self._writer
        done = await regrade_in_place(bundle, contract, writer, self._options.concurrency)
        if done.result.summary is None:
            return done.result
        rest = _Resumer(StoredBundle(bundle.folder), contract, writer, self._asked, self._progress)
        return evolve(await rest.go(), corrected=done.changes)

    async def _go_on(self, left: _Remaining, tasks: Sequence[Task]) -> Ended:
        bundle, writer = self._bundle, self._writer
        contract = _going_on(bundle, self._contract).with_clock(bundle.run.get("clock"))
        async with assemble(contract) as rig:
            report = await self._preflight(rig, tasks)
            # A preflight of nothing but tasks that were set aside before refuses them again.
            if report.verdict == "refused" and not all(
                task.id in self._first.set_aside and self._set_aside(task, report) for task in tasks
            ):
                return Ended(report)
            if bundle.digest and not left.grade_again and not any(self._jobs(left, report)):
                return Ended(self._first, bundle.summary(), bundle.folder)
            previous = bundle.digest
            writer.unseal()
            trial_writer = writer.trial_writer()
            cut = trial_writer.recover()
            if self._asked.second_pass or bundle.second_records:
                second = writer.trial_writer(f"{layout.SECOND_PASS}/")
                cut += second.recover()
                trial_writer = second if self._asked.second_pass else trial_writer
            found = report.to_json() if tasks else None
            budget = self._contract.resolved["budget"]
            limits = {key: budget[key] for key in _LIMITS if key in budget}
            writer.log("resume", previous=previous, torn_bytes=cut, preflight=found, limits=limits)
            bundle.forget()
            # The first preflight says which model must answer, however long ago that was.
            runner = TrialRunner(rig, self._first, self._run_budget())
            left = self._left()
            session = RunSession(
                runner, writer, trial_writer, self._options, self._progress, self._bettor(left)
            )
            total = len(left.grade_again) + sum(1 for _ in self._jobs(left, report))
            self._progress.started(bundle.folder, total)
            jobs = self._jobs_then_forget(left, report)
            result = await session.run_and_seal(jobs, self._regrade(runner, left))
            return evolve(result, preflight=report)

    def _bettor(self, left: _Remaining) -> Bettor | None:
        """A run that has proven its fall is resumed for its whole score, so it stops no more."""
        bundle = self._bundle
        if bundle.against is None or self._asked.second_pass:
            return None
        if (found := bundle.verdict()) and found["verdict"] == "fail":
            return None
        bettor = Bettor(bundle.against, bundle.plan.trials)
        for trial in bundle.trials():
            key = trial.task, trial.trial
            if key not in left.run_again and key not in left.grade_again:
                bettor.add(trial)
        return bettor

    async def _preflight(self, rig: Rig, tasks: Sequence[Task]) -> PreflightReport:
        if not tasks:
            return self._first
        proofs = ProofCache(self._contract, fresh=self._asked.fresh)
        report = await preflight(rig, tasks, proofs=proofs, tell=self._progress.checking)
        self._progress.preflighted(report)
        if report.verdict != "refused" and rig.tools != self._first.tools:
            raise InputError(
                "the environment's tools are not those that the run started with",
                "bring back the server's earlier version, or start a new run",
            )
        require_same_route(self._first, report)
        return report

    def _records(self) -> Records:
        """Those of the pass under way."""
        return (self._asked.second_pass and self._bundle.second_records) or self._bundle.records

    def _left(self) -> _Remaining:
        left, bundle = _Remaining(), self._bundle
        if self._asked.second_pass:
            self._require_first_pass()
            left.run_again.update({(t.task, t.trial): 1 for t in bundle.route_failures()})
            if bundle.second_records is None:
                return left
            for trial in bundle.second_records.current():
                left.run_again.pop((trial.task, trial.trial), None)
        for trial in self._records().unscored():
            if trial.cause != "spec.open-question":
                if trial.stages and trial.stages["grading"].status == "failed":
                    left.grade_again.add((trial.task, trial.trial))
                else:
                    left.run_again[trial.task, trial.trial] = trial.attempt + 1
        return left

    def _require_first_pass(self) -> None:
        if sum(1 for _ in self._bundle.trials()) < self._bundle.plan.planned:
            raise InputError(
                "the first pass still has pending trials", "resume without --second-pass first"
            )

    def _numbers(self, task: Task, left: _Remaining) -> Iterator[int]:
        for number in range(self._contract.budget.trials):
            if (task.id, number) in left.run_again or not self._bundle.records.has(task.id, number):
                yield number

    def _jobs(self, left: _Remaining, report: PreflightReport) -> Iterator[Job]:
        for task in self._tasks:
            aside = self._set_aside(task, report)
            for number in self._numbers(task, left):
                attempt = left.run_again.get((task.id, number))
                if not (attempt and aside):  # Else the record would only say the same again.
                    yield Job(task, number, attempt or 1, aside)

    def _set_aside(self, task: Task, report: PreflightReport) -> Exclusion | None:
        """What the route can carry was settled at the start. The evaluator's side may heal."""
        first, now = self._first.set_aside.get(task.id), report.set_aside.get(task.id)
        if first and first.cause == "route.unsupported":
            return first
        return now if now and now.cause != "route.unsupported" else None

    def _jobs_then_forget(self, left: _Remaining, report: PreflightReport) -> Iterator[Job]:
        yield from self._jobs(left, report)
        self._bundle.forget()  # The seal reads the plan again, and a long run's takes much memory.

    def _regrade(self, runner: TrialRunner, left: _Remaining) -> Results:
        async def one(stored: tuple[Trial, list[Event]]) -> list[Result]:
            old, events = stored
            if (old.task, old.trial) not in left.grade_again or runner.run_budget.closed:
                return []
            job = Job(self._contract.task(old.task), old.trial, old.attempt + 1)
            return [await runner.regrade(job, old, events, self._bundle.blob)]

        stored = self._records().traced() if left.grade_again else iter(())
        return in_batches(stored, concurrency_for(runner.rig, self._options.concurrency), one)

    def _run_budget(self) -> RunBudget:
        """What earlier sessions spent: at least their records, and more if they logged more."""
        budget, bundle = self._contract.budget, self._bundle
        tokens, cost = 0, 0.0
        for records in filter(None, (bundle.records, bundle.second_records)):
            for line in records.current_json():
                spends = {"model": line.get("usage") or {}, **line.get("side_usage", {})}
                for role, spend in spends.items():
                    tokens += (spend.get("input_tokens") or 0) + (spend.get("output_tokens") or 0)
                    endpoint = self._contract.endpoints[role]
                    models = line.get("models") if role == "model" else None
                    for name, used in (models or {endpoint.model.id: spend}).items():
                        cost += charged(used, endpoint.price_of(name))
        for entry in bundle.log():
            tokens, cost = max(tokens, entry.get("tokens", 0)), max(cost, entry.get("cost", 0))
        return RunBudget(budget, tokens, cost)
