"""How many requests the preflight takes once a route is proven, on the fault server."""

import json
import subprocess
import sys
import zipfile

from evalpact_runner import run_contract, run_suite
from tests.preflight.cases import ARITHMETIC, ORDERS
from tests.preflight.fault_server import fault_server
from tests.support.commands import ROOT, call

BFCL = "bfcl-eval==2026.3.23"


def second_run(folder, contract):
    """The preflight's requests in a first run of one task, and in a second."""
    with fault_server() as server:
        asked = {"route.base_url": server.url, "budget.trials": 1}
        results = [
            run_contract(contract, folder / name, set=asked, limit=1, progress=False)
            for name in ("first", "second")
        ]
    return [result.preflight.routes["model"].requests for result in results]


def second_runs(folder):
    return {
        each.parent.name: second_run(folder / each.parent.name, each)
        for each in (ARITHMETIC, ORDERS)
    }


def faults_missed():
    """The exit status of the tests that switch on each fault between two runs."""
    tests = ["-q", "tests/preflight/test_proofs.py", "-k", "fault"]
    return subprocess.run(
        [sys.executable, "-m", "pytest", *tests], cwd=ROOT, check=False
    ).returncode


def bfcl_probes(folder):
    """The preflight's requests for each of BFCL's categories, run as one suite."""
    download = ["download", "--quiet", "--no-deps", "--dest", folder, BFCL]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    with zipfile.ZipFile(next(folder.glob("bfcl_eval-*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if "/data/" in name])
    call("import", "bfcl", folder / "bfcl_eval/data", "--out", folder / "bfcl")
    with fault_server() as server:
        asked = {"model.id": "mock", "route.base_url": server.url}
        suite = run_suite(folder / "bfcl", folder / "runs", set=asked, progress=False)
    return {
        run.name: json.loads((run.bundle / "preflight.json").read_bytes())["routes"]["model"][
            "requests"
        ]
        for run in suite.runs
    }
