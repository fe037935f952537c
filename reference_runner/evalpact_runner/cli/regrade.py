"""evalpact regrade"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.bundle.trust import is_own, require_trust, require_trusted_work
from evalpact_runner.cli import live, options
from evalpact_runner.cli.output import json_option, say
from evalpact_runner.run.execute import free_folder
from evalpact_runner.run.regrade import regrade

_SHOWN = 20


@click.command("regrade")
@options.bundle_argument
@click.argument("contract", type=options.PATH, required=False)
@options.out_option
@options.set_option
@options.concurrency_option
@options.trust_option
@json_option
def command(
    bundle: Path,
    contract: Path | None,
    out: Path | None,
    overrides: tuple[str, ...],
    concurrency: int,
    trust: bool,
    as_json: bool,
) -> None:
    """Grade BUNDLE's stored trials with CONTRACT's grader and gold, into a new bundle.

    Without CONTRACT, the bundle's own is used, as changed by --set. The model is not called.
    """
    with ExitStack() as stack:
        parent = stack.enter_context(open_bundle(bundle))
        if contract:
            loaded = options.load_contract(contract, overrides)
            require_trusted_work(parent, loaded.resolved, trust=trust)
        else:
            parent.require_traces("regrade")
            loaded = stack.enter_context(parent.loaded_contract(overrides))
            require_trust(parent, loaded.resolved, live=("judge",), trust=trust)
        folder = out or free_folder(loaded.name)
        # Even under the user's own contract, a replay would run what the parent's model wrote.
        own = is_own(parent)
        done = live.run_with_signals(
            "regrade", lambda _: regrade(parent, loaded, folder, concurrency, own)
        )
        ruled = bool(parent.latest_rulings())
    if done.result.folder:
        say(f"{plural(len(done.changes), 'verdict')} changed from {bundle}", err=as_json)
    say_changes(done.changes, as_json)
    if done.result.folder and ruled:
        say(f"the reviewers' rulings stay with {bundle}", err=as_json)
    live.report_and_exit(done.result, as_json)


def say_changes(changes: Sequence[Json], as_json: bool) -> None:
    for change in changes[:_SHOWN]:
        before, after = (verdict_text(change[side]) for side in ("before", "after"))
        say(f"  {change['task']} #{change['trial']}: {before} → {after}", err=as_json)
    if len(changes) > _SHOWN:
        say("  changes.jsonl lists them all", err=as_json)


def verdict_text(verdict: Json) -> str:
    partly = f" with {verdict['score']:.3g}" if verdict["score"] not in (None, 0, 1) else ""
    return f"{verdict['cause'] or verdict['outcome']}{partly}"
