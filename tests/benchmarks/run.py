"""What the runner costs, beside its last release, a bare loop and two other harnesses.

`make bench` runs every part. For some: python -m tests.benchmarks.run floor latency
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import proofs as proven
from tests.benchmarks.workloads import EVALPACT, measure, workload
from tests.support.commands import ROOT, call_json, questions, write_contract

REPEATS = 5
"""For evalpact, its release and the floor. The peers run long enough to be steady."""
missed = []


def target(name, value, *, least=float("-inf"), most=float("inf")):
    bound = f"at least {least:g}" if most == float("inf") else f"at most {most:g}"
    met = least <= value <= most
    print(f"  {'met   ' if met else 'MISSED'}  {name}: {value:.2f} ({bound})")
    if not met:
        missed.append(name)


def shown(name, cost):
    print(f"  {name:<12}{cost.cpu:7.2f} s CPU {cost.wall:7.2f} s wall {cost.megabytes:6.0f} MB")
    return cost


def side_by_side(*harnesses):
    """The median by CPU time of each, from runs that take turns."""
    rounds = [[harness() for harness in harnesses] for _ in range(REPEATS)]
    medians = []
    for harness, costs in zip(harnesses, zip(*rounds, strict=True), strict=True):
        medians.append(shown(harness.__name__, sorted(costs)[REPEATS // 2]))
        print(f"{'':14}from {min(costs).cpu:.2f} to {max(costs).cpu:.2f} s")
    return medians


def peers(folder):
    print("S: 2,000 single-turn trials")
    with workload(folder, 2000) as load:
        ours, _ = side_by_side(load.evalpact, load.floor)
        lm_eval, inspect = shown("lm-eval", load.lm_eval()), shown("Inspect AI", load.inspect())
    target("CPU of lm-eval over ours", lm_eval.cpu / ours.cpu, least=5)
    target("CPU of Inspect AI over ours", inspect.cpu / ours.cpu, least=15)
    print("A: 500 trials of 5 tool calls and an answer")
    with workload(folder, 500, calls=5) as load:
        ours, _ = side_by_side(load.evalpact, load.floor)
        inspect = shown("Inspect AI", load.inspect())
    target("CPU of Inspect AI over ours, with tools", inspect.cpu / ours.cpu, least=12)


def floor(folder):
    for name, trials, calls in (("S", 20_000, 0), ("A", 5000, 5)):
        print(f"{name}: {trials:,} trials")
        with workload(folder, trials, calls) as load:
            ours, release, bare = side_by_side(load.evalpact, load.release, load.floor)
        print(f"  times the floor: {ours.cpu / bare.cpu:.2f}, from {release.cpu / bare.cpu:.2f}")
        target(f"CPU over the release's, on {name}", ours.cpu / release.cpu, most=1.05)


def scale(folder):
    for trials, megabytes in ((20_000, 150), (1_000_000, 300)):
        print(f"S: {trials:,} trials, and resume from half of them")
        with workload(folder / "scale", trials) as load:
            costs = [shown("run", load.evalpact())]
            print(f"  the bundle takes {size(load.out) / trials:,.0f} bytes a trial")
            costs.append(shown("verify", measure([*EVALPACT, "verify", load.out])))
            page = load.folder / "report.html"
            costs.append(shown("report", measure([*EVALPACT, "report", load.out, "--html", page])))
            crash(load.out)
            costs.append(shown("resume", measure([*EVALPACT, "resume", load.out])))
        shutil.rmtree(load.folder)
        target(f"peak MB at {trials:,}", max(cost.megabytes for cost in costs), most=megabytes)


def crash(bundle):
    """Leave the bundle as a kill halfway would have."""
    for name in ("manifest.json", "summary.json", "report.html"):
        (bundle / name).unlink()
    os.truncate(bundle / "trials.jsonl", (bundle / "trials.jsonl").stat().st_size // 2)


def size(bundle, pattern="*"):
    return sum(path.stat().st_size for path in bundle.rglob(pattern) if path.is_file())


def steps(folder):
    print("One long trial")
    each = {}
    for count in (25, 250):
        with workload(folder, 1, calls=count - 1) as load:
            load.evalpact()
        each[count] = size(load.out, "tr*.jsonl") / count
        print(f"  {count} steps take {each[count]:,.0f} bytes a step")
    target("bytes a step at 250 steps, over those at 25", each[250] / each[25], most=1.1)


def latency(folder):
    trials, concurrency = 20_000, 1000
    print(f"S: {trials:,} trials with 1 s of latency, at concurrency {concurrency:,}")
    with workload(folder, trials, concurrency=concurrency, latency=1) as load:
        shown("evalpact", load.evalpact())
    # run.json is the last file written before the first trial.
    began, ended = ((load.out / name).stat().st_mtime for name in ("run.json", "trials.jsonl"))
    assert json.loads((load.out / "summary.json").read_text())["counts"]["passed"] == trials
    target("share of the ideal throughput", trials / concurrency / (ended - began), least=0.9)


def gateway(folder):
    requests = 2000
    print("The gateway: requests of 21 messages, 10 kB and 10 tools, with the route and the trace")
    for api in ("chat/completions", "responses", "messages"):
        for mode in ("whole", "stream"):
            few, many = (gateway_cpu(folder, api, count, mode) for count in (1, requests + 1))
            target(f"ms of CPU a request, {api}, {mode}", 1000 * (many - few) / requests, most=5)


def gateway_cpu(folder, *words):
    """The runner's own, without the agent's."""
    command = [sys.executable, "gateway_agent.py", *words]
    scaffold = {"kind": "command", "command": [str(word) for word in command]}
    budget = {"max_steps": 10_000, "trial_timeout_s": 600}
    with workload(folder, 1) as load, tempfile.TemporaryDirectory(dir=folder) as scratch:
        # In a project of its own, since each trial gets a copy of the agent's project.
        shutil.copy(Path(__file__).with_name("gateway_agent.py"), scratch)
        path = write_contract(scratch, load.url, questions(1), scaffold=scaffold, budget=budget)
        began = time.process_time()
        assert call_json("run", path, "--out", Path(scratch, "run"))["score"] == 1
        return time.process_time() - began


def proofs(folder):
    print("A route that is proven once")
    for name, (first, second) in proven.second_runs(folder / "again").items():
        target(f"probes in a second run of {name}, after {first} in the first", second, most=4)
    target("exit status of the tests of faults between two runs", proven.faults_missed(), most=0)
    requests = proven.bfcl_probes(folder / "suite")
    print(f"  {requests}")
    target("probes for BFCL's categories", sum(requests.values()), most=59)


def audit(folder):
    print("The audit of 1,000 answer tasks")
    rows = (
        {"id": f"q{n}", "prompt": f"What is {n} times 37?", "gold": {"answer": n * 37}}
        for n in range(2, 1002)
    )
    path = write_contract(folder / "audit", tasks=rows, grader={"checks": [{"kind": "number"}]})
    target("seconds", shown("evalpact", measure([*EVALPACT, "audit", path])).wall, most=30)


def start(folder):
    print("Starting")
    seconds = sorted(measure([*EVALPACT, "--help"]).wall for _ in range(11))[5]
    target("seconds for --help", seconds, most=0.2)


def install(folder):
    print("The base install, from a wheel")
    pip, home = [sys.executable, "-m", "pip", "--quiet"], folder / "installed"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    subprocess.run([*pip, "install", "--target", home, *folder.glob("*.whl")], check=True)
    target("packages", len(list(home.glob("*.dist-info"))), most=34)


def main():
    every = (peers, floor, steps, latency, gateway, proofs, audit, start, install, scale)
    parts = {part.__name__: part for part in every}
    for package in ("validator", "reference_runner"):  # As pip has done for the peers.
        compileall.compile_dir(ROOT / package, quiet=1)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = os.environ["EVALPACT_CACHE"] = scratch
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
