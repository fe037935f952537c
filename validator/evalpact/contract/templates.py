"""`{{name}}` templates. Values go in once, as text: nothing in them is expanded."""

import json
import re
from collections.abc import Iterable, Mapping

from evalpact.contract.types import Gold, Task

_VARIABLE = re.compile(r"\{\{\s*([^\W\d][\w .-]{0,80}?)\s*\}\}")


def variables(template: str) -> list[str]:
    return _VARIABLE.findall(template)


def sole_variable(template: str) -> str | None:
    """The variable's name, if the template is one variable and nothing else."""
    match = _VARIABLE.fullmatch(template)
    return match[1] if match else None


def render(template: str, values: Mapping[str, str]) -> str:
    """Fill in `template`. An undefined variable raises KeyError."""
    return _VARIABLE.sub(lambda match: values[match[1]], template)


def asked_criteria(shared: Iterable[str], gold: Gold) -> list[str]:
    """A check's criteria and the task's own, without those that name a blank in `gold.data`."""
    blank = {f"data.{key}" for key, value in (gold.data or {}).items() if _is_blank(value)}
    return [each for each in (*shared, *gold.rubric) if blank.isdisjoint(variables(each))]


def _is_blank(value: object) -> bool:
    return value in (None, []) or (isinstance(value, str) and not value.strip())


def criterion_values(task: Task, gold: Gold) -> dict[str, str]:
    values = {"id": task.id} | {f"data.{key}": value for key, value in (gold.data or {}).items()}
    if gold.answer not in (None, "", []):
        values["answer"] = gold.answer
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
    }
