"""Running the tasks that failed again, after a fix."""

from collections import defaultdict
from pathlib import Path

from attrs import evolve, frozen

from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact.phrases import listed, plural
from evalpact.resources import Json
from evalpact_runner.api.arguments import BundleSource, FilePath, optional_path, path_of
from evalpact_runner.api.console import Console, console_for
from evalpact_runner.api.loading import Overrides, Source, load_and_warn
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.run_result import RunResult, result_of
from evalpact_runner.api.running import checked_note, run_options
from evalpact_runner.api.wording import public, typed
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.bundle.trust import is_own
from evalpact_runner.run.execute import execute

_NAMED = 10


@frozen(kw_only=True, repr=False)
class Rerun(Printed):
    """What became of the tasks that had failed."""

    name: str
    """Of the earlier bundle."""
    failed: tuple[str, ...]
    """The tasks that failed in it."""
    unsettled: int
    """How many of its other tasks have a trial that is unscored or pending."""
    run: RunResult | None = None
    """None if no task had failed."""

    @property
    def now_pass(self) -> list[str]:
        summary = self.run.summary if self.run else None
        return list(summary["rerun"]["now_pass"]) if summary else []

    @property
    def still_fail(self) -> list[str]:
        """Each task that failed before, and was not seen to pass now."""
        passing = frozenset(self.now_pass)
        return [task for task in self.failed if task not in passing]

    def to_json(self) -> Json:
        if self.run:
            return self.run.to_json()
        return {"score": None, "rerun": {"now_pass": [], "still_fail": []}}

    def text(self) -> str:
        return self.run.text() if self.run else f"no task failed in {self.name}, so nothing was run"


@public
def rerun(
    bundle: BundleSource,
    contract: Source | None = None,
    out: FilePath | None = None,
    *,
    set: Overrides = (),
    concurrency: int = 8,
    fresh: bool = False,
    note: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool | Console = True,
) -> Rerun:
    """Run the tasks that failed in a bundle again, and say which now pass. It gives no score.

    Without `contract`, the file that the bundle was run from is read, as it is now.
    """
    options = run_options(concurrency, None, (), workers, cluster, fresh=fresh)
    path, note = path_of(bundle), checked_note(note)
    with console_for(progress) as console:
        with open_bundle(path) as earlier:
            if earlier.is_harness:
                earlier.require_traces("rerun")
            earlier.require_intact(allow_unsealed=True)
            failed, unsettled = _failed(earlier)
            found = Rerun(name=earlier.name, failed=tuple(failed), unsettled=unsettled)
            if unsettled:
                left = f"{plural(unsettled, 'task')} with no failure and trials unscored or pending"
                console.notice(f"left out: {left}. For those: {typed('resume', path)}")
            if not failed:
                return found
            loaded = load_and_warn(_source(earlier) if contract is None else contract, set, console)
            tasks = _present(failed, loaded, console)
            options = evolve(options, tasks=tasks, rerun_of=earlier.run["id"])
            console.notice(_changes(earlier, loaded))
        folder = optional_path(out)
        ended = console.wait_for(
            "preflight", lambda shown: execute(loaded, folder, options, shown, note=note)
        )
    return evolve(found, run=result_of(ended))


def _failed(bundle: StoredBundle) -> tuple[list[str], int]:
    """The tasks with a failed trial, and how many of the others have one still to be settled."""
    failed, settled = set(), defaultdict[str, int](int)
    for trial in bundle.trials():
        settled[trial.task] += trial.outcome != "unscored"
        if trial.outcome == "failed":
            failed.add(trial.task)
    others = (task for task in bundle.places if task not in failed)
    unsettled = sum(settled[task] < bundle.plan.trials for task in others)
    return [task for task in bundle.places if task in failed], unsettled


def _source(bundle: StoredBundle) -> Path:
    """A bundle from elsewhere must not choose which file is run."""
    fix = f"name the contract: {typed('rerun', bundle.path, 'CONTRACT')}"
    if not (bundle.run["source"] and is_own(bundle)):
        raise InputError(f"{bundle.name} was not run here, or has been moved", fix)
    source = Path(bundle.run["source"])
    if source.suffix == ".json" or not source.is_file():
        raise InputError(f"the contract that {bundle.name} was run from is not at hand", fix)
    return source


def _present(failed: list[str], contract: Contract, console: Console) -> tuple[str, ...]:
    gone = [task for task in failed if task not in contract.gold]
    if len(gone) == len(failed):
        raise InputError(
            f"{contract.name} has none of the tasks that failed: {listed(gone, _NAMED)}",
            "name the contract that holds them, or start a new run",
        )
    if gone:
        console.notice(f"left out, as the contract no longer has them: {listed(gone, _NAMED)}")
    return tuple(task for task in failed if task in contract.gold)


def _changes(bundle: StoredBundle, contract: Contract) -> str:
    """A pass that a looser grader or a forgotten --set explains must not go unnoticed."""
    if not (before := bundle.run["digests"]):
        return f"{bundle.name} records no contract, so anything may have changed"
    # No digest covers a loopback port, so the tables are compared too.
    stored = bundle.contract or contract.resolved
    changed = [
        name
        for name in contract.digests
        if name in contract.changed_since(before)
        or (name in ("route", "scaffold") and stored.get(name) != contract.resolved.get(name))
    ]
    return f"changed in the contract since {bundle.name}: {listed(changed) or 'nothing'}"
