"""Applying another grader to stored trials, with no call to the model under test."""

import shutil
from pathlib import Path

from attrs import evolve, frozen

from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact.preflight import PreflightReport, preflight
from evalpact.resources import Json
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle import layout, trust
from evalpact_runner.bundle.plan import chosen_tasks
from evalpact_runner.bundle.reader import Bundle
from evalpact_runner.bundle.writer import Writer, new_bundle, require_free
from evalpact_runner.report.page import run_page
from evalpact_runner.results import Trial
from evalpact_runner.run.execute import begin_bundle, encoder_for, head_for
from evalpact_runner.run.local import in_parallel
from evalpact_runner.run.options import RunResult
from evalpact_runner.run.replay import silent_routes
from evalpact_runner.run.sitting import concurrency_for
from evalpact_runner.trial.meter import Meter
from evalpact_runner.trial.runner import Finished, Job, TrialRunner


@frozen
class Regraded:
    result: RunResult
    changes: tuple[Json, ...] = ()


async def regrade(
    parent: Bundle, contract: Contract, out: Path, concurrency: int = 8, own: bool = True
) -> Regraded:
    """`own` says that the user wrote the contract, so the new bundle needs no --trust here."""
    _require_same_system(parent, contract)
    require_free(out)
    options = parent.run["options"]
    tasks = chosen_tasks(contract, None, list(parent.places))
    if [task.id for task in chosen_tasks(contract, options["limit"], options["tasks"])] != [
        task.id for task in tasks
    ]:
        options = options | {"limit": None, "tasks": list(parent.places)}  # The file was reordered.
    unused = {role: route for role, route in silent_routes(contract).items() if role != "judge"}
    async with assemble(contract, unused) as rig:
        found = await preflight(rig, tasks, probe_routes=False)
        if found.verdict == "refused":
            return Regraded(RunResult(found))
        report = _joined(PreflightReport.from_json(parent.preflight or {}), found)
        head = head_for(contract, tasks, options) | {"parent": parent.digest}
        runner, by_id = TrialRunner(rig, report, Meter(contract.budget)), {t.id: t for t in tasks}
        changes: list[Json] = []

        def begin(writer: Writer) -> None:
            begin_bundle(writer, contract, tasks, report, head)
            if (parent.folder / layout.BLOBS).is_dir():
                shutil.copytree(parent.folder / layout.BLOBS, writer.folder / layout.BLOBS)

        with new_bundle(out, encoder_for(contract), begin) as writer:
            if own:
                trust.remember(out)
            ledger = writer.ledger()

            async def one(stored: tuple[Trial, list[Json]]) -> None:
                old, events = stored
                job = Job(by_id[old.task], old.trial, 1, found.set_aside.get(old.task))
                new = await _graded(runner, job, old, events, parent)
                ledger.add(new.record, new.events, new.blobs)
                if (before := _verdict(old)) != (after := _verdict(new.record)):
                    changes.append(
                        {"task": old.task, "trial": old.trial, "before": before, "after": after}
                    )

            try:
                await in_parallel(parent.records.traced(), concurrency_for(rig, concurrency), one)
            except BaseException:
                # Half a regrade would look like a run whose other trials are still to be paid for.
                shutil.rmtree(out)
                raise
            changes.sort(key=lambda change: (parent.places[change["task"]], change["trial"]))
            writer.append(layout.CHANGES, changes)
            for entry in parent.log():
                writer.append(layout.LOG, [entry])
            summary = writer.seal(run_page)
    return Regraded(RunResult(report, summary, out, runner.meter.closed), tuple(changes))


def _require_same_system(parent: Bundle, contract: Contract) -> None:
    parent.require_traces("regrade")
    parent.require_intact()
    changed = [c for c, digest in contract.digests.items() if parent.run["digests"][c] != digest]
    if others := [component for component in changed if component != "grader"]:
        raise InputError(
            f"the contract's {' and '.join(others)} changed, so the stored trials are not its own",
            "change only [grader] and the gold, or start a new run",
        )


async def _graded(
    runner: TrialRunner, job: Job, old: Trial, events: list[Json], parent: Bundle
) -> Finished:
    if old.stages["execution"].status == "skipped":
        return Finished(evolve(old, attempt=1), events, {})
    if job.set_aside:
        return await runner.run(job)
    return await runner.grade_again(job, old, events, parent.blob)


def _verdict(trial: Trial) -> Json:
    return {"outcome": trial.outcome, "score": trial.score, "cause": trial.cause}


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
