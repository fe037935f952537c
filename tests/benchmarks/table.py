"""How long `evalpact table` takes on 20 systems and 50 benchmarks, and how often an aggregate's
interval holds the true score.

    python -m tests.benchmarks.table [TASKS]

The bundles are copies of 20 real runs with TASKS tasks, under 50 names. The clock runs from the
start of the command to its end, and it writes every format.
"""

import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from evalpact_runner.stats.aggregate import aggregate_score
from tests.support.bundles import EVALPACT, asked, reseal, run
from tests.support.commands import questions

SYSTEMS, BENCHMARKS = 20, 50
# Each part has its weight, its tasks and its true score.
SUITES = {
    "BFCL Live": [(258, 258, 0.8), (1053, 1053, 0.75), (16, 16, 0.6), (24, 24, 0.6)],
    "an even mean with a small part": [(1, 400, 0.7), (1, 16, 0.8)],
    "near the ceiling": [(1, 30, 0.98), (1, 50, 0.95), (2, 20, 0.99)],
    "many tiny parts": [(1, 5, 0.3 + n / 50) for n in range(20)],
    "a heavy small part": [(9, 10, 0.5), (1, 200, 0.1)],
}


def coverage(parts, times, chance):
    truth = sum(weight * rate for weight, _, rate in parts) / sum(each[0] for each in parts)
    held = 0
    for _ in range(times):
        drawn = [
            (weight, Counter(chance.choices((1.0, 0.0), (rate, 1 - rate), k=tasks)))
            for weight, tasks, rate in parts
        ]
        low, high = aggregate_score(drawn)[1]
        held += low <= truth <= high
    return held / times


def runs(scratch, tasks):
    aggregates = {"All": {f"bench-{n}": n + 1 for n in range(BENCHMARKS)}}
    for system in range(SYSTEMS):

        def play(body, system=system):
            if number := asked(body):
                is_right = random.Random(f"{system} {number}").random() < 0.4 + system / 40
                return "42" if is_right else "41"
            return None

        model = {"id": f"step-{system}00"}
        first = run(scratch / str(system), play, tasks=questions(tasks), model=model).bundle
        header = json.loads((first / "run.json").read_text())
        for n in range(BENCHMARKS):
            copy = shutil.copytree(first, scratch / "runs" / model["id"] / f"bench-{n}")
            own = {"id": f"{system}-{n}", "name": f"bench-{n}", "aggregates": aggregates}
            (copy / "run.json").write_text(json.dumps(header | own))
            reseal(copy, summary=False)
    return scratch / "runs"


def tabling(folder):
    """The wall seconds and the CPU seconds."""
    files = [f"--{form}={folder}.{form}" for form in ("markdown", "latex", "csv", "html")]
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [*EVALPACT, "table", folder, *files, "--force", "--json"]
    done = subprocess.run(command, capture_output=True, check=True)
    wall = time.perf_counter() - began
    cells = [cell for column in json.loads(done.stdout)["columns"] for cell in column["cells"]]
    assert sum(cell["ranked"] for cell in cells) == SYSTEMS * (BENCHMARKS + 1)
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main(scratch, tasks):
    folder = runs(scratch, tasks)
    walls, cpus = zip(*(tabling(folder) for _ in range(3)), strict=True)
    print("| Bundles | Tasks in each | Takes | Slowest of 3 | CPU |\n" + "|---" * 5 + "|")
    figures = (statistics.median(walls), max(walls), statistics.median(cpus))
    print(f"| {SYSTEMS * BENCHMARKS:,} | {tasks} | {' | '.join(f'{s:.2f} s' for s in figures)} |")
    print("\n| Aggregate | Covered, of 10,000 |\n|---|---|")
    for name, parts in SUITES.items():
        print(f"| {name} | {coverage(parts, 10_000, random.Random(0)):.1%} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 200)
