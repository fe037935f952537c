"""Where a job meets its user: progress, notices, and the stop that Ctrl-C asks for."""

import asyncio
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from evalpact_runner.api.progress import Status
from evalpact_runner.api.wording import as_calls
from evalpact_runner.report.printable import printable
from evalpact_runner.results import Trial
from evalpact_runner.run.options import Progress
from evalpact_runner.user_code import outside_loop
from evalpact_runner.watchdog import cancel_blocking_code

T = TypeVar("T")
Work = Callable[[Progress], Awaitable[T]]


class Console:
    """A Python program's console. The command line has one of its own, built on this."""

    def __init__(self, status: Status) -> None:
        self.status = status
        self.interrupted = False
        self.folder: Path | None = None
        """The bundle whose trials were under way last."""

    def notice(self, text: str) -> None:
        with self.status.hidden():
            sys.stderr.write(f"{printable(as_calls(text))}\n")

    @contextmanager
    def listening(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Call `interrupt` on Ctrl-C, if it would reach this thread and is not ignored."""

        def handle(*_: object) -> None:
            cancel_blocking_code()
            interrupt()

        with ExitStack() as stack:
            on_main = threading.current_thread() is threading.main_thread()
            if on_main and callable(signal.getsignal(signal.SIGINT)):
                stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handle))
            yield

    def wait_for(self, doing: str, work: Work[T], *, halts: bool = True) -> T:
        """Do the work. If it `halts`, an interrupt during its trials lets it seal its bundle."""
        progress = _Shown(self, doing)
        # A notebook's thread already runs a loop. The work stays on it, for the watchdog's sake.
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        loop = runner.get_loop()
        task = asyncio.ensure_future(work(progress), loop=loop)

        def stop() -> None:
            if not (halts and progress.halt()):
                task.cancel()

        def interrupt() -> None:
            self.interrupted = True
            if not loop.is_closed():
                loop.call_soon_threadsafe(stop)

        try:
            with outside_loop(), self.listening(interrupt), runner:
                return loop.run_until_complete(task)
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None

    async def carry_out(self, doing: str, work: Work[T]) -> T:
        """Do the work on the running loop. If it is cancelled, it first seals its bundle."""
        progress = _Shown(self, doing)
        task = asyncio.ensure_future(work(progress))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not progress.halt():
                task.cancel()
            await task
            self.notice(self.way_on())
            raise

    def way_on(self) -> str:
        """What to tell someone who interrupted the job."""
        if self.folder is None:
            return "interrupted"
        return f"the trials that ended are kept. To go on: resume({str(self.folder)!r})"


class _Shown(Progress):
    def __init__(self, console: Console, doing: str) -> None:
        super().__init__()
        self._console, self._status = console, console.status
        self._underway = False
        self._passed = 0
        self._status.begin(doing)

    def halt(self) -> bool:
        """Ask the trials to stop. False if there are none, or if they were asked before."""
        if not self._underway or self.stop.is_set():
            return False
        self.stop.set()
        return True

    def checking(self, doing: str, done: int, total: int) -> None:
        self._status.doing, self._status.done, self._status.total = doing, done, total

    def started(self, folder: Path, trials: int) -> None:
        self._underway, self._console.folder = True, folder
        self._status.begin("0 passed", trials)

    def finished(self, trial: Trial) -> None:
        self._passed += trial.outcome == "passed"
        self._status.doing = f"{self._passed:,} passed"
        self._status.done += 1

    def advance(self, total: int) -> None:
        self._status.done, self._status.total = self._status.done + 1, total

    def notice(self, text: str) -> None:
        self._console.notice(text)


@contextmanager
def console_for(progress: bool | Console) -> Iterator[Console]:
    """The console for one call. An interrupt is passed on once the job has put its work away."""
    if isinstance(progress, Console):
        yield progress
        return
    console = Console(Status())
    with ExitStack() as stack:
        if progress:
            stack.enter_context(console.status.shown(in_logs=False))
        yield console
    if console.interrupted:
        raise KeyboardInterrupt(console.way_on())
