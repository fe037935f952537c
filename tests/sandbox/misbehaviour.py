"""Scripts that break one limit each. Every one is small, and ends by itself if its guard fails.

Run as a module by root, it tries them all again as an ordinary user.
"""

import json
import os
import sys

from evalpact.contract.load import load
from evalpact.rig import Failure
from tests.support.sandboxes import nothing_left, sandbox, shell

FORKS = """python3 -c '
import os, time
for _ in range(60):
    try:
        if os.fork() == 0:
            time.sleep(20); os._exit(0)
    except OSError:
        pass
'"""
UNNAMED_FILES = """python3 -c '
import tempfile, time
files = [tempfile.TemporaryFile() for _ in range(8)]
for file in files:
    file.write(bytes(2**20)); file.flush()
time.sleep(20)'"""

BREACHES = {
    "loops": ("limit.time", "while ((SECONDS < 20)); do :; done"),
    "ignores-signals": ("limit.time", "trap '' TERM INT HUP; sleep 20"),
    "forks-and-waits": ("limit.processes", FORKS + "; sleep 20"),
    "forks-and-leaves": ("limit.processes", FORKS),
    "floods": ("limit.output", "yes | head -c 20M"),
    "floods-stderr": ("limit.output", "yes | head -c 20M >&2"),
    "fills-memory": (
        "limit.memory",
        "python3 -c 'import time; held = b\"x\" * 200 * 2**20; time.sleep(20)'",
    ),
    "fills-memory-in-parts": (
        "limit.memory",
        "for _ in 1 2 3 4; do python3 -c 'import time; x = b\"x\" * 50 * 2**20; time.sleep(20)' & "
        "done; wait",
    ),
    "one-large-file": ("limit.disk", "head -c 20M /dev/zero > big"),
    "fills-tmp": ("limit.disk", "for n in 1 2 3 4 5 6; do head -c 1M /dev/zero > $TMPDIR/$n; done"),
    "many-empty-files": ("limit.disk", "touch {1..1500}"),
    "sparse-files": ("limit.disk", "truncate -s 3M a b c"),
    "unnamed-files": ("limit.disk", UNNAMED_FILES),
    "locks-a-folder": ("limit.disk", "mkdir d; touch d/f; chmod 0 d"),
    "nests-folders": ("limit.disk", "mkdir -p $(printf 'd/%.0s' {1..1200})"),
}


def cause_of(contract, name, **settings):
    cause, script = BREACHES[name]
    box = sandbox(contract, timeout_s=0.3 if cause == "limit.time" else 60, **settings)
    with nothing_left():
        try:
            return shell(box, script)
        except Failure as failure:
            return failure.code


if __name__ == "__main__":
    contract = load(sys.argv[1])
    cause_of(contract, "loops")  # Import all that is needed while root's files can still be read.
    sys.executable = "/usr/bin/python3"
    os.setgroups([])
    os.setgid(65534)
    os.setuid(65534)
    print(json.dumps({name: str(cause_of(contract, name)) for name in BREACHES}))
