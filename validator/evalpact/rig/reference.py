"""The two baselines of a task: the reference solution, and doing nothing."""

import json
from collections.abc import Collection, Sequence
from typing import Literal

from evalpact.contract.types import Gold, GoldCall, Task
from evalpact.rig.failure import Failure, fail_as
from evalpact.rig.messages import Message, Tool
from evalpact.rig.parts import Environment
from evalpact.rig.work import Call, ToolResult, Work


async def idle_work(environment: Environment, task: Task) -> Work:
    with fail_as("environment.setup-failed"):
        async with environment.open(task) as world:
            return Work(observed=await world.observe(), dialogue=(Message("user", task.prompt),))


async def reference_work(environment: Environment, task: Task, gold: Gold) -> Work | None:
    """Carry out the gold in a fresh world. None if the gold holds nothing to carry out."""
    calls = []
    with fail_as("environment.crashed"):
        recorded: Collection[str] = ()
        running: Sequence[Tool] = ()
        if gold.calls:
            _check_arguments(gold, running := await environment.tools())
            # A task's own tools and an outside agent's have nothing here to run them.
            recorded = {call.tool for call in gold.calls} - {tool.name for tool in running}
        async with environment.open(task) as world:
            for step, call in enumerate(gold.calls, 1):
                if call.tool in recorded or not _can_run(call, running):
                    calls.append(Call(step, call.tool, call.arguments, "", "ok", wrote=False))
                    continue
                result = await world.call(call.tool, call.arguments)
                calls.append(_as_expected(step, call, result))
            applied = await world.apply(gold)
            observed = await world.observe()
    # A solution that the environment has no use for is the text of a right answer.
    answer = gold.solution if gold.answer is None and not applied else gold.answer
    if answer is None and not (calls or applied or gold.no_change):
        return None
    text = "" if answer is None else answer_text(answer)
    dialogue = (Message("user", task.prompt), Message("assistant", text))
    return Work(text, tuple(calls), observed, dialogue, is_reference=True)


def _can_run(call: GoldCall, tools: Sequence[Tool]) -> bool:
    """False for a call that gives a name alone, where its tool needs arguments."""
    needs_some = (tool.name == call.tool and tool.parameters.get("required") for tool in tools)
    return not (call.any_arguments and any(needs_some))


def _as_expected(step: int, call: GoldCall, result: ToolResult) -> Call:
    if result.is_error != call.fails:
        how = f"failed: {result.text}" if result.is_error else "went through, but says fails = true"
        raise Failure("grader.unsound-task", f"reference call {step} to {call.tool} {how}")
    status: Literal["ok", "error"] = "error" if call.fails else "ok"
    return Call(step, call.tool, call.arguments, result.text, status, result.wrote)


def _check_arguments(gold: Gold, tools: Sequence[Tool]) -> None:
    """An agent's calls are held to their schemas, and so must the reference's be."""
    from evalpact.rig.conformity import SchemaCheck

    schemas = {tool.name: tool.parameters for tool in tools}
    for step, call in enumerate(gold.calls, 1):
        if call.any_arguments:
            continue
        if mistake := SchemaCheck(schemas.get(call.tool, {})).mistake(call.arguments):
            detail = f"reference call {step} to {call.tool} has bad arguments: {mistake}"
            raise Failure("grader.unsound-task", detail)


def answer_text(answer: object) -> str:
    """A gold answer as text. Any other JSON value is written as JSON."""
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
