"""A session with an MCP server, which ends with the server's processes whatever ends the trial."""

import asyncio
import logging
import os
import re
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import IO, Any

import anyio
import httpx2
from attrs import field, frozen
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from evalpact.resources import Json
from evalpact.rig import Failure
from evalpact_runner.environments.mcp.options import Options

MAX_TOOLS = 10_000
READ_LOG_BYTES = 2**16
SHOWN_LOG_CHARACTERS = 400

# Of chained exceptions, the first is the server's own, and the rest are its framework's.
_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception): .*?(?= The above exception| During handling|$)")

# The SDK stops a process group only if its leader lingers. This leader takes the group with it.
_KEEPER = ("/bin/sh", "-c", '"$@"; echo "exit status $?" >&2; kill -s KILL -- -$$', "sh")

# Each fault that the SDK logs with a traceback also reaches us as an error.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@frozen
class Server:
    options: Options
    folder: Path
    secrets: Mapping[str, str] = field(repr=False)
    """By variable name."""
    clock: str | None


class Connection:
    client: Client

    def __init__(self, server: Server, log: IO[Any]) -> None:
        self.tools: dict[str, types.Tool] = {}
        self._server = server
        self._log = log
        self._ready = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._error: Exception | None = None
        self._garbled = False
        self.status = 200
        self.unanswered = 0
        """Calls that got no result. The server may still be at work on them."""
        self._log_start = 0

    @property
    def is_old(self) -> bool:
        """Whether the server speaks only a protocol from before version 2 of the Python SDK."""
        return self.client.protocol_version < "2026"

    async def call(self, tool: str, arguments: Json, seconds: float) -> types.CallToolResult:
        self._log_start = self._log_size()
        self.unanswered += 1
        reply = await self.client.call_tool(tool, arguments, seconds)
        self.unanswered -= 1
        return reply

    def failure(self, code: str, what: str, error: BaseException | str) -> Failure:
        """Say what broke, with what the server wrote to its standard error during the call."""
        error = self._error or error
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._log.seek(max(self._log_start, self._log_size() - READ_LOG_BYTES))
        said = " ".join(self.scrubbed(self._log.read().decode(errors="replace")).split())
        detail = self.scrubbed(f"{what}: {str(error) or type(error).__name__}")
        if self.status >= 300:
            detail += f" (HTTP {self.status})"
        if self._garbled:
            detail += "; it also sent a line that is not MCP, as a stray print would"
        if raised := _EXCEPTION.search(said):
            detail += f"; its log says: {raised[0][:SHOWN_LOG_CHARACTERS]}"
        elif said:
            detail += f"; its log ends: {said[-SHOWN_LOG_CHARACTERS:]}"
        return Failure(code, detail)

    def _log_size(self) -> int:
        return os.fstat(self._log.fileno()).st_size

    def scrubbed(self, text: str) -> str:
        for name, value in self._server.secrets.items():
            text = text.replace(value, f"[{name}]")
        return text

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # The SDK cancels the task that entered it when a transport breaks, and its own clean-up
        # does not survive asyncio's cancellation. So it gets a task that nobody else cancels.
        holder = asyncio.create_task(self._hold())
        try:
            seconds = self._server.options.start_timeout_s
            try:
                await asyncio.wait_for(self._ready.wait(), seconds)
            except TimeoutError:
                self._error = TimeoutError(f"it had not listed its tools after {seconds:g} s")
            if self._error:
                raise self.failure("environment.setup-failed", "the MCP server did not start", "")
            yield
        finally:
            self._scope.cancel()
            await _outlast(holder)

    async def _hold(self) -> None:
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    self.client = await stack.enter_async_context(await self._client(stack))
                    await self._list_tools()
                    self._ready.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._error = error
        finally:
            self._ready.set()

    async def _client(self, stack: AsyncExitStack) -> Client:
        options, secrets = self._server.options, self._server.secrets
        if options.url:
            headers = {name: secrets[variable] for name, variable in options.headers_env.items()}
            http = await asyncio.to_thread(httpx2.AsyncClient, headers=headers, timeout=None)
            http.event_hooks["response"].append(self._note_status)
            await stack.enter_async_context(http)
            # Only the versions of the protocol that have a handshake have sessions.
            mode = "legacy" if options.session_per_trial else "auto"
            transport = streamable_http_client(
                options.url, http_client=http, max_sse_event_size=2**26
            )
            return Client(transport, mode=mode, cache=None, message_handler=self._hear)
        program, *arguments = _KEEPER + options.command if os.name == "posix" else options.command
        # The program may sit in a bundle, which running it must not change.
        env = {"PYTHONDONTWRITEBYTECODE": "1", **options.env, **secrets}
        if self._server.clock:
            env["EVALPACT_CLOCK"] = self._server.clock
        process = StdioServerParameters(
            command=program, args=arguments, env=env, cwd=self._server.folder
        )
        pipes = stdio_client(process, self._log)  # type: ignore[arg-type]
        return Client(pipes, cache=None, message_handler=self._hear)

    async def _note_status(self, response: httpx2.Response) -> None:
        # The SDK words a bad key, a rate limit and a fault of the server alike.
        if response.request.method == "POST":
            self.status = response.status_code

    async def _hear(self, message: object) -> None:
        # The SDK skips such a line. If it held a reply, the call can only time out.
        self._garbled |= isinstance(message, ValueError)

    async def _list_tools(self) -> None:
        cursor = None
        cursors: set[str] = set()
        while True:
            page = await self.client.list_tools(cursor=cursor)
            for tool in page.tools:
                if self.tools.setdefault(tool.name, tool) is not tool:
                    raise ValueError(f"it lists the tool {tool.name} twice")
            if not (cursor := page.next_cursor):  # Some servers end with an empty one.
                return
            if cursor in cursors or max(len(cursors), len(self.tools)) > MAX_TOOLS:
                raise ValueError("its list of tools does not end")
            cursors.add(cursor)


@asynccontextmanager
async def connect(server: Server) -> AsyncIterator[Connection]:
    with tempfile.TemporaryFile("a+b") as log:
        connection = Connection(server, log)
        async with connection.running():
            yield connection


async def _outlast(task: asyncio.Task[None]) -> None:
    """Wait for the task to end, and only then give way to a cancellation."""
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled
