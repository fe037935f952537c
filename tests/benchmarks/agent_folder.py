"""What a copy of the agent's folder adds to a trial: python -m tests.benchmarks.agent_folder

The project has 200 files of its own, a 100 MiB data file and an environment of 20,000 files.
"""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from evalpact import load
from evalpact.contract.agent_secrets import AgentSecrets
from evalpact_runner.scaffolds.command.snapshot import Snapshot
from evalpact_runner.scaffolds.command.trial_folders import TrialFolders
from tests.scaffolds.test_own_program import contract


async def milliseconds(folders):
    began = time.perf_counter()
    async with folders.fresh() as folder:
        for value in os.environ.values():
            folder.redirected(value)
        taken = time.perf_counter() - began
        (folder.cwd / "note.txt").write_text("x")
    return taken * 1000


async def main(top):
    files = {f".venv/lib/{n // 100}/{n}.py": "" for n in range(20_000)}
    files |= {f"data/{n // 20}/{n}.md": "word " * 400 for n in range(200)}
    path = contract(top / "project", "", files=files | {"index.bin": "x" * 100 * 2**20})
    loaded = load(path)
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        (copy := Path(scratch, "snapshot")).mkdir()
        folders = TrialFolders(Snapshot(loaded, AgentSecrets(loaded), copy))
        print(f"once for a run: {(time.perf_counter() - began) * 1000:.0f} ms")
        first, *later = [await milliseconds(folders) for _ in range(31)]
    print(f"a trial in a new folder: {first:.1f} ms")
    print(f"a later trial: median {statistics.median(later):.1f} ms, most {max(later):.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
