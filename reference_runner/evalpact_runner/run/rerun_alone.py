"""What both executors do around a trial that is run again to rule out the run's own load."""

import asyncio

from attrs import evolve

from evalpact.contract.schema.nodes import has_trait
from evalpact.rig import Failure
from evalpact_runner.pacing.limiter import AdaptiveLimit
from evalpact_runner.pacing.reruns import Kept, Reruns
from evalpact_runner.results import RoleUsage, Stage, Trial
from evalpact_runner.run.executor import LogEntry
from evalpact_runner.shapes import Event
from evalpact_runner.trial.outcome import TrialResult
from evalpact_runner.trial.runner import TrialRunner
from evalpact_runner.trial.trace import Trace


def reruns_for(runner: TrialRunner, limit: AdaptiveLimit) -> Reruns:
    contract = runner.rig.contract
    outside = has_trait(contract.resolved, "outside", "scaffold")
    return Reruns(limit, contract.budget.trial_timeout_s, outside=outside)


async def check_route(runner: TrialRunner, record: Trial, *, alone: bool) -> LogEntry:
    """Send a control after this trial, and raise if the run must halt.

    Sent alone, it also waits out the requests that were given up, and its own turn at the rate.
    """
    trace = Trace()
    await runner.control_sender(trace).require_working(alone=alone)
    rate = runner.rig.contract.endpoints["model"].route.options.get("requests_per_minute")
    if alone and rate:
        await asyncio.sleep(60 / rate)
    errors = [error for note in trace.events for error in note["details"].get("errors", ())]
    entry = {"task": record.task, "trial": record.trial, "cause": record.cause or "run.own-load"}
    return LogEntry("liveness", entry | {"errors": errors, "alive": True})


def kept_result(
    kept: Kept, first: TrialResult, alone: TrialResult, concurrency: float
) -> TrialResult:
    if kept in ("first", "ask-again"):
        return merge_rerun(alone, first, 1)
    return merge_rerun(first, alone if kept == "alone" else _unscored(alone), concurrency)


def _unscored(result: TrialResult) -> TrialResult:
    why = Failure("run.own-load", "alone too, it failed while the runner held its request back")
    stages = result.record.stages.copy()
    stages["execution"] = Stage.ended(why, stages["execution"].seconds)
    stages["grading"] = Stage("skipped")
    record = evolve(
        result.record,
        outcome="unscored",
        score=None,
        cause=why.code,
        component=why.cause.component,
        detail=why.detail,
        stages=stages,
        checks=(),
        submissions=(),
        diagnosis=None,
    )
    return TrialResult(record, result.events, result.blobs)


def merge_rerun(dropped: TrialResult, kept: TrialResult, concurrency: float) -> TrialResult:
    """Return the kept trial, with the dropped one's requests counted and traced as throttled."""
    lost, usage = dropped.record.usage or RoleUsage(), kept.record.usage
    if usage is None:
        return kept
    count = lost.requests + lost.throttled
    seconds = round(lost.seconds + lost.throttled_s, 4)
    usage = evolve(
        usage, throttled=usage.throttled + count, throttled_s=usage.throttled_s + seconds
    )
    details = {"cause": dropped.record.cause, "requests": count, "seconds": seconds}
    details |= {"concurrency": concurrency, "detail": "the whole trial was run again"}
    note: Event = {"event": "note", "kind": "throttled", "details": details}
    return TrialResult(evolve(kept.record, usage=usage), [note, *kept.events], kept.blobs)
