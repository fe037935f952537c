"""One task that has the shape of all of a contract's conversations, and none of their text."""

import json
from collections.abc import Iterable, Sequence
from itertools import takewhile

from evalpact.contract.types import Task
from evalpact.preflight.schemas import keywords_of
from evalpact.rig import Message, Tool, ToolCall

_CALL = ToolCall("h00000000", "note", "{}")
_TURN = (Message("user", "."), Message("assistant", "."))
_STEP = (Message("assistant", calls=(_CALL,)), Message("tool", ".", call_id=_CALL.id))


def stand_in(tasks: Sequence[Task]) -> Task:
    system, later_system, turns, calls = 0, False, False, False
    for task in (each for each in tasks if each.history or each.progress):
        first = list(takewhile(lambda message: message.role == "system", task.history))
        rest = (*task.history[len(first) :], *task.progress)
        system = max(system, sum(len(message.text) for message in first))
        later_system |= any(message.role == "system" for message in rest)
        turns |= bool(rest)
        calls |= any(message.calls for message in rest)
    history = [Message("system", "." * system)] if system else []
    if turns:
        history += _TURN
    if later_system:
        history.append(Message("system", "."))
    progress = _STEP if calls else ()
    return Task("", "", history=tuple(history), progress=progress, tools=_sample(tasks))


def _sample(tasks: Sequence[Task]) -> tuple[Tool, ...]:
    """A few small tools that use every keyword that any does, so that one probe covers them all."""
    chosen: dict[str, Tool] = {}
    covered: set[str] = set()
    distinct = {repr(tool): tool for task in tasks for tool in task.tools}
    for tool in sorted(distinct.values(), key=lambda t: size_of((t,))):
        used = keywords_of(tool)
        if not chosen or (used - covered and tool.name not in chosen):
            chosen[tool.name] = tool
            covered |= used
    return tuple(chosen.values())


def size_of(tools: Iterable[Tool], messages: Iterable[Message] = ()) -> int:
    """In characters."""
    said = sum(len(each.text) + sum(len(c.arguments) for c in each.calls) for each in messages)
    return said + sum(len(t.name + t.description + json.dumps(t.parameters)) for t in tools)
