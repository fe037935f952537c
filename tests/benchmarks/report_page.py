"""What the page of a bundle costs to make, and how long Chromium takes to open it.

python -m tests.benchmarks.report_page BUNDLE

If BUNDLE does not exist, it is first made by a run of 10,000 trials against the mock route.
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from evalpact_runner.bundle.reader import Bundle
from evalpact_runner.report.page import run_page

DRAWN = (
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
)


def make(out):
    from tests.support.commands import questions, write_contract
    from tests.support.servers import mock_route

    tasks = questions(2500)
    for task in tasks:
        task["prompt"] += " Think it over." * 400
    for task in tasks[::3]:
        task["gold"]["answer"] = "41"
    with mock_route() as route, tempfile.TemporaryDirectory() as folder:
        contract = write_contract(folder, route.url, tasks, budget={"trials": 4})
        command = [sys.executable, "-m", "evalpact_runner", "run", contract, "--out", out]
        subprocess.run(command, check=True)


def opening_seconds(html):
    """For each of five openings, the wall time to the first frame, and the page's CPU time."""
    from playwright.sync_api import sync_playwright

    from tests.support.programs import program

    with sync_playwright() as playwright, tempfile.NamedTemporaryFile(suffix=".html") as file:
        Path(file.name).write_text(html, encoding="utf-8")
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        for _ in range(5):
            with browser.new_page() as page:
                session = page.context.new_cdp_session(page)
                session.send("Performance.enable", {"timeDomain": "threadTicks"})
                page.goto(f"file://{file.name}")
                page.wait_for_selector("#grid .cell", state="attached")
                wall = page.evaluate(DRAWN) / 1000
                metrics = session.send("Performance.getMetrics")["metrics"]
                yield wall, next(m["value"] for m in metrics if m["name"] == "TaskDuration")


def main(folder):
    if not folder.exists():
        make(folder)
    bundle = Bundle(folder)
    summary = bundle.summary()
    began, before = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    html = run_page(bundle, summary)
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{bundle.plan.planned:,} trials: a page of {len(html.encode()) / 1e6:.2f} MB")
    print(f"made in {seconds:.2f} s of CPU; peak memory {before >> 10} MB, then {peak >> 10} MB")
    wall, cpu = zip(*opening_seconds(html), strict=True)
    print(f"drawn in {statistics.median(wall):.2f} s (slowest of 5: {max(wall):.2f} s)")
    print(f"with {statistics.median(cpu):.2f} s of CPU on the page's thread")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
