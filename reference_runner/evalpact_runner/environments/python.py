"""The `python` environment: typed functions as tools, over a JSON state."""

import inspect
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any, get_type_hints

import orjson
from attrs import frozen

from evalpact.contract.types import Contract, EnvironmentSettings, Gold, Task
from evalpact.errors import InputError, missing_extra
from evalpact.resources import Json
from evalpact.rig import Failure, Observation, Tool, ToolResult
from evalpact.rig.failure import fail_as
from evalpact.rig.time_limits import TimeLimit
from evalpact_runner import references
from evalpact_runner.environments._tools import bounded, with_setup
from evalpact_runner.user_code import UserFunction

try:
    import pydantic
    import pydantic_core
except ModuleNotFoundError:
    raise missing_extra("a python environment", "mcp") from None

_SUPPLIED = ("state", "now")


@frozen
class Options:
    tools: tuple[str, ...]
    call_timeout_s: float
    max_result_bytes: int
    setup: str | None = None


@frozen
class Function:
    tool: Tool
    run: UserFunction
    arguments: type[pydantic.BaseModel]
    supplied: tuple[str, ...]


@frozen
class PythonWorld:
    functions: Mapping[str, Function]
    options: Options
    clock: datetime | None
    state: Json

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        before = self._snapshot()
        limit = TimeLimit(self.options.call_timeout_s, "environment.crashed", tool, waits=True)
        with limit, fail_as("environment.crashed"):
            text, failed = await self._run(self.functions[tool], arguments)
        result = ToolResult(text, failed, wrote=self._snapshot() != before)
        return bounded(tool, result, self.options.max_result_bytes)

    async def apply(self, gold: Gold) -> bool:
        return False

    async def observe(self) -> Observation:
        return Observation(orjson.loads(self._snapshot()))

    async def _run(self, function: Function, arguments: Json) -> tuple[str, bool]:
        try:
            # A copy: the tool may keep a list in the state, and the call's record must not change.
            parsed = function.arguments.model_validate_json(orjson.dumps(arguments))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            return f"bad arguments: {'.'.join(map(str, first['loc']))}: {first['msg']}", True
        fields = function.arguments.model_fields
        given = {str(fields[name].alias): getattr(parsed, name) for name in parsed.model_fields_set}
        ours = {"state": self.state, "now": self.clock or datetime.now(UTC)}
        try:
            value = await function.run(**given, **{name: ours[name] for name in function.supplied})
        except KeyError as error:
            return f"not found: {error}", True
        except (ValueError, LookupError) as error:
            return str(error) or type(error).__name__, True
        # Text that is not UTF-8 fails here, as the tool's fault, and not later as the route's.
        data = value.encode() if isinstance(value, str) else pydantic_core.to_json(value)
        return data.decode(), False

    def _snapshot(self) -> bytes:
        try:
            return orjson.dumps(self.state)
        except TypeError as error:
            raise Failure("environment.crashed", f"the state is no longer JSON: {error}") from None


@frozen
class PythonEnvironment:
    functions: Mapping[str, Function]
    options: Options
    clock: datetime | None
    start: Json

    async def tools(self) -> tuple[Tool, ...]:
        return tuple(function.tool for function in self.functions.values())

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[PythonWorld]:
        copy = orjson.loads(orjson.dumps(with_setup(self.start, task)))
        yield PythonWorld(self.functions, self.options, self.clock, copy)


def build(settings: EnvironmentSettings, contract: Contract) -> PythonEnvironment:
    options = settings.options_as(Options)
    functions: dict[str, Function] = {}
    for reference in options.tools:
        function = _function(reference, references.resolve(contract, reference))
        if functions.setdefault(function.tool.name, function) is not function:
            raise InputError(f"two tools are named {function.tool.name}", "rename one of them")
    start = {}
    if options.setup:
        try:
            start = orjson.loads((contract.root / options.setup).read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise InputError(f"{options.setup} is not JSON: {error}", "correct the file") from None
        if not isinstance(start, dict):
            raise InputError(f"{options.setup} is not a JSON object", "put its value under a key")
    clock = datetime.fromisoformat(settings.clock.upper()) if settings.clock else None
    return PythonEnvironment(functions, options, clock, start)


def _function(reference: str, run: Any) -> Function:
    fix = "write a function with a docstring, and a type hint for each named parameter"
    inner, bound = (run.func, run.keywords) if isinstance(run, partial) else (run, {})
    description = inspect.getdoc(inner)
    if not inspect.isroutine(inspect.unwrap(inner)) or not description:
        raise InputError(f"{reference} is not a function with a docstring", fix)
    name = reference.rpartition(":")[2]
    parameters = {k: v for k, v in inspect.signature(run).parameters.items() if k not in bound}
    try:
        hints = get_type_hints(inner, include_extras=True)
        fields: dict[str, Any] = {}
        for each in (each for each in parameters.values() if each.name not in _SUPPLIED):
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise TypeError(f"{each} cannot be passed by name")
            if each.name not in hints:
                raise TypeError(f"{each.name} has no type hint")
            default = ... if each.default is each.empty else each.default
            # Under an alias, since pydantic keeps some names, such as `copy`, for itself.
            fields[f"a_{each.name}"] = (hints[each.name], pydantic.Field(default, alias=each.name))
        arguments = pydantic.create_model(name, __config__={"extra": "forbid"}, **fields)
        schema = arguments.model_json_schema()
    except (TypeError, NameError, pydantic.PydanticUserError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{reference} cannot be a tool: {reason}", fix) from None
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    supplied = tuple(each for each in _SUPPLIED if each in parameters)
    return Function(Tool(name, description, schema), UserFunction(run), arguments, supplied)
