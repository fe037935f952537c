"""Running a bundle again on its recorded replies."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from attrs import asdict, frozen

from evalpact.errors import InputError
from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.api.arguments import BundleSource, path_of, require_counts, task_ids
from evalpact_runner.api.console import Console, console_for
from evalpact_runner.api.loading import Overrides, Source, load_and_warn, stored_contract
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.run_result import verdict_text
from evalpact_runner.api.wording import public, typed
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.harness.driver import replay_harness
from evalpact_runner.run.replay import Correction, Difference, Replayed
from evalpact_runner.run.replay import replay as play_again

_SHOWN = 10


@frozen(kw_only=True, repr=False)
class Replay(Printed, Replayed):
    """What a replay found. It is true if the replay is `identical`."""

    path: Path

    def __bool__(self) -> bool:
        return self.identical

    def to_json(self) -> Json:
        found = asdict(self)
        del found["path"]
        return {"identical": self.identical, **found}

    def text(self) -> str:
        return "\n".join(_lines(self))


@public
def replay(
    bundle: BundleSource,
    contract: Source | None = None,
    *,
    set: Overrides = (),
    limit: int | None = None,
    tasks: Iterable[str] = (),
    concurrency: int = 8,
    trust: bool = False,
    progress: bool | Console = True,
) -> Replay:
    """Run a bundle's scaffold, environment and grader again on its recorded replies.

    No model is called, and the bundle is verified too. With `contract`, the agent as it is now is
    run, to see whether an edit has changed its requests. Without it, `set` overrides the bundle's
    own contract, as to say where a program is installed. `limit` and `tasks` choose some tasks.
    """
    require_counts(concurrency=concurrency, limit=limit)
    path = path_of(bundle)
    with console_for(progress) as console:
        current = None if contract is None else load_and_warn(contract, set, console)
        with open_bundle(path) as opened, ExitStack() as stack:
            if opened.is_harness:
                if contract is not None or set or limit or task_ids(tasks):
                    raise InputError("a harness is replayed whole, as it was", "name only BUNDLE")
                work = replay_harness(opened, trust)
                found = console.wait_for("replay", lambda _: work, halts=False)
                return Replay(path=path, **asdict(found, recurse=False))
            opened.require_traces("replay")
            chosen = _chosen(opened, limit, task_ids(tasks))
            is_overridden = set and contract is None
            stored = stack.enter_context(stored_contract(opened, set)) if is_overridden else None
            found = console.wait_for(
                "replay",
                lambda shown: play_again(
                    opened, concurrency, trust, shown, current, stored=stored, tasks=chosen
                ),
                halts=False,
            )
    return Replay(path=path, **asdict(found, recurse=False))


def _chosen(bundle: StoredBundle, limit: int | None, ids: Sequence[str]) -> frozenset[str] | None:
    """None for every task."""
    if unknown := [task for task in ids if task not in bundle.places]:
        raise InputError(
            f"{bundle.name} has no task {unknown[0]!r}", "its planned.jsonl lists those that it has"
        )
    if not (limit or ids):
        return None
    return frozenset(islice((task for task in bundle.places if not ids or task in ids), limit))


def _lines(found: Replay) -> Iterator[str]:
    if found.differences:
        yield from _difference_lines(found.differences, found.trials)
    elif not found.corrections:
        what = "outcomes" if found.rewordings else "steps and outcomes"
        same = f"{plural(found.trials, 'trial')} replayed to the same {what}"
        yield f"identical: {same}" if found.identical else same
    if found.corrections:
        yield from _correction_lines(found)
    if found.rewordings:
        count = plural(len(found.rewordings), "trial")
        yield f"today's rules word a step another way in {count}, to no effect: --json lists each"
    if found.tasks_left_out:
        yield f"a spot check: {plural(found.tasks_left_out, 'other task')} not replayed"
    for key in found.other_installs:
        yield f"{key} is not the program or data that the bundle records under installed"
    if found.pending:
        yield f"incomplete: no record of {plural(found.pending, 'planned trial')}"
    if found.problems:
        yield f"{found.path} failed verification"
        yield from (f"  ✗ {problem}" for problem in found.problems[:_SHOWN])


def _difference_lines(differences: Sequence[Difference], trials: int) -> Iterator[str]:
    outcomes = sum(each.outcome_differs for each in differences)
    yield f"{len(differences):,} of {trials:,} trials differ, {outcomes:,} in outcome"
    for each in sorted(differences, key=lambda each: not each.outcome_differs)[:_SHOWN]:
        yield f"  {each.task} #{each.trial}, step {each.step}: {each.what}"
        yield f"    recorded  {each.recorded}\n    replayed  {each.replayed}"
    if len(differences) > _SHOWN:
        yield "  --json lists them all"


def _correction_lines(found: Replay) -> Iterator[str]:
    corrections = found.corrections
    yield (
        f"not confirmed: today's grading rules (version {GRADING_RULES}) correct "
        f"{len(corrections):,} of {found.trials:,} trials, which ran under earlier ones"
    )
    # A pass that does not stand comes first, since it flatters the score.
    ranked = sorted(corrections, key=lambda c: (not c.outcome_differs, bool(c.before["cause"])))
    for each in ranked[:_SHOWN]:
        yield f"  {each.task} #{each.trial}: {_change(each)}"
    if len(corrections) > _SHOWN:
        yield "  --json lists them all"
    yield (
        "The earlier rules are not kept, so a replay cannot tell their verdict from an edited one."
    )
    if found.grading_rules < GRADING_RULES:
        yield f"For the score under today's rules: {typed('regrade', found.path)}"
    if count := sum(each.steps_differ for each in corrections):
        yield (
            f"{plural(count, 'trial')} would take other steps today. "
            f"Only a new run shows those: {typed('run', found.path)}"
        )


def _change(correction: Correction) -> str:
    before = verdict_text(correction.before)
    if correction.after is None:
        return f"{before} → unknown, for want of a reply that the bundle does not hold"
    if correction.after != correction.before:
        return f"{before} → {verdict_text(correction.after)}"
    return f"still {before}, but {correction.what} {correction.recorded} → {correction.replayed}"
