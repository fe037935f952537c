"""One trial's session with an MCP server."""

import base64
import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import orjson
from attrs import evolve
from mcp import MCPError, types

from evalpact.contract.types import Gold
from evalpact.resources import Json
from evalpact.rig import Failure, Image, Observation, ToolResult
from evalpact_runner.environments._tools import bounded
from evalpact_runner.environments.mcp.connection import Connection
from evalpact_runner.environments.mcp.options import Options
from evalpact_runner.routes.wordings import says

_CRASHED = "environment.crashed"
_RAISED = re.compile(r"(?:Error executing tool \S+: ?)+(.*)", re.DOTALL)
# The first two are -32000 and -32001, which servers also send for a lost session.
_SERVER_FAULTS = (
    types.CONNECTION_CLOSED,
    types.REQUEST_TIMEOUT,
    types.PARSE_ERROR,
    types.INVALID_REQUEST,
    types.METHOD_NOT_FOUND,
)


class McpWorld:
    def __init__(self, connection: Connection, options: Options, allowed: Collection[str]) -> None:
        self._connection, self._options, self._allowed = connection, options, allowed
        self._latest: Observation | None = None

    async def set_up(self, tool: str, arguments: Json) -> None:
        await self._hidden(tool, arguments, "environment.setup-failed")

    async def call(self, tool: str, arguments: Json) -> ToolResult:
        if tool not in self._allowed:
            return ToolResult(f"there is no tool named {tool!r}", is_error=True, wrote=False)
        hints, state = self._connection.tools[tool].annotations, self._options.state
        reads = bool(hints and hints.read_only_hint)
        before = None
        if state and state.after_each_call and not reads:
            before = self._latest or await self.observe()
        result, _ = await self._send(tool, arguments, _CRASHED)
        result = bounded(tool, result, self._options.max_result_bytes)
        if before is not None:
            return evolve(result, wrote=await self.observe() != before)
        return evolve(result, wrote=False if reads else None)

    async def apply(self, gold: Gold) -> bool:
        return False

    async def observe(self) -> Observation:
        if (reader := self._options.state) is None:
            return Observation()
        text, structured = await self._hidden(reader.tool, reader.arguments, _CRASHED)
        # Servers wrap a value that is no object as {"result": ...}.
        wrapped = isinstance(structured, dict) and list(structured) == ["result"]
        value = structured["result"] if wrapped else structured
        if not (value is None or isinstance(value, str)):
            text = self._connection.scrubbed(json.dumps(value, ensure_ascii=False))
        try:
            state = orjson.loads(text)
        except orjson.JSONDecodeError:
            raise Failure(_CRASHED, f"{reader.tool} did not return JSON: {text[:200]!r}") from None
        if reader.keep is not None:
            if absent := [k for k in reader.keep if not isinstance(state, dict) or k not in state]:
                raise Failure(_CRASHED, f"{reader.tool} returned no {absent[0]!r}: {text[:200]}")
            state = {key: state[key] for key in reader.keep}
        self._latest = Observation(state)
        return self._latest

    async def _hidden(self, tool: str, arguments: Json, code: str) -> tuple[str, Any]:
        result, structured = await self._send(tool, arguments, code)
        if result.is_error:
            raise Failure(code, f"{tool} failed: {result.text[:500]}")
        return result.text, structured

    async def _send(self, tool: str, arguments: Json, code: str) -> tuple[ToolResult, Any]:
        """Call once, and never again: a tool may not be safe to repeat."""
        connection, options = self._connection, self._options
        seconds = options.call_timeout_s if code == _CRASHED else options.start_timeout_s
        try:
            reply = await connection.call(tool, arguments, seconds)
        except Exception as error:
            if isinstance(error, MCPError) and not self._is_servers_fault(error):
                return ToolResult(connection.scrubbed(error.message), is_error=True), None
            raise connection.failure(code, f"the MCP server broke in {tool}", error) from error
        text = connection.scrubbed(_text(reply))
        if tool not in self._allowed and not reply.is_error and self._is_state(text):
            return ToolResult(text), reply.structured_content
        if self._is_crash(text, reply.is_error):
            raise connection.failure(code, f"the MCP server broke in {tool}", text[:500])
        failed = reply.is_error or (
            options.error_pattern and re.search(options.error_pattern, text)
        )
        images = tuple(
            Image(block.mime_type, base64.b64decode(block.data))
            for block in reply.content
            if isinstance(block, types.ImageContent)
        )
        return ToolResult(text, bool(failed), images), reply.structured_content

    def _is_servers_fault(self, error: MCPError) -> bool:
        if error.code != types.INTERNAL_ERROR:
            return error.code in _SERVER_FAULTS
        # mcp-go gives this code to every error of a tool, bad arguments too.
        broke = self._connection.status >= 300 or says("crash", error.message.strip())
        return broke or self._is_crash(error.message, is_error=False)

    def _is_crash(self, text: str, is_error: bool) -> bool:
        if not (pattern := self._options.crash_pattern):
            return False
        # Version 1 of the Python SDK words an uncaught exception as it does a deliberate one.
        raised = _RAISED.fullmatch(text) if is_error and self._connection.is_old else None
        return bool(re.search(pattern, text) or (raised and says("crash", raised[1].strip())))

    def _is_state(self, text: str) -> bool:
        """A state holds the agent's words, which must not pass for an error of the server's."""
        options = self._options
        keys = (options.state and options.state.keep) or (self._latest and self._latest.state)
        if not (isinstance(keys, dict | tuple) and keys):
            return False
        try:
            value = orjson.loads(text)
        except orjson.JSONDecodeError:
            return False
        return isinstance(value, dict) and all(key in value for key in keys)


def _text(reply: types.CallToolResult) -> str:
    """All of a result that can be put in words. Structured content follows, unless it is a copy."""
    lines = [text for block in reply.content if (text := _block_text(block)) is not None]
    structured = reply.structured_content
    if structured is not None and not (lines and _is_copy(structured, lines)):
        lines.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(lines)


def _block_text(block: types.ContentBlock) -> str | None:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.EmbeddedResource(resource=types.BlobResourceContents(blob=blob)):
            with suppress(ValueError):
                if "\0" not in (text := base64.b64decode(blob).decode()):
                    return text
        case types.ResourceLink():
            about = filter(None, (block.title or block.name, block.description))
            return f"[a link to {block.uri}: {', '.join(about)}]"
        case types.ImageContent():
            return None
    return f"[{block.type} content, which cannot be shown]"


def _is_copy(structured: Any, texts: list[str]) -> bool:
    """Whether the texts hold the same value, as the SDKs write it: whole, or an item to a block."""
    values = list(map(_json_or_text, texts))
    forms = [values, texts, *values, *texts]
    is_wrapped = isinstance(structured, dict) and list(structured) == ["result"]
    return structured in forms or (is_wrapped and structured["result"] in forms)


def _json_or_text(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
