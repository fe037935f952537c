"""How long `validate` takes, and what a loaded task costs: `python -m tests.benchmarks.loading`."""

import csv
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import evalpact
from tests.support.commands import ROOT, questions, write_contract

TASKS = 100_000


def validate(folder, contract, repeats):
    """The least CPU time and wall time of the whole process."""
    # An installed package has its bytecode, which the first run leaves here.
    cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    times = []
    for _ in range(repeats):
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        command = [sys.executable, "-m", "evalpact_runner", "validate", contract]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | cache)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append((sum(after[:2]) - sum(before[:2]), time.perf_counter() - start))
    cpu, wall = map(min, zip(*times, strict=True))
    return f"{cpu:.2f} s of CPU, {wall:.2f} s in all"


def as_sheet(folder, tasks):
    contract = write_contract(folder, spec={"tasks": "tasks.csv"})
    with (folder / "tasks.csv").open("w", newline="") as file:
        rows = ((task["id"], task["prompt"], task["gold"]["answer"]) for task in tasks)
        csv.writer(file).writerows([("id", "prompt", "answer"), *rows])
    return contract


def with_calls(folder, tasks):
    call = {"tool": "set_status", "arguments": {"order_id": 17, "status": "shipped"}}
    write_contract(folder, tasks=[task | {"gold": {"calls": [call]}} for task in tasks])
    base = (ROOT / "tests/examples/orders/contract.toml").as_posix()
    (folder / "calls.toml").write_text(f"extends = '{base}'\nspec.tasks = 'tasks.jsonl'")
    return folder / "calls.toml"


def main(folder):
    tasks = questions(TASKS)
    plain = write_contract(folder / "plain", tasks=tasks)
    print("the orders example:", validate(folder, ROOT / "tests/examples/orders", 7))
    print(f"{TASKS:,} tasks in JSONL:", validate(folder, plain, 2))
    print(f"{TASKS:,} tasks in CSV:", validate(folder, as_sheet(folder / "sheet", tasks), 1))
    print(
        f"{TASKS:,} with a reference call:",
        validate(folder, with_calls(folder / "calls", tasks), 1),
    )
    start = time.process_time()
    evalpact.load(plain)
    print(f"load: {(time.process_time() - start) / TASKS * 1e6:.0f} µs a task")
    tracemalloc.start()
    contract = evalpact.load(plain)
    held, peak = (size / len(contract.tasks) for size in tracemalloc.get_traced_memory())
    print(f"memory: {held:.0f} bytes a task, and {peak:.0f} at the peak")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
