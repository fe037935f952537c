"""The sizes past which input is refused. `spec/contract.md` states them."""

MIB = 1024 * 1024

CONTRACT_BYTES = 8 * MIB
NESTING = 64
EXTENDS_DEPTH = 16
EXTENDS_FILES = 64
TASK_BYTES = 16 * MIB
TASK_FILE_BYTES = 1024 * MIB
TASKS = 2_000_000
FOLDER_FILES = 100_000
INTEGER = 2**53 - 1
