"""The one way out of a sandbox: HTTP over a socket file, answered on behalf of one trial."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Any, Literal

import orjson
from aiohttp import web

from evalpact.rig import Episode, Failure, ToolCall, ToolResult
from evalpact_runner.sandbox.directory import SandboxDir
from evalpact_runner.sandbox.jobs import MIB, NotStarted, ProcessResult
from evalpact_runner.sandbox.sandbox import Sandbox

MAX_REQUEST_BYTES = 64 * MIB
Handler = Callable[[web.Request], Awaitable[web.Response]]

# Whatever the code sends to the socket is its own affair, and must not reach the terminal.
_QUIET = logging.Logger("gateway", logging.CRITICAL + 1)


class Gateway:
    """Serves one run of the guest. Requests take turns, so that no budget can be raced."""

    def __init__(
        self, episode: Episode, tools: Collection[str], max_calls: int, inside: str | None
    ) -> None:
        self.episode = episode
        self.tools = tools
        self.calls_left = self.max_calls = max_calls
        self.inside = inside
        self._turn = asyncio.Lock()
        self._over: asyncio.Future[ToolResult] = asyncio.get_running_loop().create_future()

    async def run(
        self,
        sandbox: Sandbox,
        directory: SandboxDir,
        mode: Literal["code", "agent"],
        handler: Handler,
    ) -> ProcessResult | ToolResult:
        """Run the guest to its end, or until a request fails or a tool's result ends the trial."""
        directory.write(
            directory.kit / "guest.py", Path(__file__).with_name("guest.py").read_bytes()
        )
        server = await self._serve(directory, handler)
        running = asyncio.create_task(sandbox.run(directory, [*guest(sandbox, directory), mode]))
        ends: list[asyncio.Future[Any]] = [running, self._over]
        try:
            await asyncio.wait(ends, return_when="FIRST_COMPLETED")
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            await server.cleanup()
        return self._over.result() if self._over.done() else running.result()

    async def call_tool(self, request: web.Request) -> web.Response:
        try:
            asked = orjson.loads(await request.read())
            tool, arguments = str(asked["tool"]), str(asked["arguments"])
        except (ValueError, KeyError, TypeError):
            return web.Response(status=400, text="the call is not valid JSON")
        if tool not in self.tools:
            return web.Response(status=404, text=f"the tools are: {', '.join(self.tools)}")
        if self.calls_left == 0:
            raise Failure("limit.output", f"the code made more than {self.max_calls} tool calls")
        self.calls_left -= 1
        call = ToolCall(f"inner_{self.max_calls - self.calls_left}", tool, arguments)
        result = await self.episode.call(call, inside=self.inside)
        if result.ends:
            self._over.set_result(result)
        body = result.text.encode(errors="replace")
        return web.Response(status=422 if result.is_error else 200, body=body)

    async def _serve(self, directory: SandboxDir, handler: Handler) -> web.AppRunner:
        async def in_turn(request: web.Request) -> web.Response:
            async with self._turn:
                try:
                    if not self._over.done():
                        return await handler(request)
                except (web.HTTPException, ConnectionError, web.RequestPayloadError):
                    raise
                except Exception as error:
                    self._over.set_exception(error)
            # No reply: the code is about to be ended, and must not act on one meanwhile.
            return await asyncio.Future()

        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_route("*", "/{path:.*}", in_turn)
        server = web.AppRunner(app, shutdown_timeout=0.01, access_log=None, logger=_QUIET)
        await server.setup()
        try:
            await web.UnixSite(server, directory.kit / "socket").start()
        except OSError as error:
            await server.cleanup()
            raise NotStarted(f"no socket can be made in {directory.kit}: {error}") from error
        directory.chown_to_sandbox(directory.kit / "socket")
        return server


def guest(sandbox: Sandbox, directory: SandboxDir) -> list[str]:
    return ["python3", "-I", "-u", str(sandbox.engine.top(directory) / "kit" / "guest.py")]
