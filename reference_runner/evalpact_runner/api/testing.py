"""A contract's tasks as pytest tests."""

import fcntl
import hashlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact_runner.api.loading import Overrides, Source, load
from evalpact_runner.api.reading import open_bundle
from evalpact_runner.api.running import run_contract
from evalpact_runner.api.wording import typed
from evalpact_runner.report.printable import printable
from evalpact_runner.results import Trial

if TYPE_CHECKING:
    import pytest


def task_tests(
    contract: Source, *, set: Overrides = (), concurrency: int = 8
) -> Callable[..., None]:
    """A pytest test for each task, which passes if all the task's trials do.

    Give it a test's name: `test_task = task_tests("contract.toml")`. The tasks that pytest has
    selected are run together, after one preflight, when the first of their tests starts.
    """
    import pytest

    run = _SharedRun(load(contract, set), concurrency)

    @pytest.mark.parametrize("task", [task.id for task in run.contract.tasks])
    def test_task(request: pytest.FixtureRequest, task: str) -> None:
        if failure := run.failure_of(task, request):
            pytest.fail(printable(failure), pytrace=False)

    return test_task


class _SharedRun:
    def __init__(self, contract: Contract, concurrency: int) -> None:
        self.contract, self._concurrency = contract, concurrency
        self._folder: Path | None = None
        self._trials: dict[str, list[Trial]] = defaultdict(list)
        self._why_not = "the run did not end"

    def failure_of(self, task: str, request: "pytest.FixtureRequest") -> str | None:
        if self._folder is None:
            self._folder = _folder_for(request)
            self._run(self._folder, _selected(request))
        trials = self._trials[task]
        lines = [
            f"{task} #{each.trial} {each.outcome}: {each.cause}: {each.detail}"
            for each in trials
            if each.outcome != "passed"
        ]
        if lines:
            return "\n".join([*lines, f"see it whole: {typed('show', self._folder, task)}"])
        return self._why_not if len(trials) < self.contract.budget.trials else None

    def _run(self, folder: Path, tasks: list[str]) -> None:
        """Of pytest-xdist's workers, the first runs the tasks, and the others read what it left."""
        said = folder.with_suffix(".txt")
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not said.exists():
                said.write_text(self._why_not, encoding="utf-8")
                said.write_text(self._outcome(folder, tasks), encoding="utf-8")
        self._why_not = said.read_text(encoding="utf-8")
        if folder.exists():
            for trial in open_bundle(folder).trials():
                self._trials[trial.task].append(trial)

    def _outcome(self, folder: Path, tasks: list[str]) -> str:
        try:
            return repr(
                run_contract(
                    self.contract,
                    folder,
                    tasks=tasks,
                    concurrency=self._concurrency,
                    progress=False,
                )
            )
        except InputError as error:
            return printable(str(error))


def _selected(request: "pytest.FixtureRequest") -> list[str]:
    import pytest

    return [
        str(item.callspec.params["task"])
        for item in request.session.items
        if isinstance(item, pytest.Function) and item.function is request.function
    ]


def _folder_for(request: "pytest.FixtureRequest") -> Path:
    root: Path = request.getfixturevalue("tmp_path_factory").getbasetemp()
    if hasattr(request.config, "workerinput"):
        root = root.parent  # Each of pytest-xdist's workers has a folder in the session's.
    test = f"{request.node.parent.nodeid}::{request.node.originalname}"
    return root / f"evalpact-{hashlib.sha256(test.encode()).hexdigest()[:12]}"
