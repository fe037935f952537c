"""Telling a slow trial from one that ran out of time in a queue of the run's own making."""

from attrs import evolve

from evalpact_runner.results import RoleUsage
from evalpact_runner.trial.limiter import AdaptiveLimit
from evalpact_runner.trial.outcome import TrialResult

_SLOWER = 1.3
_FIXED_COST = 10
"""Of a request, in output tokens."""
_MOST_TRIES = 3


class OverloadCheck:
    """A trial that timed out is run alone. Its new result counts only if the route was faster.

    Otherwise a slow trial would get a second chance.
    """

    def __init__(self, limit: AdaptiveLimit, limit_s: float | None) -> None:
        self._limit, self._limit_s = limit, limit_s or 0.0
        self._no_faster = self._repeats = 0
        self._suspects: set[tuple[str, int]] = set()

    def suspects(self, finished: TrialResult, concurrency: float) -> bool:
        """Whether the load of so many trials could explain this result."""
        record = finished.record
        if record.cause != "budget.time" or concurrency == 1 or record.usage is None:
            return False
        self._suspects.add((record.task, record.trial))
        worth_testing = self._no_faster < _MOST_TRIES or concurrency > self._limit.ceiling
        return worth_testing and record.usage.seconds > self._limit_s / 5

    def settle(
        self, loaded: TrialResult, alone: TrialResult, concurrency: float
    ) -> tuple[TrialResult, bool]:
        """The result to keep, and whether it is final. A queue lowers the ceiling."""
        slower = _pace(loaded, alone) / (_pace(alone, loaded) or 1e-6)
        if slower < _SLOWER and len(self._suspects) > 2 and self._repeats < _MOST_TRIES:
            self._repeats += 1  # The server may still be working on the requests that they left.
            return merge_rerun(alone, loaded, 1), False
        if slower < _SLOWER:
            self._no_faster += 1
            return merge_rerun(alone, loaded, 1), True
        self._limit.ceiling = max(1, int(concurrency / max(2, slower)))
        self._limit.lower(self._limit.ceiling)
        return merge_rerun(loaded, alone, concurrency), True


def _pace(one: TrialResult, other: TrialResult) -> float:
    """Seconds for a token. With no reply of its own, a trial's are taken to be like the other's."""
    usage = one.record.usage or RoleUsage()
    known = next((each.record for each in (one, other) if each.record.steps), None)
    written = (known.usage.output_tokens or 0) / (known.steps or 1) if known and known.usage else 0
    return usage.seconds / (usage.requests or 1) / (written + _FIXED_COST)


def merge_rerun(dropped: TrialResult, kept: TrialResult, concurrency: float) -> TrialResult:
    """The kept trial, with the dropped one's requests counted and traced as throttled."""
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
    note = {"event": "note", "kind": "throttled", "details": details}
    return TrialResult(evolve(kept.record, usage=usage), [note, *kept.events], kept.blobs)
