"""Running a contract, or repeating the run of a bundle."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from attrs import evolve, frozen

from evalpact.contract.agent_files import is_harness
from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact_runner.api.arguments import (
    BundleSource,
    FilePath,
    HasBundle,
    optional_path,
    path_of,
    require_counts,
    require_margin,
    task_ids,
)
from evalpact_runner.api.console import Console, Work, console_for
from evalpact_runner.api.loading import Overrides, Source, load_and_warn, stored_contract
from evalpact_runner.api.run_result import RunResult, result_of
from evalpact_runner.api.wording import public, python_errors
from evalpact_runner.bundle.installed import as_installed
from evalpact_runner.bundle.reader import is_bundle, open_bundle
from evalpact_runner.bundle.trust import require_trust
from evalpact_runner.run.against import plan_against
from evalpact_runner.run.execute import execute
from evalpact_runner.run.options import Ended, Progress, RunOptions
from evalpact_runner.run.suite import is_suite as is_suite

_LONGEST_NOTE = 10_000


@public
def run_contract(
    contract: Source | BundleSource,
    out: FilePath | None = None,
    *,
    set: Overrides = (),
    concurrency: int = 8,
    limit: int | None = None,
    tasks: Iterable[str] = (),
    against: BundleSource | None = None,
    margin: float | None = None,
    seed: int | None = None,
    audit: bool = False,
    fresh: bool = False,
    note: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    trust: bool = False,
    progress: bool | Console = True,
) -> RunResult:
    """Preflight a contract, run its trials and seal a bundle.

    Args:
        contract: A path, a dict or a loaded contract. Or a bundle, to repeat its run.
        out: A new folder for the bundle. The default is the first free `runs/NAME-0001`.
        set: Keys of the contract to override, as in `{"model.temperature": 0}`.
        concurrency: The most trials under way at once.
        limit: Take only so many tasks, from the first.
        tasks: Take only the tasks with these ids.
        against: Give a verdict against this bundle, and stop at a proven fall.
        margin: Pass only if a fall of more than this, such as 0.05, is ruled out.
        seed: Of the order of tasks under `against`.
        audit: Audit the grader first, and keep the audit in the bundle.
        fresh: Prove the routes again, and take nothing from an earlier proof.
        note: A few words on this run, such as what you changed. `evalpact view` lists them.
        workers: Run the trials in so many local processes.
        cluster: Run the trials on the workers of the Dask scheduler at this address.
        trust: Let a bundle made elsewhere run its code and use its keys.
        progress: Show a live line in a terminal or a notebook.

    If the preflight refuses, the result says why, and has no summary. Ctrl-C seals the bundle,
    for `resume`, and then raises KeyboardInterrupt.
    """
    options = run_options(concurrency, limit, tasks, workers, cluster, fresh=fresh)
    baseline = _Baseline(against, margin, seed)
    asked = _Asked(contract, out, set, options, baseline, audit, trust, checked_note(note))
    with console_for(progress) as console, _prepared(asked, console) as work:
        return result_of(console.wait_for("audit" if audit else "preflight", work))


async def run_contract_async(
    contract: Source | BundleSource,
    out: FilePath | None = None,
    *,
    set: Overrides = (),
    concurrency: int = 8,
    limit: int | None = None,
    tasks: Iterable[str] = (),
    against: BundleSource | None = None,
    margin: float | None = None,
    seed: int | None = None,
    audit: bool = False,
    fresh: bool = False,
    note: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    trust: bool = False,
    progress: bool | Console = True,
) -> RunResult:
    """As `run_contract`, on the running event loop. Cancelling it leaves a bundle that resumes."""
    with python_errors():
        options = run_options(concurrency, limit, tasks, workers, cluster, fresh=fresh)
        baseline = _Baseline(against, margin, seed)
        asked = _Asked(contract, out, set, options, baseline, audit, trust, checked_note(note))
        with console_for(progress) as console, _prepared(asked, console) as work:
            return result_of(await console.carry_out("audit" if audit else "preflight", work))


def run_options(
    concurrency: int,
    limit: int | None,
    tasks: Iterable[str],
    workers: int | None,
    cluster: str | None,
    *,
    fresh: bool = False,
) -> RunOptions:
    require_counts(concurrency=concurrency, limit=limit, workers=workers)
    return RunOptions(
        concurrency=concurrency,
        limit=limit,
        tasks=task_ids(tasks),
        workers=workers,
        cluster=cluster,
        fresh=fresh,
    )


def checked_note(note: str | None) -> str | None:
    """The note as it is stored. Bytes of a command line that are not UTF-8 are spelled out."""
    if note is None:
        return None
    if not isinstance(note, str) or len(note) > _LONGEST_NOTE:
        raise InputError(
            f"the note is not a text of at most {_LONGEST_NOTE:,} characters", "give a few words"
        )
    return note.encode(errors="backslashreplace").decode()


@frozen
class _Baseline:
    bundle: BundleSource | None
    margin: float | None
    seed: int | None

    def __attrs_post_init__(self) -> None:
        if self.bundle is None and (self.margin, self.seed) != (None, None):
            raise InputError("--margin and --seed need a baseline", "add --against BASELINE")
        require_margin(self.margin)


@frozen
class _Asked:
    contract: Source | BundleSource
    out: FilePath | None
    overrides: Overrides
    options: RunOptions
    baseline: _Baseline
    audit: bool
    trust: bool
    note: str | None


@contextmanager
def _prepared(asked: _Asked, console: Console) -> Iterator[Work[Ended]]:
    """Do all that needs no event loop, and give the work that does."""
    with ExitStack() as stack:
        given, options, baseline = asked.contract, asked.options, asked.baseline
        if isinstance(given, HasBundle):
            given = given.bundle_path()
        if isinstance(given, str | os.PathLike) and is_bundle(Path(given)):
            contract, options = stack.enter_context(_repeated(Path(given), asked))
        else:
            contract = load_and_warn(given, asked.overrides, console)
        if is_harness(contract.resolved):
            yield _harness_work(contract, options, asked)
            return
        against = None
        if baseline.bundle is not None:
            path, seed = path_of(baseline.bundle), baseline.seed or 0
            against = plan_against(path, contract, options, baseline.margin, seed)

        async def work(progress: Progress) -> Ended:
            found = None
            if asked.audit:
                # Imported late, since most runs have no audit.
                from evalpact_runner.audit.auditing import AuditOptions, audit

                chosen = AuditOptions(limit=options.limit, tasks=options.tasks)
                found = await audit(contract, chosen, progress.advance)
            out = optional_path(asked.out)
            return await execute(contract, out, options, progress, found, against, asked.note)

        yield work


def _harness_work(contract: Contract, options: RunOptions, asked: _Asked) -> Work[Ended]:
    from evalpact_runner.harness.driver import run_harness  # Late, since few runs need it.

    if asked.audit or asked.baseline.bundle is not None:
        raise InputError(
            "--audit and --against need the tasks beforehand, and a harness has its own",
            "run it without them, and then use evalpact compare",
        )
    return lambda shown: run_harness(contract, optional_path(asked.out), options, shown, asked.note)


@contextmanager
def _repeated(path: Path, asked: _Asked) -> Iterator[tuple[Contract, RunOptions]]:
    """A bundle's contract, with the tasks that it ran unless others are asked for."""
    with open_bundle(path) as earlier:
        earlier.require_intact(allow_unsealed=True)
        with stored_contract(earlier, asked.overrides) as contract:
            live = tuple(contract.endpoints)
            require_trust(earlier, contract.resolved, live=live, trust=asked.trust)
            options, before = asked.options, earlier.run["options"]
            if not (options.limit or options.tasks):
                options = evolve(
                    options,
                    limit=before["limit"],
                    tasks=tuple(before["tasks"]),
                    rerun_of=before.get("rerun_of"),
                )
            yield as_installed(contract), options
