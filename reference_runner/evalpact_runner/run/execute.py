"""A whole run: the preflight, the trials and the seal."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from attrs import asdict

from evalpact.contract.agent_files import is_harness, is_own_program
from evalpact.contract.agent_secrets import AgentSecrets
from evalpact.contract.describe.permissions import permissions
from evalpact.contract.types import Contract, Task
from evalpact.errors import InputError
from evalpact.preflight import PreflightReport
from evalpact.preflight.checking import preflight
from evalpact.resources import Json
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle import layout, provenance, trust
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.plan import chosen_tasks, plan_for, planned_lines
from evalpact_runner.bundle.writer import Writer, new_bundle, new_run_header, require_free
from evalpact_runner.run.against import in_order
from evalpact_runner.run.options import Ended, Progress, RunOptions
from evalpact_runner.run.proofs import ProofCache
from evalpact_runner.run.sealing import Sealer
from evalpact_runner.run.session import RunSession, require_distributable
from evalpact_runner.shapes import RunHeader
from evalpact_runner.stats.betting import Against, Bettor
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.runner import TrialRunner


async def execute(
    contract: Contract,
    out: Path | None = None,
    options: RunOptions | None = None,
    progress: Progress | None = None,
    audit: Json | None = None,
    against: Against | None = None,
    note: str | None = None,
) -> Ended:
    """Without `out`, the bundle goes to the first free `runs/NAME-0001`."""
    if is_harness(contract.resolved):
        raise InputError("this command cannot run a harness", "use evalpact run, and then compare")
    options, progress = options or RunOptions(), progress or Progress()
    # A little early, or the state-diff check would take it for a reading of the real clock.
    contract = contract.with_clock(f"{datetime.now(UTC) - timedelta(seconds=2):%Y-%m-%dT%H:%M:%SZ}")
    tasks = chosen_tasks(contract, options.limit, options.tasks)
    head = run_header(contract, tasks, asdict(options))
    if note:
        head["note"] = note
    require_distributable(contract, options)
    require_free(out or free_folder(contract.name))
    async with assemble(contract) as rig:
        proofs = ProofCache(contract, fresh=options.fresh)
        report = await preflight(rig, tasks, proofs=proofs, tell=progress.checking)
        progress.preflighted(report)
        if report.verdict == "refused":
            return Ended(report)
        folder = out or free_folder(contract.name)

        def begin(writer: Writer) -> None:
            if audit:
                writer.write(layout.AUDIT, audit)
            if against:
                writer.write(layout.BASELINE, asdict(against))
            write_first_files(writer, contract, tasks, report, head)

        with new_bundle(folder, encoder_for(contract), begin) as writer:
            trust.remember(folder)
            runner = TrialRunner(rig, report, RunBudget(contract.budget))
            bettor = Bettor(against, contract.budget.trials) if against else None
            trial_writer, sealer = writer.trial_writer(), Sealer.of_new_run(writer, contract, tasks)
            session = RunSession(runner, writer, trial_writer, options, progress, bettor, sealer)
            jobs = (
                Job(task, number, set_aside=report.set_aside.get(task.id))
                for task in in_order(tasks, against)
                for number in range(contract.budget.trials)
            )
            progress.started(folder, len(tasks) * contract.budget.trials)
            return await session.run_and_seal(jobs)


def free_folder(name: str) -> Path:
    stem = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:110] or "run"  # An import names itself.
    folders = (Path("runs", f"{stem}-{number:04}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def encoder_for(contract: Contract) -> Encoder:
    variables = permissions(contract.resolved).key_variables
    if not is_own_program(contract.resolved):
        return Encoder(variables)
    return Encoder(variables, AgentSecrets(contract).masked)


def run_header(contract: Contract, tasks: Sequence[Task], options: Json) -> RunHeader:
    return new_run_header(
        "run",
        contract.name,
        plan_for(contract, tasks, rerun=bool(options.get("rerun_of"))),
        digest=contract.digest,
        digests=dict(contract.digests),
        model=contract.model.id,
        aggregates=contract.resolved.get("aggregates", {}),
        subset=len(tasks) < len(contract.tasks) or bool(contract.resolved["spec"].get("subset")),
        clock=contract.environment.clock,
        options=options,
        source=str(contract.source),
        git=provenance.git_state(contract.source),
    )


def write_first_files(
    writer: Writer,
    contract: Contract,
    tasks: Sequence[Task],
    report: PreflightReport,
    head: RunHeader,
) -> None:
    writer.keep_contract(contract)
    writer.write(layout.PREFLIGHT, report.to_json())
    writer.append(layout.PLANNED, planned_lines(contract, tasks))
    for name in (layout.TRIALS, layout.TRACES, layout.LOG):
        writer.append(name, ())
    answered = report.routes["model"].models if "model" in report.routes else ()
    writer.write(layout.RUN, head | {"model": head["model"] or ", ".join(answered)})
