"""Running, resuming and replaying a harness. Each starts it afresh, on the replies so far."""

import asyncio
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import cast

import cattrs
from attrs import asdict, evolve

from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact.preflight import PreflightReport
from evalpact.preflight.checking import preflight
from evalpact.rig import Failure, Rig
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle import layout, trust
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.plan import harness_digests
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.bundle.verify import verify
from evalpact_runner.bundle.writer import Writer, new_bundle, open_writer, require_free
from evalpact_runner.harness.exchanges import Exchanges
from evalpact_runner.harness.records import Records
from evalpact_runner.harness.results import read_results
from evalpact_runner.report.page import run_page
from evalpact_runner.results import Trial
from evalpact_runner.run import execute, resume
from evalpact_runner.run.local import raise_limits
from evalpact_runner.run.options import Ended, Progress, RunOptions
from evalpact_runner.run.proofs import ProofCache
from evalpact_runner.run.recorded import offline_routes
from evalpact_runner.run.replay import Difference, Replayed
from evalpact_runner.run.session import concurrency_for
from evalpact_runner.scaffolds.harness import Harness


async def run_harness(
    contract: Contract, out: Path | None, options: RunOptions, progress: Progress, note: str | None
) -> Ended:
    _require_whole(options.limit, options.tasks, options.workers, options.cluster)
    require_free(folder := out or execute.free_folder(contract.name))
    head = execute.run_header(contract, (), asdict(options))
    source = {"tool": contract.scaffold.options["results"]}
    head |= {"kind": "imported", "imported": source, "note": note}
    head["digests"] = harness_digests(contract, source)
    async with assemble(contract) as rig:
        proofs = ProofCache(contract, fresh=options.fresh)
        report = await preflight(rig, proofs=proofs, tell=progress.checking)
        progress.preflighted(report)
        if report.verdict == "refused":
            return Ended(report)

        def begin(writer: Writer) -> None:
            writer.append(layout.REQUESTS, ())
            execute.write_first_files(writer, contract, (), report, head)

        folder = out or execute.free_folder(contract.name)
        with new_bundle(folder, execute.encoder_for(contract), begin) as writer:
            trust.remember(folder)
            return await _carry_out(rig, report, writer, options.concurrency, progress)


async def resume_harness(folder: Path, asked: resume.ResumeOptions, progress: Progress) -> Ended:
    _require_whole(asked.second_pass, asked.workers, asked.cluster)
    with open_bundle(folder) as bundle, open_writer(folder, Encoder()) as writer:
        bundle.require_intact(allow_unsealed=True)
        first = PreflightReport.from_json(bundle.preflight or {})
        if bundle.digest:
            return Ended(first, bundle.summary(), folder)
        own = asked.contract
        with nullcontext(own) if own else bundle.loaded_contract(asked.overrides) as contract:
            resume.require_unchanged(bundle, as_digested_in(bundle, contract))
            if own is None:
                trust.require_trust(bundle, contract.resolved, live=("model",), trust=asked.trust)
            writer.encoder = execute.encoder_for(contract)
            async with assemble(contract) as rig:
                proofs = ProofCache(contract, fresh=asked.fresh)
                report = await preflight(rig, proofs=proofs, tell=progress.checking)
                progress.preflighted(report)
                if report.verdict == "refused":
                    return Ended(report)
                resume.require_same_route(first, report)
                writer.unseal()
                at_once = asked.concurrency or bundle.run["options"]["concurrency"]
                return await _carry_out(rig, first, writer, at_once, progress)


def as_digested_in(bundle: StoredBundle, contract: Contract) -> Contract:
    """The contract, with digests that also cover what the bundle's harness reported of itself."""
    return evolve(contract, digests=harness_digests(contract, bundle.run["imported"] or {}))


def _require_whole(*flags: object) -> None:
    if any(flags):
        raise InputError(
            "a harness chooses its own tasks, and runs them in one process",
            "leave out --limit, --task, --second-pass, --workers and --cluster",
        )


async def _carry_out(
    rig: Rig, report: PreflightReport, writer: Writer, at_once: int, progress: Progress
) -> Ended:
    """A run that halts stays unsealed, since only the results say which trials it holds."""
    raise_limits()
    folder, contract = writer.folder, rig.contract
    exchanges = Exchanges(rig, report, folder, writer.encoder, concurrency_for(rig, at_once))
    progress.started(folder, 0)
    progress.checking("the harness", 0, 0)
    exchanges.tell = lambda count: progress.checking(f"the harness, request {count:,}", 0, 0)
    with tempfile.TemporaryDirectory(prefix="evalpact-") as out:
        scorer = contract.scaffold.options.get("scorer")
        work = asyncio.create_task(_results(rig, exchanges, Path(out), scorer))
        stop, limit = asyncio.create_task(progress.stop.wait()), contract.budget.run_timeout_s
        try:
            await asyncio.wait([work, stop], timeout=limit, return_when="FIRST_COMPLETED")
        finally:
            work.cancel()
            stop.cancel()
            await asyncio.wait([work, stop])
        halted = None if work.cancelled() else work.exception()
        if work.cancelled() and progress.stop.is_set():
            halted = Failure("run.interrupted", "stopped by a signal")
        elif work.cancelled():
            halted = Failure("budget.run-time", f"the harness ran for {limit:g} s")
        _keep_files(writer, Path(out))
        if isinstance(halted, Failure):
            progress.notice(exchanges.spent())
            return Ended(report, StoredBundle(folder).summary(), folder, halted)
        await _write(writer, contract, work.result())
    return Ended(report, writer.seal(run_page), folder)


async def _results(rig: Rig, exchanges: Exchanges, out: Path, scorer: str | None) -> Records:
    harness = cast(Harness, rig.scaffold)
    harness.last_error = ""
    await harness.run(out, exchanges.answer)
    try:
        found = read_results(out, rig.contract.scaffold.options["results"], scorer)
    except InputError as error:
        raise harness.failure(": ".join(filter(None, (error.message, error.fix)))) from None
    records = Records(found, exchanges)
    await records.require_whole(rig.contract.grader.min_coverage)
    return records


def _keep_files(writer: Writer, out: Path) -> None:
    folder = writer.folder
    shutil.rmtree(folder / layout.HARNESS, ignore_errors=True)
    for path in (each for each in out.rglob("*") if each.is_file() and not each.is_symlink()):
        copy = folder / layout.HARNESS / path.relative_to(out)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(writer.encoder.blob(path.read_bytes()))


async def _write(writer: Writer, contract: Contract, records: Records) -> None:
    """Write the trials, in place of any that a crash left."""
    bundle = StoredBundle(folder := writer.folder)
    is_own = trust.is_own(bundle)
    for name in (layout.PLANNED, layout.TRIALS, layout.TRACES):
        os.truncate(folder / name, 0)
    found, trial_writer = records.found, writer.trial_writer()
    results = records.each()
    tasks = dict.fromkeys(trial.task for trial in found.trials)
    source = dict(found.source)
    grader = contract.grader
    plan = evolve(found.plan, min_coverage=grader.min_coverage, gates=grader.gates)
    head = bundle.run | {"plan": cattrs.unstructure(plan), "imported": source}
    head["digests"] = harness_digests(contract, source)
    # The plan goes first, so that a crash leaves no record that was not planned.
    writer.write(layout.RUN, head)
    writer.append(layout.PLANNED, ({"task": t, "digest": found.digests.get(t)} for t in tasks))
    try:
        async for result in results:
            trial_writer.add(result.record, result.events, result.blobs)
        source["notes"] = [*source["notes"], *records.notes()]
        untied = records.untied()
        if untied["requests"]:
            source["untied"] = untied
        writer.write(layout.RUN, head)
    finally:
        if is_own:
            trust.remember(folder)


async def replay_harness(bundle: StoredBundle, is_trusted: bool) -> Replayed:
    bundle.require_intact()
    report = PreflightReport.from_json(bundle.preflight or {})
    with bundle.loaded_contract() as contract, tempfile.TemporaryDirectory() as out:
        trust.require_trust(bundle, contract.resolved, live=(), trust=is_trusted)
        async with assemble(contract, offline_routes(contract)) as rig:
            exchanges = Exchanges(rig, report, bundle.folder, None, 1)
            scorer = (bundle.run["imported"] or {}).get("scorer")
            try:
                records = await _results(rig, exchanges, Path(out), scorer)
                again = [each.record async for each in records.each()]
                differences = _differences(_verdicts(bundle.trials()), _verdicts(again))
            except Failure as halt:
                differences = (Difference("harness", 0, 0, "outcome", "a score", str(halt), True),)
    verified = verify(bundle.folder)
    return Replayed(
        trials=bundle.plan.planned,
        grading_rules=bundle.grading_rules,
        differences=differences,
        corrections=(),
        rewordings=(),
        problems=verified.problems,
        pending=verified.pending or 0,
    )


def _verdicts(trials: Iterable[Trial]) -> dict[str, str]:
    """By task. Its trials send equal requests, so they may get the replies in another order."""
    found: defaultdict[str, list[str]] = defaultdict(list)
    for trial in trials:
        found[trial.task].append(f"{trial.cause or trial.outcome} with {trial.score}")
    return {task: ", ".join(sorted(each)) for task, each in found.items()}


def _differences(old: dict[str, str], new: dict[str, str]) -> tuple[Difference, ...]:
    return tuple(
        Difference(task, 0, 0, "outcome", old.get(task, "absent"), new.get(task, "absent"), True)
        for task in old | new
        if old.get(task) != new.get(task)
    )
