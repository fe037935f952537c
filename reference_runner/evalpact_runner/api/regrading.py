"""Applying another grader to stored trials."""

from contextlib import ExitStack

from evalpact.phrases import plural
from evalpact_runner.api.arguments import (
    BundleSource,
    FilePath,
    optional_path,
    path_of,
    require_counts,
)
from evalpact_runner.api.console import Console, console_for
from evalpact_runner.api.loading import Overrides, Source, load_and_warn, stored_contract
from evalpact_runner.api.run_result import RunResult, change_lines, result_of
from evalpact_runner.api.wording import public
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.bundle.trust import is_own, require_trust, require_trusted_work
from evalpact_runner.run.execute import free_folder
from evalpact_runner.run.regrade import regrade as grade_again


@public
def regrade(
    bundle: BundleSource,
    contract: Source | None = None,
    out: FilePath | None = None,
    *,
    set: Overrides = (),
    concurrency: int = 8,
    fresh: bool = False,
    trust: bool = False,
    progress: bool | Console = True,
) -> RunResult:
    """Grade a bundle's stored trials with a contract's grader and gold, into a new bundle.

    Without `contract`, the bundle's own is used, as changed by `set`. The model is not called.
    Nor is the same judge asked the same question again, unless `fresh` is true.
    The result's `changes` are the verdicts that differ.
    """
    require_counts(concurrency=concurrency)
    path = path_of(bundle)
    with console_for(progress) as console, ExitStack() as stack:
        parent = stack.enter_context(open_bundle(path))
        if contract is None:
            parent.require_traces("regrade")
            loaded = stack.enter_context(stored_contract(parent, set))
            require_trust(parent, loaded.resolved, live=("judge",), trust=trust)
        else:
            loaded = load_and_warn(contract, set, console)
            require_trusted_work(parent, loaded.resolved, trust=trust)
        folder = optional_path(out) or free_folder(loaded.name)
        # Even under the user's own contract, a replay would run what the parent's model wrote.
        own = is_own(parent)
        done = console.wait_for(
            "regrade", lambda _: grade_again(parent, loaded, folder, concurrency, own, fresh)
        )
        said = [f"{plural(len(done.changes), 'verdict')} changed from {path}"]
        said += change_lines(done.changes)
        if parent.latest_rulings():
            said.append(f"the reviewers' rulings stay with {path}")
    return result_of(done.result, done.changes, said, done.spent)
