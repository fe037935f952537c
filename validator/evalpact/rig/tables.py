"""How an environment that holds tables describes them to a check."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from attrs import field, frozen

from evalpact.contract.types import Task
from evalpact.resources import Json


@frozen
class Table:
    columns: tuple[str, ...]
    key: tuple[str, ...]
    """Empty if the table has no primary key."""
    references: Mapping[str, tuple[str, str]]
    """The table and column that each foreign key column points to."""
    generated: bool = False
    """The key is one column that the database fills in, and that no tool lets an agent choose."""
    hints: Mapping[str, Sequence[str]] = field(factory=dict)
    """Other names for what a column holds, such as those of the parameters that fill it."""


@frozen
class Deleted:
    """The rows of one table that were there at first, and were deleted."""

    rows: Sequence[Json]
    reusable: Sequence[Any]
    """Those of their keys that the database may give to a new row."""


@runtime_checkable
class LogsDeletes(Protocol):
    """A world that can tell a delete and an insert from an update, which its state cannot."""

    def log_deletes(self) -> None: ...

    def deleted(self) -> dict[str, Deleted]: ...


@runtime_checkable
class HasTables(Protocol):
    """An environment whose observed state is `{table: {"removed": [row], "added": [row]}}`.

    A row maps columns to values. An updated row is in both lists.
    """

    async def tables(self, task: Task) -> Mapping[str, Table]: ...
