"""Ctrl-C and SIGTERM end a command within five seconds, whatever a contract's code is doing."""

import faulthandler
import multiprocessing
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from evalpact_runner.cli.output import Exit
from evalpact_runner.watchdog import cancel_blocking_code

GRACE_S = 4.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Its input closes when this process ends. It then stands down, as the id may go to another.
_KILLER = f'read -r _ || exit; (sleep {GRACE_S + 0.5}; kill -KILL "$0") & cat; kill $!'
_GAVE_UP = (
    b"halted: run.interrupted: what was under way did not stop in time\n"
    b"  then: evalpact resume BUNDLE, if trials had begun. Those that ended are kept\n"
)


@contextmanager
def on_signals(interrupt: Callable[[], None]) -> Iterator[None]:
    """Call `interrupt` from the handler. If the block does not end in time, end the process."""
    # A thread can keep Python from running any handler, so the last resort is another process.
    # faulthandler tells it of the signal, without the interpreter's help.
    killer = subprocess.Popen(
        ["/bin/sh", "-c", _KILLER, str(os.getpid())], stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True,
    )  # fmt: skip
    assert killer.stdin

    def call_off() -> None:
        with suppress(ProcessLookupError):
            os.killpg(killer.pid, signal.SIGKILL)

    def give_up() -> None:
        call_off()
        for worker in multiprocessing.active_children():
            worker.kill()
        os.write(2, _GAVE_UP)
        os._exit(Exit.INCOMPLETE)

    timer = threading.Timer(GRACE_S, give_up)
    timer.daemon = True

    def handle(*_: object) -> None:
        if timer.ident is None:
            timer.start()
        cancel_blocking_code()
        interrupt()

    with killer, ExitStack() as stack:
        stack.callback(call_off)
        stack.callback(timer.cancel)
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, handle))
                faulthandler.register(number, killer.stdin, all_threads=False, chain=True)
                stack.callback(faulthandler.unregister, number)
        yield
