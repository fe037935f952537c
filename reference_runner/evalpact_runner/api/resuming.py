"""Going on with a run that stopped."""

from evalpact.phrases import plural
from evalpact_runner.api.arguments import BundleSource, path_of, require_counts
from evalpact_runner.api.console import Console, console_for
from evalpact_runner.api.loading import Overrides, as_texts
from evalpact_runner.api.run_result import RunResult, change_lines, result_of
from evalpact_runner.api.wording import public
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.harness.driver import resume_harness
from evalpact_runner.run.resume import ResumeOptions
from evalpact_runner.run.resume import resume as resume_run

_NOTHING_LEFT = "nothing was left to run, so this is the summary as it stood"


@public
def resume(
    bundle: BundleSource,
    *,
    set: Overrides = (),
    concurrency: int | None = None,
    second_pass: bool = False,
    fresh: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    trust: bool = False,
    progress: bool | Console = True,
) -> RunResult:
    """Run a bundle's pending trials, and mend its unscored ones.

    `set` may change a loopback port, a key variable or a run-wide limit. With `second_pass`, the
    trials that the route failed are run again, and reported beside the first pass. The other
    arguments are those of `run_contract`, but `concurrency` is the run's own unless it is given.
    """
    require_counts(workers=workers)
    if concurrency is not None:
        require_counts(concurrency=concurrency)
    folder = path_of(bundle)
    asked = ResumeOptions(
        concurrency=concurrency,
        workers=workers,
        cluster=cluster,
        overrides=as_texts(set),
        second_pass=second_pass,
        fresh=fresh,
        trust=trust,
    )
    with open_bundle(folder) as opened:
        go_on = resume_harness if opened.is_harness else resume_run
        digest = opened.digest
    with console_for(progress) as console:
        ended = console.wait_for("preflight", lambda shown: go_on(folder, asked, shown))
    if ended.corrected is None:
        is_unchanged = digest is not None and StoredBundle(folder).digest == digest
        return result_of(ended, preface=[_NOTHING_LEFT] if is_unchanged else [])
    changed = plural(len(ended.corrected), "verdict")
    said = f"regraded the stored trials under today's rules: {changed} changed"
    return result_of(ended, ended.corrected, [said, *change_lines(ended.corrected)])
