"""How each task fared in each run of a contract."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import Path
from sys import intern
from typing import NamedTuple

from attrs import frozen

from evalpact_runner.bundle import layout
from evalpact_runner.bundle.glance import Stamp, glance_at
from evalpact_runner.report.page.history import Listed

RUNS_AT_ONCE = 24
_LASTING = 2
"""Runs."""


class Fared(NamedTuple):
    """One task in one run."""

    passed: int
    failed: int
    trial: int
    """The one to open: a failure, if there is one."""
    cause: str

    @property
    def result(self) -> str:
        if self.passed and self.failed:
            return "mixed"
        return "passed" if self.passed else "failed" if self.failed else "unscored"


@frozen
class TaskRow:
    task: str
    fared: list[Fared | None]
    """For each run. None where the task has no record."""
    flips: int
    """How often its result differs from the last one that was scored."""
    is_flaky: bool

    @property
    def failures(self) -> int:
        return sum(bool(each and each.failed) for each in self.fared)


@lru_cache(maxsize=RUNS_AT_ONCE)
def tasks_in(path: Path, stamp: Stamp) -> dict[str, Fared]:
    """The stamp is there so that a bundle which has changed is read again."""
    current: defaultdict[str, dict[int, tuple[str, str]]] = defaultdict(dict)
    with glance_at(path) as glance:
        for line in glance.lines(layout.TRIALS, "trial"):
            ended = intern(line["outcome"]), intern(line["cause"] or "")
            current[intern(line["task"])][int(line["trial"])] = ended
    return {task: _fared(trials) for task, trials in current.items()}


def task_rows(runs: Sequence[Listed], fared: Sequence[Mapping[str, Fared]]) -> list[TaskRow]:
    """The flaky tasks first, then those that changed most, then those that failed most."""
    setups = list(map(_setup, runs))
    tasks = dict.fromkeys(task for each in reversed(fared) for task in each)
    rows = [_row(task, [each.get(task) for each in fared], setups) for task in tasks]
    return sorted(rows, key=lambda row: (not row.is_flaky, -row.flips, -row.failures))


def _fared(trials: dict[int, tuple[str, str]]) -> Fared:
    outcomes = [outcome for outcome, _ in trials.values()]
    shown = min(trials, key=lambda n: (trials[n][0] != "failed", trials[n][0] != "passed", n))
    return Fared(outcomes.count("passed"), outcomes.count("failed"), shown, trials[shown][1])


def _setup(run: Listed) -> str:
    """Equal for runs between which nothing is known to have changed."""
    header = run.recorded.header
    # No digest covers what is imported, or the code of a service.
    commit = header["git"] if header["plan"].get("service") else None
    rules = header.get("grading_rules", 1)
    return repr((header["digest"] or header["id"], rules, run.recorded.models, commit))


def _row(task: str, fared: list[Fared | None], setups: list[str]) -> TaskRow:
    scored = [
        (setup, each)
        for setup, each in zip(setups, fared, strict=True)
        if each and each.result != "unscored"
    ]
    flips = sum(old.result != new.result for (_, old), (_, new) in pairwise(scored))
    by_setup: defaultdict[str, list[str]] = defaultdict(list)
    for setup, each in scored:
        by_setup[setup].append(each.result)
    return TaskRow(task, fared, flips, any(map(is_flaky, by_setup.values())))


def is_flaky(results: Sequence[str]) -> bool:
    """Whether a task both passed and failed in these runs of one setup, the oldest first.

    One change that has lasted is a fix or a break outside the contract, and does not count.
    """
    streaks = [len(list(streak)) for _, streak in groupby(results)]
    has_lasted = len(streaks) == 2 and streaks[-1] >= _LASTING
    return "mixed" in results or (len(streaks) > 1 and not has_lasted)
