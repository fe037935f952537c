"""The environment's tools for a program: over MCP's streamable HTTP, and as plain posts."""

import asyncio
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import orjson
from aiohttp import web

from evalpact.resources import Json
from evalpact.rig import Episode, Failure, Tool, ToolCall, ToolResult
from evalpact_runner.gateway.server import Ended, json_response
from evalpact_runner.routes.wire import encoded, parse

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_BAD_JSON, _BAD_REQUEST, _NO_METHOD = -32700, -32600, -32601


class Tools:
    def __init__(
        self,
        episode: Episode,
        tools: Sequence[Tool],
        max_calls: int,
        inside: str | None = None,
        on_call: Callable[[ToolCall], None] | None = None,
    ) -> None:
        self.last_result: ToolResult | None = None
        """That of a tool with no implementation, after which the model is not asked again."""
        self._episode = episode
        self._tools = {tool.name: tool for tool in tools}
        self._calls, self._max_calls = 0, max_calls
        self._inside = inside
        self._on_call = on_call
        self._turn = asyncio.Lock()

    async def post(self, request: web.BaseRequest) -> web.Response:
        try:
            asked = orjson.loads(await request.read())
            tool, arguments = str(asked["tool"]), str(asked["arguments"])
        except (ValueError, KeyError, TypeError):
            return web.Response(status=400, text="the call is not valid JSON")
        if tool not in self._tools:
            return web.Response(status=404, text=f"the tools are: {', '.join(self._tools)}")
        result = await self._call(tool, arguments)
        body = result.text.encode(errors="replace")
        return web.Response(status=422 if result.is_error else 200, body=body)

    async def mcp(self, request: web.BaseRequest) -> web.Response:
        """It keeps no session and sends nothing unasked, so each reply is plain JSON."""
        if request.method != "POST":
            return web.Response(status=405, headers={"Allow": "POST"})
        try:
            asked = parse(await request.read())
        except ValueError:
            return json_response(_error(None, _BAD_JSON, "the body is not JSON"), 400)
        batch = asked if isinstance(asked, list) else [asked]
        replies = [reply for each in batch if (reply := await self._answer(each))]
        if not replies:
            return web.Response(status=202)
        return json_response(replies if batch is asked else replies[0])

    async def _answer(self, asked: Any) -> Json | None:
        if not isinstance(asked, dict) or not isinstance(given := asked.get("params") or {}, dict):
            return _error(None, _BAD_REQUEST, "that is not a JSON-RPC request")
        if "id" not in asked or "method" not in asked:
            return None
        result: Json
        match asked["method"]:
            case "initialize":
                wanted = given.get("protocolVersion")
                result = {
                    "protocolVersion": wanted if wanted in _VERSIONS else _VERSIONS[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "evalpact", "version": version("evalpact")},
                }
            case "ping":
                result = {}
            case "tools/list":
                result = {"tools": [_listed(tool) for tool in self._tools.values()]}
            case "tools/call":
                arguments = orjson.dumps(given.get("arguments") or {}).decode()
                result = _written(await self._call(str(given.get("name", "")), arguments))
            case _:
                return _error(asked["id"], _NO_METHOD, "Method not found")
        return {"jsonrpc": "2.0", "id": asked["id"], "result": result}

    async def _call(self, tool: str, arguments: str) -> ToolResult:
        async with self._turn:  # A world takes one call at a time.
            if self._calls == self._max_calls:
                detail = f"the code made more than {self._max_calls} tool calls"
                raise Failure("limit.output", detail)
            self._calls += 1
            call = ToolCall(f"inner_{self._calls}", tool, arguments)
            if self._on_call:
                self._on_call(call)
            result = await self._episode.call(call, inside=self._inside)
        if result.is_last_reply:
            self.last_result = result
        if result.ends:
            raise Ended(result)
        return result


def _listed(tool: Tool) -> Json:
    # MCP requires the type, and several clients the properties.
    schema = {"type": "object", "properties": {}} | tool.parameters
    return {"name": tool.name, "description": tool.description, "inputSchema": schema}


def _written(result: ToolResult) -> Json:
    content = [{"type": "text", "text": result.text.encode(errors="replace").decode()}]
    content += [
        {"type": "image", "mimeType": image.media_type, "data": encoded(image)}
        for image in result.images
    ]
    return {"content": content, "isError": result.is_error}


def _error(id: object, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}
