"""The one place where a contract's parts are built."""

import importlib
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from evalpact.contract.agent_files import is_own_program
from evalpact.contract.agent_secrets import AgentSecrets
from evalpact.contract.plain_http import exposed_keys
from evalpact.contract.types import Contract, Endpoint, Task
from evalpact.diagnostics import waiver_for
from evalpact.errors import InputError
from evalpact.rig import Environment, ExtraTool, Failure, Rig, Route, Scaffold, Tool
from evalpact.rig.failure import fail_as
from evalpact.rig.rig import tools_for
from evalpact.rig.submit import SUBMIT
from evalpact_runner import references
from evalpact_runner.routes.masked import MaskedRoute
from evalpact_runner.watchdog import watching

_ROLES = {"route": "model", "scaffold": "model", "judge": "judge", "user": "user"}


@asynccontextmanager
async def assemble(
    contract: Contract, routes: Mapping[str, Route] | None = None
) -> AsyncIterator[Rig]:
    """Build every part, and close them all afterwards. A role in `routes` uses that route."""
    given = dict(routes or {})
    require_safe_keys(contract, given)
    references.start_afresh(contract)
    built = {
        role: build_route(endpoint, contract)
        for role, endpoint in contract.endpoints.items()
        if role not in given
    }
    scaffold = build_scaffold(contract)
    environment, extras = _build_environment(contract)
    checks = {
        each.name: _build("graders", each.kind, each, contract) for each in contract.grader.checks
    }
    async with AsyncExitStack() as stack:
        stack.enter_context(watching())
        for part in (*built.values(), scaffold, environment, *extras, *checks.values()):
            if isinstance(part, AbstractAsyncContextManager):
                await _enter(stack, part)
        own = await _discovered(environment)
        tools, extra_tools = ((), {}) if own is None else _offer(contract, own, extras)
        yield Rig(
            contract=contract,
            routes=_without_secrets(built, contract) | given,
            scaffold=scaffold,
            environment=environment,
            checks=checks,
            tools=tools,
            extra_tools=extra_tools,
        )


def require_safe_keys(contract: Contract, offline: Collection[str]) -> None:
    """Refuse to send a key over plain HTTP. The routes of the `offline` roles send nothing."""
    if any(each["code"] == "insecure-key" for each in contract.resolved.get("waive", ())):
        return
    for key, message in exposed_keys(contract.resolved):
        role = next((_ROLES[step] for step in key if step in _ROLES), None)
        if role not in offline:
            fix = "use https or a tunnel to a loopback address, or if you trust the network, "
            raise InputError(message, fix + waiver_for("insecure-key"))


def _without_secrets(routes: dict[str, Route], contract: Contract) -> dict[str, Route]:
    """Only the agent's own model is sent its secrets."""
    others = routes.keys() - {"model"}
    if not (others and is_own_program(contract.resolved)):
        return routes
    masked = AgentSecrets(contract).masked
    return routes | {role: MaskedRoute(routes[role], masked) for role in others}


def build_route(endpoint: Endpoint, contract: Contract) -> Route:
    route: Route = _build("routes", endpoint.route.api, endpoint, contract)
    return route


def build_scaffold(contract: Contract) -> Scaffold:
    scaffold: Scaffold = _build("scaffolds", contract.scaffold.kind, contract.scaffold, contract)
    return scaffold


async def offered_tools(contract: Contract, task: Task) -> tuple[Tool, ...]:
    """The tools that the agent would see, from parts that are built and not started."""
    environment, extras = _build_environment(contract)
    return tools_for(task, *_offer(contract, await environment.tools(), extras))


def _build_environment(contract: Contract) -> tuple[Environment, list[ExtraTool]]:
    settings = contract.environment
    extras = [_build("extra_tools", each.kind, each, contract) for each in settings.extra_tools]
    return _build("environments", settings.kind, settings, contract), extras


def _build(package: str, kind: str, settings: object, contract: Contract) -> Any:
    if ":" not in kind:
        module = importlib.import_module(f"evalpact_runner.{package}.{kind.replace('-', '_')}")
        return module.build(settings, contract)
    build = references.resolve(contract, kind)
    try:
        return build(settings, contract)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{kind} could not be built: {error!r}",
            "check its options, and that it takes (settings, contract)",
        ) from error


async def _enter(stack: AsyncExitStack, part: AbstractAsyncContextManager[object]) -> None:
    try:
        with fail_as("environment.setup-failed"):
            await stack.enter_async_context(part)
    except Failure as failure:
        if isinstance(failure.__cause__, InputError):
            raise failure.__cause__ from None
        raise InputError(f"{type(part).__name__} did not start: {failure.detail}") from failure


async def _discovered(environment: Environment) -> tuple[Tool, ...] | None:
    try:
        with fail_as("environment.setup-failed"):
            return await environment.tools()
    except Failure as failure:
        if isinstance(failure.__cause__, InputError):
            raise failure.__cause__ from None
        return None  # The preflight asks again, and refuses with the reason.


def _offer(
    contract: Contract, own: tuple[Tool, ...], extras: list[ExtraTool]
) -> tuple[tuple[Tool, ...], dict[str, ExtraTool]]:
    if (chosen := contract.scaffold.tools) is not None:
        _require_known("scaffold.tools", chosen, own)
        own = tuple(tool for tool in own if tool.name in chosen)
    added = [extra.describe(own) for extra in extras]
    tools = (*own, *added, *([SUBMIT] if contract.budget.submissions > 1 else []))
    if stops := contract.scaffold.options.get("stop_on_tools"):
        of_tasks = (tool for task in contract.tasks for tool in task.tools)
        _require_known("scaffold.stop_on_tools", stops, (*tools, *of_tasks))
    for fault in contract.environment.faults:
        _require_known("environment.faults", fault.tools or (), tools)
    names = [tool.name for tool in tools]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"two tools are named {twice[0]!r}", "rename one, or leave it out of scaffold.tools"
        )
    return tools, {tool.name: extra for tool, extra in zip(added, extras, strict=True)}


def _require_known(key: str, named: Sequence[str], tools: tuple[Tool, ...]) -> None:
    """Some environments list their tools only once they run, out of the validator's sight."""
    names = [tool.name for tool in tools]
    if unknown := [name for name in named if name not in names]:
        raise InputError(
            f"{key} names {unknown[0]!r}, which is not one of the tools",
            f"choose from: {', '.join(names)}",
        )
