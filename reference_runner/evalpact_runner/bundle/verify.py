"""Checking a bundle against its manifest, its schemas and itself. None of its code is run."""

import math
from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from attrs import frozen

from evalpact.contract.load import load_stored
from evalpact.contract.masking import MASK
from evalpact.contract.schema.nodes import SchemaNode
from evalpact.errors import InputError
from evalpact.resources import schema
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.layout import DamagedBundle, read_json, validated
from evalpact_runner.bundle.manifest import mismatches, read_manifest
from evalpact_runner.bundle.plan import chosen_tasks, harness_digests, plan_for, planned_lines
from evalpact_runner.bundle.reader import StoredBundle, bundle_folder
from evalpact_runner.bundle.rules import Countings, countings
from evalpact_runner.results import Trial
from evalpact_runner.stats.summary import Tally


@frozen(kw_only=True)
class Verification:
    problems: tuple[str, ...]
    digest: str | None = None
    """The SHA-256 of the manifest."""
    pending: int | None = None
    withheld: tuple[str, ...] = ()
    grading_rules: int | None = None

    @property
    def verified(self) -> bool:
        return not self.problems and not self.pending


def verify(path: Path, digest: str | None = None) -> Verification:
    try:
        with bundle_folder(path) as folder:
            if not (folder / layout.MANIFEST).exists():
                unsealed = f"{layout.MANIFEST} is missing: if the run did not end, resume it"
                return Verification(problems=(unsealed,))
            if problems := tuple(mismatches(folder)):
                return Verification(problems=problems)
            return _verify_content(StoredBundle(folder), digest)
    except DamagedBundle as damage:
        return Verification(problems=(damage.message,))


def require_verified(bundle: StoredBundle) -> None:
    """For a command that builds on a bundle's records. Some trials may be pending."""
    bundle.require_intact()
    if problems := _verify_content(bundle, None).problems:
        raise DamagedBundle(f"{bundle.name} fails verification: {problems[0]}")


def _verify_content(bundle: StoredBundle, expected: str | None) -> Verification:
    problems = []
    if expected and expected.strip().lower().removeprefix("sha256:") != bundle.digest:
        problems.append(f"the digest is {bundle.digest}, not {expected}")
    checks: tuple[Callable[[StoredBundle], Iterator[str]], ...] = (
        _head,
        _contract,
        _records,
        _layers,
    )
    for check in checks:
        try:
            problems += list(dict.fromkeys(check(bundle)))[:20]
        except InputError as error:
            problems.append(error.message)
    pending = None if problems else read_json(bundle.folder, layout.SUMMARY)["counts"]["pending"]
    return Verification(
        problems=tuple(dict.fromkeys(problems)),
        digest=bundle.digest,
        pending=pending,
        withheld=tuple(bundle.run["withheld"]),
        grading_rules=bundle.grading_rules,
    )


def _head(bundle: StoredBundle) -> Iterator[str]:
    manifest = read_manifest(bundle.folder)
    for key in (*bundle.run, "grading_rules", "trace_rules"):
        if manifest.get(key) != bundle.run.get(key):
            yield f"{layout.MANIFEST} and {layout.RUN} disagree on {key}"
    if (
        bundle.audit
        and not bundle.audit["digests"].items() <= (bundle.run["digests"] or {}).items()
    ):
        yield f"{layout.AUDIT} is the audit of another contract"
    if bundle.against and any(t not in bundle.places for g in bundle.against.order for t in g):
        yield f"{layout.BASELINE} orders a task that was not planned"
    if layout.PAGE not in manifest["files"]:
        yield f"{layout.PAGE} is missing"
    for name, digest in manifest["files"].items():
        # A blob from which a secret was masked keeps the name that its trace knows it by.
        misnamed = name.startswith(f"{layout.BLOBS}/") and name != f"{layout.BLOBS}/{digest}"
        if misnamed and MASK.encode() not in (bundle.folder / name).read_bytes():
            yield f"{name} does not have the digest that is its name"


def _contract(bundle: StoredBundle) -> Iterator[str]:
    if bundle.contract is None:
        return
    contract = load_stored(bundle.contract, bundle.folder / layout.INPUTS)
    source = bundle.run["imported"] or {}
    digests = harness_digests(contract, source) if bundle.is_harness else contract.digests
    for component, digest in digests.items():
        if bundle.digests[component] != digest:
            yield f"the {component} in {layout.CONTRACT} and its inputs is not the one that was run"
    if contract.digest != bundle.run["digest"]:
        yield "the contract's digest is not the recorded one"
    if bundle.is_harness:
        grader, plan = contract.grader, bundle.plan
        if (plan.min_coverage, plan.gates) != (grader.min_coverage, grader.gates):
            yield f"the plan in {layout.RUN} does not follow from the contract"
        return
    tasks = chosen_tasks(contract, bundle.run["options"]["limit"], bundle.run["options"]["tasks"])
    rerun = bool(bundle.run["options"].get("rerun_of"))
    if plan_for(contract, tasks, rerun=rerun) != bundle.plan:
        yield f"the plan in {layout.RUN} does not follow from the contract"
    recorded = bundle.lines(layout.PLANNED, "planned")
    if any(a != b for a, b in zip_longest(planned_lines(contract, tasks), recorded)):
        yield f"{layout.PLANNED} does not list the contract's tasks"
    set_aside = bundle.preflight["set_aside"].values() if bundle.preflight else ()
    excludes = any(each.route.on_unsupported == "exclude" for each in contract.endpoints.values())
    if not excludes and any(why["cause"] == "route.unsupported" for why in set_aside):
        yield "tasks are left out as unsupported, which the contract does not allow"


def _records(bundle: StoredBundle) -> Iterator[str]:
    set_aside = bundle.preflight["set_aside"] if bundle.preflight else {}
    causes = countings(bundle.trace_rules, bundle.grading_rules)
    tally = Tally(bundle.plan, bundle.places)
    for records in filter(None, (bundle.records, bundle.second_records)):
        if bundle.has_transcripts:
            records.check_traces()
        for trial in records.current():
            if problem := _inconsistency(trial, trial.task in set_aside, causes):
                yield f"{trial.task} #{trial.trial} {problem}"
            if bundle.has_traces and not trial.stages:
                yield f"{trial.task} #{trial.trial} has no stages"
            if records is bundle.records:
                tally.add(trial)
    summary = validated(read_json(bundle.folder, layout.SUMMARY), "summary", layout.SUMMARY)
    recomputed = _without_later_figures(tally.summary(), summary, SchemaNode([schema("summary")]))
    if differing := [
        k for k in summary | recomputed if not _same(summary.get(k), recomputed.get(k))
    ]:
        yield f"{layout.SUMMARY} does not follow from the trials, in {', '.join(differing)}"


def _without_later_figures(recomputed: Any, stored: Any, shape: SchemaNode) -> Any:
    """The schema requires each figure of the first release, so only a later one can be absent."""
    match recomputed, stored:
        case dict(), dict():
            # Where the keys are data, such as tags or causes, none may be absent.
            return {
                key: _without_later_figures(value, stored.get(key), shape.child(key))
                for key, value in recomputed.items()
                if key in stored or shape.others is not None
            }
        case list(), list() if len(stored) == len(recomputed):
            pairs = zip(recomputed, stored, strict=True)
            return [_without_later_figures(*pair, shape.items) for pair in pairs]
    return recomputed


def _same(stored: Any, recomputed: Any) -> bool:
    """Equal but for the last digits, in which platforms' mathematical libraries differ."""
    match stored, recomputed:
        case dict(), dict() if stored.keys() == recomputed.keys():
            return all(_same(stored[key], recomputed[key]) for key in stored)
        case list(), list() if len(stored) == len(recomputed):
            return all(map(_same, stored, recomputed))
        case float(), float():
            return math.isclose(stored, recomputed, rel_tol=1e-9, abs_tol=1e-12)
    return bool(stored == recomputed)


def _inconsistency(trial: Trial, set_aside: bool, causes: Countings) -> str | None:
    for name, stage in trial.stages.items():
        if stage.cause and stage.cause not in causes:
            return f"has {stage.cause} at its {name} stage, which is not in the cause table"
    if trial.cause is None:
        failed_check = any(not check.passed for check in trial.checks)
        if trial.outcome != "passed" or trial.score is None or failed_check:
            return f"is {trial.outcome} with no cause, against its score or its checks"
        return None
    if (trial.component, trial.outcome) not in causes.get(trial.cause, ()):
        return f"is {trial.outcome} with cause {trial.cause}, against the cause table"
    if trial.outcome != "failed" and trial.score is not None:
        return f"is {trial.outcome}, and has a score"
    if trial.outcome == "failed" and (trial.score is None or (trial.score and trial.stages)):
        return f"is failed, and has score {trial.score}"
    if trial.outcome == "unsupported" and not set_aside:
        return "is unsupported, though the preflight did not set its task aside"
    return None


def _layers(bundle: StoredBundle) -> Iterator[str]:
    for _ in bundle.log():
        pass  # Reading holds each line to its schema.
    if (bundle.folder / layout.CHANGES).exists():
        for _ in bundle.lines(layout.CHANGES, "change"):
            pass
    if bundle.second_records:
        failed = {(trial.task, trial.trial) for trial in bundle.route_failures()}
        for trial in bundle.second_records.current():
            if (trial.task, trial.trial) not in failed:
                yield f"{trial.task} #{trial.trial} was run again, but the route did not fail it"
    for ruling in bundle.rulings():
        task, trial = ruling["task"], ruling["trial"]
        known = task in bundle.places and trial < bundle.plan.trials
        if not (known and bundle.records.has(task, trial)):
            yield f"{layout.RULINGS} rules on {task} #{trial}, which has no record"
