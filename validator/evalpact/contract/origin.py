"""What a contract was loaded from, kept so that it can be loaded again with other keys."""

import json
import shutil
import tempfile
import weakref
from copy import deepcopy
from pathlib import Path
from typing import Any

from attrs import define, evolve

from evalpact.contract.layers import Layers
from evalpact.contract.problems import TASKS
from evalpact.contract.schema.nodes import member
from evalpact.contract.stored import Stored
from evalpact.contract.tasks.replies import COLUMN


class _RowsFile:
    """A temporary file, which lasts as long as any contract that names it."""

    def __init__(self, rows: list[Any]) -> None:
        folder = tempfile.mkdtemp(prefix="evalpact-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder) / "tasks.jsonl"
        with self.path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)


@define
class Origin:
    layers: Layers
    source: Path
    fence: Path | None = None
    stored: Stored | None = None
    rows_file: _RowsFile | None = None

    def copy(self) -> "Origin":
        """For more overrides, whose faults a stored contract's age does not excuse."""
        stored = deepcopy(self.stored)
        if stored:
            stored.stop_excusing()
        return evolve(self, layers=self.layers.copy(), stored=stored)

    def put_replies_in_file(self) -> None:
        """A task has no place for a reply, so rows that hold replies are kept as they came."""
        rows = member(self.layers.document, *TASKS)
        are_rows = isinstance(rows, list) and self.layers.origin(TASKS)[0].from_python
        if are_rows and member(self.layers.document, *COLUMN):
            self.rows_file = _RowsFile(rows)
            self.layers.replace(TASKS, str(self.rows_file.path))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # It holds the gold, which a worker is sent task by task.
