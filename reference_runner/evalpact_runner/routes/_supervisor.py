"""Run a command, and end its whole process group when standard input closes.

This file is run as a script. The kernel closes the pipe however its parent ends, SIGKILL included.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys

GRACE_S = 10
POLL_S = 0.1


def main(argv: list[str]) -> int | str:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        child = subprocess.Popen(argv, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        hint = ". Give each word of the command as its own item" if " " in argv[0] else ""
        return f"cannot run {argv[0]}: {error.strerror}{hint}"
    try:
        while child.poll() is None and not select.select([sys.stdin], [], [], POLL_S)[0]:
            pass
    finally:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(GRACE_S)
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
    status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
