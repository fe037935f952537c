"""Sandboxes and workspace contracts for tests."""

import asyncio
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from evalpact.contract.load import load
from evalpact.rig import Case, Work
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle.reader import open_bundle
from evalpact_runner.sandbox.jobs import SandboxSettings
from evalpact_runner.sandbox.sandbox import Sandbox
from tests.support.commands import call_json, lines, write_contract
from tests.support.programs import program

LIMITS = {"timeout_s": 60, "memory_mib": 128, "processes": 16, "output_mib": 1, "disk_mib": 4}


def sandbox(contract, **settings):
    program("bwrap")
    return Sandbox(SandboxSettings(**{"engine": "bubblewrap", **LIMITS, **settings}), contract)


def shell(box, script):
    async def run():
        async with box.directory() as directory:
            return await box.run(directory, ["bash", "-c", script])

    return asyncio.run(run())


@contextmanager
def nothing_left():
    """Check that no room outlives the block, nor any process that was started in one."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", folder)
        yield
        assert not list(Path(folder).iterdir())
        assert not [pid for pid in psutil.pids() if _started_in(pid, folder)]


def _started_in(pid, folder):
    with suppress(OSError):
        about = [Path(f"/proc/{pid}/{name}").read_bytes() for name in ("mountinfo", "environ")]
        return Path(folder).name.encode() in b"".join(about)


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def workspace_contract(folder, url="http://127.0.0.1:9/v1", files=None, tasks=None, **tables):
    """By default the agent has to write out.txt. `files` go beside the contract."""
    program("bwrap")
    write_files(folder, {"start/notes.txt": "first\n", **(files or {})})
    base = {
        "scaffold": {"kind": "tool-loop"},
        "environment": {"kind": "workspace", "setup": "start"},
        "grader": {"checks": [{"kind": "files", "required": ["out.txt"]}]},
    }
    for name, table in base.items():
        tables[name] = table | tables.get(name, {})
    task = {"id": "t", "prompt": "Write out.txt.", "gold": {"solution": "echo done > out.txt"}}
    return write_contract(folder, url, tasks or [task], **tables)


def in_world(path, act):
    """Return `await act(world)` for a fresh world of the contract's first task."""

    async def run():
        contract = load(path)
        async with assemble(contract) as rig, rig.environment.open(contract.tasks[0]) as world:
            return await act(world)

    return asyncio.run(run())


def graded(path, script=None, answer=""):
    """The verdict of the contract's one check on what a script does to the first task."""

    async def run():
        contract = load(path)
        task = contract.tasks[0]
        async with assemble(contract) as rig:
            async with rig.environment.open(task) as world:
                if script:
                    result = await world.call("run_command", {"command": script})
                    assert not result.is_error, result.text
                work = Work(answer, observed=await world.observe())
            case = Case(task, contract.gold[task.id], work, rig.environment)
            (verdict,) = (await rig.grade(case)).values()
            return verdict

    return asyncio.run(run())


def run_trials(path, out, *arguments, status=0):
    """Run a contract through the CLI. Returns its summary, and its trials by task."""
    summary = call_json("run", path, "--out", out, *arguments, status=status)
    return summary, {trial["task"]: trial for trial in lines(Path(out, "trials.jsonl"))}


def events_of(out, task):
    with open_bundle(out) as bundle:
        return dict(bundle.traces({(task, 0)}))[task, 0]


def notes_of(out, task, kind):
    events = events_of(out, task)
    return [each["details"] for each in events if each["event"] == "note" and each["kind"] == kind]


def command(text):
    return [("run_command", {"command": text})]
