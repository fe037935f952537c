"""Which trials are run again alone to rule out the run's own load, and which result counts."""

from typing import Literal

from evalpact.rig.retry import LONGEST_HINT_S
from evalpact_runner.pacing.limiter import AdaptiveLimit
from evalpact_runner.pacing.sender import UNSETTLED
from evalpact_runner.results import RoleUsage, Trial
from evalpact_runner.shapes import Event

ABANDONED = "abandoned-request"
"""The kind of note that says that an outside agent did not wait for a reply."""
Doubt = Literal["unsettled", "gave-up", "slow"]
Kept = Literal["alone", "first", "ask-again", "neither"]

_SLOWER = 1.3
_FIXED_COST = 10
"""Of a request, in output tokens."""
_MOST_TRIES = 3
_HELD_S = 0.05


class Reruns:
    """Judges whole trials, and lowers the number that run at once if it was too high."""

    def __init__(self, limit: AdaptiveLimit, limit_s: float | None, *, outside: bool) -> None:
        self._limit, self._limit_s, self.outside = limit, limit_s or 0.0, outside
        self._no_faster = self._repeats = self._gave_up_alone = 0
        self._given_up: dict[tuple[str, int], float] = {}
        """The seconds that each trial waited in vain, since the server was last seen idle."""
        self._backlog_s = 0.0
        self._slow: set[tuple[str, int]] = set()

    def waited_long(self, record: Trial) -> bool:
        """Whether the trial ran out of time, with much of it spent on the route."""
        if record.cause != "budget.time" or record.usage is None:
            return False
        return record.usage.seconds > self._limit_s / 5

    def doubt(self, record: Trial, events: list[Event], concurrency: float) -> Doubt | None:
        """Why load or an outage could explain this result, if either could."""
        if not (record.cause or self.outside):
            return None
        if _noted(events, UNSETTLED):
            return "unsettled"
        if _gave_up(record, events):
            self._given_up[record.task, record.trial] = record.usage.seconds if record.usage else 0
            is_its_habit = self._gave_up_alone >= _MOST_TRIES
            return None if is_its_habit and not record.cause else "gave-up"
        if concurrency == 1 or not self.waited_long(record):
            return None
        self._slow.add((record.task, record.trial))
        worth_testing = self._no_faster < _MOST_TRIES or concurrency > self._limit.ceiling
        return "slow" if worth_testing else None

    def left_a_request(self, record: Trial, events: list[Event]) -> bool:
        """Whether the trial stopped waiting for a route that may have stopped working."""
        return self.waited_long(record) or _gave_up(record, events)

    def take_backlog_s(self) -> float:
        """Return how long to leave the server idle before the next trial alone."""
        seconds, self._backlog_s = self._backlog_s, 0.0
        return seconds

    def is_explained(self, doubt: Doubt, concurrency: float) -> bool:
        """Whether another trial has since shown that so many at once are too many."""
        return concurrency > (self._limit.ceiling if doubt == "slow" else self._limit.now)

    def settle(
        self, doubt: Doubt, first: Trial, alone: Trial, events: list[Event], concurrency: float
    ) -> Kept:
        """Say which result counts. `events` are those of the trial that ran alone."""
        if _noted(events, UNSETTLED):
            return "neither"
        given_up, self._given_up = self._given_up, {}
        if _gave_up(alone, events):
            if len(given_up) > 1:  # The server may still be working on what the others left.
                self._backlog_s = min(sum(given_up.values()), LONGEST_HINT_S)
                return "ask-again"
            if alone.cause and alone.usage and alone.usage.throttled_s > _HELD_S:
                return "neither"
            self._gave_up_alone += 1
        elif doubt != "slow" and not (doubt == "unsettled" and alone.component == "route"):
            self._limit.lower(concurrency // 2)
        if doubt != "slow" or self.is_explained(doubt, concurrency):
            return "alone"
        return self._by_pace(first, alone, concurrency)

    def _by_pace(self, first: Trial, alone: Trial, concurrency: float) -> Kept:
        """Keep the new result only if the route was faster. A slow trial gets one go."""
        slower = _pace(first, alone) / (_pace(alone, first) or 1e-6)
        if slower >= _SLOWER:
            self._limit.ceiling = max(1, int(concurrency / max(2, slower)))
            self._limit.lower(self._limit.ceiling)
            return "alone"
        if len(self._slow) > 2 and self._repeats < _MOST_TRIES:
            self._repeats += 1  # The server may still be working on the requests that they left.
            return "ask-again"
        self._no_faster += 1
        return "first"


def _noted(events: list[Event], kind: str) -> bool:
    return any(event["event"] == "note" and event["kind"] == kind for event in events)


def _gave_up(record: Trial, events: list[Event]) -> bool:
    """When its trial's time runs out, it is the runner that stops waiting."""
    return record.cause != "budget.time" and _noted(events, ABANDONED)


def _pace(one: Trial, other: Trial) -> float:
    """Seconds for a token. With no reply of its own, a trial's are taken to be like the other's."""
    usage = one.usage or RoleUsage()
    known = next((each for each in (one, other) if each.steps), None)
    written = (known.usage.output_tokens or 0) / (known.steps or 1) if known and known.usage else 0
    return usage.seconds / (usage.requests or 1) / (written + _FIXED_COST)
