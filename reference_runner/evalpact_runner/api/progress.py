"""What a long job is doing: a live line in a terminal or a notebook, or lines in a log."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from evalpact_runner.report.printable import printable

FIRST_DRAW_S = 0.5
DRAW_EVERY_S = 0.2
LOG_EVERY_S = 15.0
_BAR = 20
_LARGE_FILE = 1 << 20
_ERASE = "\x1b[K"


class Status:
    """The job sets these, and another thread shows them, so a trial pays for no drawing."""

    def __init__(self) -> None:
        self.doing = ""
        """Empty while there is nothing to show."""
        self.part = ""
        """Which of several jobs it is."""
        self.done = self.total = 0
        self._lock = threading.Lock()
        self._drawn = False

    def begin(self, doing: str, total: int = 0) -> None:
        self.doing, self.done, self.total = doing, 0, total

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the live line away while something else is printed."""
        with self._lock:
            if self._drawn:
                self._drawn = False
                _write(_ERASE)
            yield

    @contextmanager
    def shown(self, *, in_logs: bool = True) -> Iterator[None]:
        """Show the job for the length of the block. A log gets a line now and then, or none."""
        ended = threading.Event()
        in_terminal = os.isatty(2) and os.environ.get("TERM") != "dumb"
        in_cell = _notebook_line()
        draw = in_cell or (self._draw if in_terminal else None)
        thread = threading.Thread(target=self._show, args=[ended, draw], daemon=True)
        if draw or in_logs:
            thread.start()
        try:
            yield
        finally:
            ended.set()
            if thread.ident:
                thread.join()
            with self.hidden():
                self.begin("")
            if in_cell:
                in_cell("")

    def _show(self, ended: threading.Event, draw: Callable[[str], None] | None) -> None:
        began = monotonic()
        wait, later = (FIRST_DRAW_S, DRAW_EVERY_S) if draw else (LOG_EVERY_S, LOG_EVERY_S)
        while not ended.wait(wait):
            wait = later
            line = self._line(monotonic() - began, with_bar=draw is not None)
            with self._lock:
                if self.doing and draw:
                    draw(line)
                elif self.doing:
                    _write(f"{line}\n")

    def _draw(self, line: str) -> None:
        # The cursor goes back, so that what a contract's code prints covers the line.
        width = os.get_terminal_size(2).columns or 80
        _write(f"{line[: width - 1]}{_ERASE}\r")
        self._drawn = True

    def _line(self, seconds: float, with_bar: bool) -> str:
        done, total = self.done, self.total
        share, what = (done / total, f"{done:,} of {total:,}") if done < total else _reading()
        filled = int(_BAR * share)
        bar = "#" * filled + "-" * (_BAR - filled) if what and with_bar else ""
        clock = f"{seconds // 60:.0f}:{int(seconds % 60):02}"
        return printable("  ".join(filter(None, (self.part, self.doing, bar, what, clock))))


def _notebook_line() -> Callable[[str], None] | None:
    """Make room for a line in the cell that is running. None outside a notebook."""
    ipython = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    handle = ipython.display.display({"text/plain": ""}, raw=True, display_id=True)
    return lambda line: handle.update({"text/plain": line}, raw=True)


def _reading() -> tuple[float, str]:
    """How far the largest open file has been read: work that counts nothing goes through one."""
    import psutil

    found = []
    with suppress(psutil.Error, OSError):
        for file in psutil.Process().open_files():
            # Only Linux gives a mode and a position.
            size = os.path.getsize(file.path) if getattr(file, "mode", "") == "r" else 0  # noqa: PTH202
            if size > _LARGE_FILE and 0 < file.position < size:
                found.append((size, file.position / size, file.path.rpartition("/")[2]))
    if not found:
        return 0, ""
    _, share, name = max(found)
    return share, f"{share:.0%} of {name}"


def _write(text: str) -> None:
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()


status = Status()
"""The command line's. A function that is called from Python has one of its own."""
