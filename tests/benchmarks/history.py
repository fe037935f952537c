"""How long `evalpact view FOLDER` takes to open on many runs.

    python -m tests.benchmarks.history [RUNS]

The runs are copies of one with 100 tasks, each with an id and a time of its own. Every fifth is a
zip. The clock runs from the start of the command to Chromium's first frame of the page,
which plots them all and lists the latest.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from tests.benchmarks.report_page import DRAWN
from tests.support.bundles import answering, reseal, run, start
from tests.support.commands import questions
from tests.support.programs import program


def history(scratch, runs):
    first = run(scratch, answering("42"), tasks=questions(100)).bundle
    header = json.loads((first / "run.json").read_text())
    for n in range(runs):
        copy = shutil.copytree(first, scratch / "runs" / f"week-{n // 50}" / f"run-{n:04}")
        started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=3 * n)
        own = {"id": f"{n:032x}", "started": started.isoformat(), "note": f"Try number {n}"}
        (copy / "run.json").write_text(json.dumps(header | own))
        reseal(copy, summary=False)
        if n % 5 == 0:
            shutil.make_archive(copy, "zip", copy)
            shutil.rmtree(copy)
    return scratch / "runs"


def opening(browser, folder, runs):
    """The wall seconds to the first frame, and the CPU seconds of the server."""
    with browser.new_page() as page:
        began = time.perf_counter()
        with start("view", folder) as process:
            try:
                page.goto(process.stdout.readline().strip())
                page.evaluate(DRAWN)
                wall = time.perf_counter() - began
                cpu = sum(psutil.Process(process.pid).cpu_times()[:2])
                assert page.inner_text("h1").startswith(f"{runs:,} runs")
                assert page.locator(".scores circle").count() == runs
            finally:
                process.terminate()
    return wall, cpu


def main(scratch, runs):
    folder = history(scratch, runs)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        walls, cpus = zip(*(opening(browser, folder, runs) for _ in range(5)), strict=True)
    print("| Runs | Opens in | Slowest of 5 | Server's CPU |\n" + "|---" * 4 + "|")
    figures = statistics.median(walls), max(walls), statistics.median(cpus)
    print(f"| {runs:,} | " + " | ".join(f"{each:.2f} s" for each in figures) + " |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 500)
