"""Timing the five stages, and noting the one that broke."""

from time import perf_counter

from evalpact_runner.results import STAGES, Stage, StageName

_SKIPPED = Stage("skipped")
_INSTANT = Stage("passed")


class Stages:
    def __init__(self) -> None:
        self.current: StageName = "spec"
        self.done: dict[StageName, Stage] = dict.fromkeys(STAGES, _SKIPPED)
        self._since = perf_counter()

    def enter(self, name: StageName, already: float = 0.0) -> None:
        """`already` is the time that the next stage took while this one was under way."""
        self._since += already
        self.finish()
        self._since -= already
        self.current = name

    def finish(self, cause: str | None = None) -> None:
        now = perf_counter()
        seconds, self._since = int((now - self._since) * 1e4 + 0.5) / 1e4, now
        self.done[self.current] = (
            Stage("failed" if cause else "passed", cause, seconds) if cause or seconds else _INSTANT
        )
