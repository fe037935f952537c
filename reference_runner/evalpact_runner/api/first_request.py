"""The first request that a task would send, worked out without sending it."""

import importlib

from evalpact import Contract
from evalpact.contract.observed import observed
from evalpact.contract.schema.nodes import has_trait
from evalpact.diagnostics import Key, suggestion
from evalpact.errors import InputError
from evalpact.resources import Json


def first_request(contract: Contract, task_id: str) -> Json:
    # Imported here, since nothing else that describes a contract builds a part.
    import asyncio

    from evalpact.rig import Request
    from evalpact_runner import assemble

    task = next((each for each in contract.tasks if each.id == task_id), None)
    if task is None:
        ids = (each.id for each in contract.tasks[:10_000])
        raise InputError(f"there is no task {task_id!r}", suggestion(task_id, ids))
    if not observed(contract.resolved).live:
        raise InputError("the replies exist already, so no request is sent", "leave out --request")
    if part := _decided_by_code(contract):
        raise InputError(
            f"the first request depends on {part}, and describe runs none of a contract's code",
            "run the task with `evalpact run --task`, and read it with `evalpact show`",
        )
    tools = asyncio.run(assemble.offered_tools(contract, task))
    prompt = assemble.build_scaffold(contract).opening(task, tools)
    api = importlib.import_module(f"evalpact_runner.routes.{contract.route.api.replace('-', '_')}")
    request = Request(contract.model, prompt, contract.route.stream)
    body: Json = api.body(request, contract.endpoints["model"])
    return body


def _decided_by_code(contract: Contract) -> str | None:
    parts: list[tuple[str, str, Key]] = [
        (contract.scaffold.kind, "scaffold", ("scaffold",)),
        (contract.environment.kind, "environment", ("environment",)),
        (contract.route.api, "route", ("route",)),
    ]
    extras = enumerate(contract.environment.extra_tools)
    parts += [(tool.kind, "extra tool", ("environment", "extra_tools", n)) for n, tool in extras]
    coded = (each for each in parts if has_trait(contract.resolved, "own-code", *each[2]))
    return next((f"the {kind} {part}" for kind, part, _ in coded), None)
