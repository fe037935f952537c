"""How a run is carried out, how it reports while it goes, and how it ended."""

import asyncio
from pathlib import Path

from attrs import field, frozen, validators

from evalpact.preflight import PreflightReport
from evalpact.resources import Json
from evalpact.rig import Failure
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Summary


@frozen(kw_only=True)
class RunOptions:
    concurrency: int = field(default=8, validator=validators.ge(1))
    """Trials under way at once, over all workers."""
    limit: int | None = field(default=None, validator=validators.optional(validators.ge(1)))
    tasks: tuple[str, ...] = ()
    workers: int | None = None
    cluster: str | None = None
    fresh: bool = False
    """Prove the routes again, whatever proofs are kept."""
    rerun_of: str | None = None
    """The id of the run in which `tasks` failed."""


@frozen
class Ended:
    """How a run ended."""

    preflight: PreflightReport
    summary: Summary | None = None
    """None if the preflight refused."""
    folder: Path | None = None
    halted: Failure | None = None
    corrected: tuple[Json, ...] | None = None
    """The verdicts that changed, if a resume had to regrade under today's rules."""


class Progress:
    """Hears how a run goes. Setting `stop` halts its trials, and the bundle is still sealed."""

    def __init__(self) -> None:
        self.stop = asyncio.Event()

    def checking(self, doing: str, done: int, total: int) -> None:
        """How far the preflight has come."""

    def preflighted(self, report: PreflightReport) -> None:
        pass

    def started(self, folder: Path, trials: int) -> None:
        pass

    def finished(self, trial: Trial) -> None:
        pass

    def advance(self, total: int) -> None:
        """One of so many things that are not trials is done."""

    def notice(self, text: str) -> None:
        pass
