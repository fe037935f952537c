"""Making tool calls in a contract's environment and grading them, with no model."""

import asyncio

from evalpact import load
from evalpact.rig import Call, Case, Work
from evalpact_runner.assemble import assemble
from tests.support.commands import write_contract

STATE_DIFF = {"kind": "state-diff"}


def world_contract(folder, environment, check=STATE_DIFF, gold=None, setup=None, **tables):
    task = {"id": "t", "prompt": "Do it.", "gold": gold or {"no_change": True}}
    return write_contract(
        folder,
        tasks=[task if setup is None else task | {"setup": setup}],
        scaffold={"kind": "tool-loop"},
        environment=environment,
        grader={"checks": [check]} | tables.pop("grader", {}),
        **tables,
    )


def sqlite_contract(folder, script, tools, *, keys=None, **rest):
    """`tools` maps a name to its SQL, whose parameters may be :a, :b and :c."""
    (folder / "world.sql").write_text(script, encoding="utf-8")
    parameters = {"type": "object", "properties": {name: {} for name in "abc"}}
    listed = [
        {"name": name, "description": "A tool.", "sql": sql, "parameters": parameters}
        for name, sql in tools.items()
    ]
    environment = {"kind": "sqlite", "setup": "world.sql", "tools": listed}
    return world_contract(folder, environment | (keys or {}), **rest)


def with_rig(path, act):
    """Return what the coroutine function `act` makes of the rig and the first task."""

    async def main():
        async with assemble(load(path)) as rig:
            return await act(rig, rig.contract.tasks[0])

    return asyncio.run(main())


async def work_of(rig, task, calls):
    """Each call is a tool's name, or a name with its arguments."""
    made = []
    async with rig.environment.open(task) as world:
        for step, call in enumerate(calls, 1):
            tool, arguments = (call, {}) if isinstance(call, str) else call
            result = await world.call(tool, arguments)
            status = "error" if result.is_error else "ok"
            made.append(Call(step, tool, arguments, result.text, status, result.wrote))
        return Work("", tuple(made), await world.observe())


def played(path, *calls):
    return with_rig(path, lambda rig, task: work_of(rig, task, calls))


def graded(path, *calls):
    """The verdict of the contract's one check."""

    async def act(rig, task):
        work = await work_of(rig, task, calls)
        case = Case(task, rig.contract.gold[task.id], work, rig.environment)
        (verdict,) = (await rig.grade(case)).values()
        return verdict

    return with_rig(path, act)


def texts(verdict):
    return [each["text"] for each in verdict.data["differences"]] if verdict.data else []
