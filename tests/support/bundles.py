"""Running contracts for a test, and tampering with their bundles."""

import json
import subprocess
import sys
from pathlib import Path

from evalpact_runner.bundle.manifest import manifest_for
from evalpact_runner.bundle.reader import StoredBundle
from tests.support.commands import ROOT, call_json, lines, write_contract
from tests.support.servers import scripted_route

EVALPACT = [sys.executable, "-m", "evalpact_runner"]
ORDERS = ROOT / "tests" / "examples" / "orders" / "contract.toml"
SHIP = ("set_status", {"order_id": 17, "status": "shipped"})
SHIP_TASK = {
    "id": "ship",
    "prompt": "Mark order 17 as shipped.",
    "gold": {"calls": [{"tool": SHIP[0], "arguments": SHIP[1]}]},
}


def run(folder, play, *flags, status=0, **tables):
    """Run a contract from `write_contract` on a scripted route. Returns what the run left."""
    with scripted_route(play) as route:
        contract = write_contract(folder / "source", route.url, **tables)
        summary = call_json("run", contract, "--out", folder / "bundle", *flags, status=status)
    return Ran(folder / "bundle", summary, route)


def run_orders(folder, play, *overrides, tasks=(SHIP_TASK,), status=0):
    """Run the orders example, once for each task, with `--set` overrides."""
    folder.mkdir(exist_ok=True)
    (folder / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    with scripted_route(play) as route:
        sets = (f"route.base_url={route.url}", f"spec.tasks={folder / 'tasks.jsonl'}")
        flags = [w for each in (*sets, "budget.trials=1", *overrides) for w in ("--set", each)]
        summary = call_json("run", ORDERS, "--out", folder / "bundle", *flags, status=status)
    return Ran(folder / "bundle", summary, route)


class Ran:
    def __init__(self, bundle, summary, route):
        self.bundle, self.summary, self.route = bundle, summary, route

    @property
    def trials(self):
        return lines(self.bundle / "trials.jsonl")

    @property
    def trial(self):
        (only,) = self.trials
        return only

    def events(self, kind):
        traces = lines(self.bundle / "traces.jsonl")
        return [event for trace in traces for event in trace["events"] if event["event"] == kind]

    def sent(self, text):
        return [body for body in self.route.bodies if text in json.dumps(body)]


def answering(text):
    """A model that gives one reply to every numbered question."""
    return lambda body: text if asked(body) else None


def asked(body):
    """The number of the question in a request, or None for a probe."""
    first = next((m["content"] for m in body["messages"] if m["role"] == "user"), "")
    words = first.split() if isinstance(first, str) else []
    return int(words[1].rstrip(":")) if words[:1] == ["Question"] else None


def rewrite(path, change):
    rows = lines(path)
    change(rows)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def reseal(folder, summary=True):
    """Do all that a careful forger would: recompute the summary and every hash."""
    bundle = StoredBundle(folder)
    if summary:
        (folder / "summary.json").write_text(json.dumps(bundle.summary()))
    (folder / "manifest.json").write_bytes(manifest_for(folder, bundle.run, bundle.run["started"]))


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def start(*arguments, **options):
    command = [*EVALPACT, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )
