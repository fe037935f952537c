"""How an environment that holds tables describes them to a check."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from attrs import frozen

from evalpact.contract.types import Task


@frozen
class Table:
    columns: tuple[str, ...]
    key: tuple[str, ...]
    """Empty if the table has no primary key."""
    references: Mapping[str, tuple[str, str]]
    """The table and column that each foreign key column points to."""
    generated: bool = False
    """The key is one column that the database fills in, and that no tool lets an agent choose."""


@runtime_checkable
class Relational(Protocol):
    """An environment whose observed state is `{table: {"removed": [row], "added": [row]}}`.

    A row maps columns to values. An updated row is in both lists.
    """

    async def tables(self, task: Task) -> Mapping[str, Table]: ...
