"""The arguments that several functions share, and the checks of their values."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from evalpact.errors import InputError

MOST_CONCURRENCY = 20_000

FilePath = str | os.PathLike[str]


@runtime_checkable
class HasBundle(Protocol):
    """An open bundle, or the result of a run."""

    def bundle_path(self) -> Path: ...


BundleSource = FilePath | HasBundle


def path_of(bundle: BundleSource) -> Path:
    if isinstance(bundle, HasBundle):
        return bundle.bundle_path()
    if isinstance(bundle, str | os.PathLike):
        return Path(bundle)
    raise InputError(
        f"a {type(bundle).__name__} is not a bundle",
        "give a bundle's path, an open bundle or the result of a run, each as one argument",
    )


def as_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a {type(path).__name__} is not a path", "name a file or a folder")
    return Path(path)


def optional_path(path: FilePath | None) -> Path | None:
    return None if path is None else as_path(path)


def task_ids(tasks: Iterable[str] | str) -> tuple[str, ...]:
    """The default, `()`, takes every task. Any other empty choice is refused."""
    is_many = isinstance(tasks, Iterable) and not isinstance(tasks, str)
    ids: tuple[Any, ...] = tuple(tasks) if is_many else (tasks,)
    if not ids and not isinstance(tasks, tuple):
        raise InputError("--task names no task", "to take every task, leave it out")
    if not all(isinstance(each, str) for each in ids):
        raise InputError(
            "--task takes the ids of tasks, as text",
            "the tasks themselves go in the contract, under spec.tasks",
        )
    return ids


def require_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        is_unset = count is None and name != "concurrency"
        if not is_unset and (type(count) is not int or count < 1):
            raise InputError(f"--{name} is {count!r}", "give a whole number, of 1 or more")
    if (counts.get("concurrency") or 0) > MOST_CONCURRENCY:
        raise InputError(f"--concurrency is over {MOST_CONCURRENCY:,}", "lower it")


def require_margin(margin: float | None) -> None:
    if margin is not None and not (isinstance(margin, int | float) and 0 < margin < 1):
        raise InputError(
            f"--margin is {margin!r}", "it must be above 0 and below 1: for 5 points, write 0.05"
        )
