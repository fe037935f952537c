"""The variables with which one check's keys differ from task to task."""

from collections.abc import Collection, Iterable

from evalpact.contract.templates import variables
from evalpact.contract.types import CheckSettings, Contract, Gold, Task
from evalpact.errors import InputError
from evalpact.rig.reference import answer_text


def values_of(task: Task, gold: Gold) -> dict[str, str]:
    data = {f"data.{key}": answer_text(value) for key, value in (gold.data or {}).items()}
    return {"id": task.id, **data}


def check_variables(
    templates: Iterable[str],
    settings: CheckSettings,
    contract: Contract,
    also: Collection[str] = (),
) -> None:
    if not (wanted := {name for text in templates for name in variables(text)} - set(also)):
        return
    for task in filter(settings.applies_to, contract.tasks):
        known = values_of(task, contract.gold[task.id])
        if lacking := sorted(wanted - known.keys()):
            raise InputError(
                f"check {settings.name} uses {{{{{lacking[0]}}}}}, which task {task.id} lacks",
                f"add it to the task's gold.data, or use one of: {', '.join([*known, *also])}",
            )
