"""The variables with which a judge's criterion quotes a task's gold."""

import json

from evalpact.contract.types import Gold, Task


def criterion_values(task: Task, gold: Gold) -> dict[str, str]:
    values = {"id": task.id} | {f"data.{key}": value for key, value in (gold.data or {}).items()}
    if gold.answer not in (None, "", []):
        values["answer"] = gold.answer
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
    }
