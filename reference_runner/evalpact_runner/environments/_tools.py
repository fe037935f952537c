"""What the environments whose tools are other people's code have in common."""

from typing import Any

from evalpact.contract.types import Task
from evalpact.resources import Json
from evalpact.rig import Failure, ToolResult


def with_setup(base: Json, task: Task) -> Json:
    if task.setup is None:
        return base
    if not isinstance(task.setup, dict):
        raise Failure("environment.setup-failed", "the task's setup must be an object")
    return merged(base, task.setup)


def merged(base: Json, over: Json) -> Json:
    """Objects merge key by key, and any other value replaces the base's."""

    def one(under: Any, value: Any) -> Any:
        return (
            merged(under, value) if isinstance(under, dict) and isinstance(value, dict) else value
        )

    return base | {key: one(base.get(key), value) for key, value in over.items()}


def bounded(tool: str, result: ToolResult, max_bytes: int) -> ToolResult:
    size = len(result.text.encode(errors="replace")) + sum(len(i.data) for i in result.images)
    if size > max_bytes:
        raise Failure("limit.output", f"{tool} returned {size:,} bytes, past {max_bytes:,}")
    return result
