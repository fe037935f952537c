"""The sizes past which input is refused. `spec/contract.md` states them."""

from typing import Any

MIB = 1024 * 1024

CONTRACT_BYTES = 8 * MIB
NESTING = 64
EXTENDS_DEPTH = 16
EXTENDS_FILES = 64
TASK_BYTES = 16 * MIB
TASK_FILE_BYTES = 1024 * MIB
TASKS = 2_000_000
WORKBOOK_BYTES = 256 * MIB
WORKSHEET_ROWS = 1_048_576
WORKSHEET_CELLS = 20_000_000
FOLDER_FILES = 100_000
INTEGER = 2**53 - 1


def too_deep(value: Any, most: int = NESTING) -> bool:
    """Whether lists and tables nest past the limit. It is asked before any recursive walk."""
    level = [value]
    for _ in range(most + 1):
        holders = [each for each in level if isinstance(each, dict | list)]
        if not holders:
            return False
        level = [inner for h in holders for inner in (h.values() if isinstance(h, dict) else h)]
    return True
