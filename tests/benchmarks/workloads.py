"""One workload against the mock route, as each harness is told to run it."""

import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.commands import ROOT, write_contract

EVALPACT = [sys.executable, "-m", "evalpact_runner"]
RELEASE = "12f6e63"
"""The commit of the last release."""
PEERS = Path(__file__).with_name("peers")
REQUIREMENTS = {"lm-eval": ["lm_eval[api]==0.4.13"], "inspect": ["inspect_ai==0.3.298", "openai"]}
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_EVALUATE_OFFLINE": "1"}
TOOL = {
    "name": "look",
    "description": "Look at the counter.",
    "parameters": {"type": "object", "properties": {}},
}


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


# A child's peak memory is never reported below its parent's, so a small parent starts it.
TIMER = """
import os, sys, time
began = time.perf_counter()
_, ended, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - began
print(f"\\n{cpu} {wall} {usage.ru_maxrss * 1024 / 1e6}")
sys.exit(os.waitstatus_to_exitcode(ended))
"""


def measure(command, variables=None):
    """What a whole process costs, from its start to its exit."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", TIMER, *map(str, command)],
        env=os.environ | (variables or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    assert done.returncode == 0, done.stdout.decode()[-3000:]
    return Cost(*map(float, done.stdout.splitlines()[-1].split()))


def release_variables():
    """Those under which `EVALPACT` is the last release, on today's dependencies."""
    home = ROOT / ".ci" / "cache" / f"release-{RELEASE}"
    if not (home / "installed").exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(home, filter="data")
        compileall.compile_dir(home, quiet=2)
        (home / "installed").touch()
    return {"PYTHONPATH": f"{home / 'validator'}{os.pathsep}{home / 'reference_runner'}"}


def peer_python(name):
    home = ROOT / ".ci" / "cache" / name
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "-q", *REQUIREMENTS[name]], check=True)
        (home / "installed").touch()
    return home / "bin" / "python"


@contextmanager
def workload(folder, trials, calls=0, concurrency=64, latency=0):
    """Each trial is a task of its own: `calls` tool calls, then the answer."""
    flags = ["--tool-turns", str(calls), "--latency", str(latency)]
    command = [sys.executable, ROOT / "tests" / "support" / "mock_route.py", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as route:
        try:
            yield Workload(folder, route.stdout.readline().strip(), trials, calls, concurrency)
        finally:
            route.terminate()


class Workload:
    def __init__(self, folder, url, trials, calls, concurrency):
        self.url, self.trials, self.calls, self.concurrency = url, trials, calls, concurrency
        self.folder = folder / f"{trials}-{calls}-{concurrency}"
        self.contract = write_contract(self.folder, url, [], **self._tables())
        (self.folder / "world.sql").write_text("CREATE TABLE c (n); INSERT INTO c VALUES (1);")
        self.tasks, self._outs = self.folder / "tasks.jsonl", 0
        with self.tasks.open("w") as file:
            for n in range(trials):
                prompt = f"Question {n}: what is six times seven?"
                print(
                    json.dumps({"id": f"q{n}", "prompt": prompt, "gold": {"answer": "42"}}),
                    file=file,
                )

    def _tables(self):
        tables = {"model": {"temperature": None}}
        if not self.calls:
            return tables
        tools = [TOOL | {"sql": "SELECT n FROM c"}]
        return tables | {
            "scaffold": {"kind": "tool-loop"},
            "environment": {"kind": "sqlite", "setup": "world.sql", "tools": tools},
            "budget": {"max_steps": self.calls + 1},
        }

    def fresh(self):
        self._outs += 1
        self.out = self.folder / f"out-{self._outs}"
        return self.out

    def evalpact(self, variables=None):
        flags = ["--out", self.fresh(), "--concurrency", self.concurrency]
        cost = self._sending([*EVALPACT, "run", self.contract, *flags], variables)
        assert json.loads((self.out / "summary.json").read_text())["score"] == 1
        return cost

    def release(self):
        cost = self.evalpact(release_variables())
        assert json.loads((self.out / "run.json").read_text())["grading_rules"] == 2
        return cost

    def floor(self):
        return self._sending([sys.executable, PEERS / "floor.py", *self._arguments()])

    def inspect(self):
        return self._sending([peer_python("inspect"), PEERS / "inspect_run.py", *self._arguments()])

    def lm_eval(self):
        task = {
            "task": "bench",
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": str(self.tasks)}},
            "test_split": "test",
            "output_type": "generate_until",
            "doc_to_text": "{{prompt}}",
            "doc_to_target": "{{gold.answer}}",
            "generation_kwargs": {"max_gen_toks": 64, "until": []},
            "metric_list": [{"metric": "exact_match"}],
        }
        (self.folder / "bench.yaml").write_text(json.dumps(task))
        model = f"base_url={self.url}/chat/completions,model=mock,num_concurrent={self.concurrency}"
        command = [peer_python("lm-eval"), "-m", "lm_eval", "--tasks", self.folder / "bench.yaml"]
        command += ["--model", "local-chat-completions", "--model_args", model]
        command += ["--apply_chat_template", "--log_samples", "--output_path", self.fresh()]
        return self._sending(command)

    def _arguments(self):
        offered = [json.dumps(TOOL)] if self.calls else []
        return [self.url, self.tasks, self.fresh(), self.concurrency, *offered]

    def _sending(self, command, variables=None):
        """Measure the command, and make sure that the route saw the whole workload."""
        before = self._requests()
        cost = measure(command, OFFLINE | {"HF_HOME": str(self.folder / "hf")} | (variables or {}))
        assert self._requests() - before >= self.trials * (self.calls + 1)
        return cost

    def _requests(self):
        with urllib.request.urlopen(self.url.removesuffix("/v1") + "/stats") as reply:
            return json.load(reply)["requests"]
