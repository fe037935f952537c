"""Run a command, and end all that it started once it ends or its lifeline closes.

This file is run as a script: `supervisor.py LIFELINE GRACE_S COMMAND...`. The lifeline is the
number of a pipe, which the kernel closes however the runner ends, SIGKILL included. It starts once
for each trial of an agent, so it imports as little as it can.
"""

import ctypes
import os
import select
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_RUN = 127


def supervised(argv: list[str], lifeline: int, grace_s: float) -> list[str]:
    """The command that runs `argv` under a supervisor, with `grace_s` to end after SIGTERM."""
    return [sys.executable, "-I", "-S", __file__, str(lifeline), str(grace_s), *argv]


def main(lifeline: int, grace_s: float, argv: list[str]) -> int:
    if sys.platform == "linux":
        # A process that leaves its group, and outlives its parent, then becomes a child of ours.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals = _signal_pipe()
    try:
        child = _spawn(argv, lifeline)
    except OSError as error:
        hint = ". Give each word of the command as its own item" if " " in argv[0] else ""
        sys.stderr.write(f"cannot run {argv[0]}: {error.strerror}{hint}\n")
        return _CANNOT_RUN
    status = _wait(child, signals, [lifeline], None)
    if status is None and grace_s:
        _kill(-child, signal.SIGTERM)
        status = _wait(child, signals, [], time.monotonic() + grace_s)
    _kill(-child, signal.SIGKILL)
    _end_children()
    status = -signal.SIGKILL if status is None else status
    return status if status >= 0 else 128 - status


def _signal_pipe() -> int:
    """A pipe that gets the number of each SIGCHLD and SIGTERM."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reading


def _spawn(argv: list[str], lifeline: int) -> int:
    """Start the command in a process group of its own, and leave standard input to it."""
    os.set_inheritable(lifeline, False)
    defaults = (signal.SIGPIPE, signal.SIGXFSZ)
    child = os.posix_spawnp(argv[0], argv, os.environ, setpgroup=0, setsigdef=defaults)
    os.close(0)
    return child


def _wait(child: int, signals: int, lifelines: list[int], deadline: float | None) -> int | None:
    """The child's exit status. None if a lifeline closes, SIGTERM comes or time runs out first."""
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == child:
            return os.waitstatus_to_exitcode(status)
        if not ended:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            ready, _, _ = select.select([signals, *lifelines], [], [], left)
            if ready != [signals] or signal.SIGTERM in os.read(signals, 4096):
                return None


def _end_children() -> None:
    """Kill each child. Its own children then become ours, and go in the next round."""
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        if not [child for child in _children() if _kill(child, signal.SIGKILL)]:
            return
        os.waitpid(-1, 0)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):  # It has just ended.
            continue
        if parent == os.getpid():
            found.append(int(name))
    return found


def _kill(process: int, number: int) -> bool:
    try:
        os.kill(process, number)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]))
