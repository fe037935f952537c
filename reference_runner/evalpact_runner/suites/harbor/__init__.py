"""A folder of tasks in Harbor's form."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from evalpact.errors import InputError
from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.suites import Domain, Import, Option, Suite

DIFFERENCES = [
    "tasks run on a copy of a root folder under bubblewrap, not in a container: root is the only "
    "user, there is no network, cpus is not enforced, and the image's ENTRYPOINT is not run",
    "the agent is a tool loop with one shell tool and at most 200 steps, not one of Harbor's",
    "a trial that breaks a limit, other than its time, fails, and its tests are not run",
    "the tests run in a fresh root with the agent's changes laid over it; if processes were left "
    "running, its commands are first run again",
    "work that gets a reward is tested a second time, to catch a reward that it wrote itself",
    "tests that write no reward fail the trial, where Harbor reports an error",
    "artifacts are not collected: the bundle holds every file that changed",
]
_SYSTEM = (
    "You work in a Linux shell. Carry out the task with run_command, then reply that it is done."
)


def _read(source: Path, roots: str | None) -> Import:
    from evalpact_runner.suites.harbor.task import Roots, read_task

    if roots and not Path(roots).is_dir():
        raise InputError(f"{roots} is not a folder", "give --roots the folder of the root folders")
    known = Roots(Path(roots).resolve() if roots else None)
    groups: dict[str, list[Json]] = defaultdict(list)
    files: dict[str, str | Path] = {}
    places: dict[str, Path] = {}
    for folder in _task_folders(source):
        named = folder.parent if folder.name == "task" and folder != source else folder
        name = _plain(named.resolve().name)
        if (other := places.setdefault(name, folder)) != folder:
            raise InputError(f"{other} and {folder} have the same name", "import them apart")
        task, own = read_task(folder, name, known)
        groups["tasks" if source in (named, named.parent) else _plain(named.parent.name)] += [task]
        files |= own
    if not groups:
        raise InputError(f"{source} holds no task.toml", "name a folder of Harbor tasks")
    domains = [Domain(name, tasks, _tables(name, known.folder)) for name, tasks in groups.items()]
    notes = _notes([task for tasks in groups.values() for task in tasks])
    return Import(domains, DIFFERENCES, files=files, notes=list(notes))


def _task_folders(source: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(source):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if "task.toml" in files:
            folders.clear()
            yield Path(folder)


def _plain(name: str) -> str:
    return re.sub(r"^\W|[^\w.-]", "_", name, flags=re.ASCII)


def _tables(name: str, roots: Path | None) -> Json:
    return {
        "spec": {"goal": f"Carry out each of the Harbor tasks in {name}.", "given": ["a shell"]},
        "scaffold": {"kind": "tool-loop", "system": _SYSTEM, "on_overflow": "drop-tool-results"},
        "environment": {
            "kind": "rootfs",
            "roots": str(roots or "/no-roots-were-given"),
            "grade_after_timeout": True,
        },
        "budget": {"max_steps": 200, "retries": 2},
        "grader": {"checks": [{"kind": "reward-file"}]},
    }


def _notes(tasks: list[Json]) -> Iterator[str]:
    reasons = Counter(task["unsupported"] for task in tasks if "unsupported" in task)
    runnable = [task for task in tasks if "unsupported" not in task]
    yield f"{len(runnable)} of {plural(len(tasks), 'task')} can run."
    for reason, count in reasons.most_common():
        yield f"{count:5}  unsupported: {reason}"
    if unproved := sum("solution" not in task["gold"] for task in runnable):
        yield f"{unproved:5}  can run, with no solution that the preflight could expect to pass"


_ROOTS = "The folder of root folders, each named for a task or for a base image."
SUITE = Suite(
    "Write contracts for SOURCE, a folder of Harbor tasks. None of its code is run.",
    _read,
    [Option("roots", "DIR", _ROOTS)],
)
