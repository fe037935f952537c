"""An HTTP server that lasts as long as one program of one trial."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import orjson
from aiohttp import web

from evalpact.rig import ToolResult

T = TypeVar("T")
Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]

MAX_REQUEST_BYTES = 64 * 2**20
_NOT_THE_MODELS = ("/mcp", "/tools", "/answer")
# Whatever a program sends to the socket is its own affair, and must not reach the terminal.
_QUIET = logging.Logger("gateway", logging.CRITICAL + 1)


class Ended(Exception):
    """A tool's result has ended the trial."""

    def __init__(self, result: ToolResult) -> None:
        self.result = result


def json_response(document: object, status: int = 200) -> web.Response:
    return web.Response(status=status, body=orjson.dumps(document), content_type="application/json")


async def serve(
    listener: socket.socket, handler: Handler, program: Callable[[], Coroutine[Any, Any, T]]
) -> T:
    """Answer requests until the program ends. What a handler raises ends it, and is raised here."""
    loop = asyncio.get_running_loop()
    over: asyncio.Future[Exception] = loop.create_future()
    working: set[asyncio.Task[web.Response | None]] = set()
    closed = asyncio.Event()

    async def work(request: web.BaseRequest) -> web.Response | None:
        try:
            return await handler(request)
        except web.HTTPException as error:
            return web.Response(status=error.status, text=error.text)
        except (ConnectionError, web.RequestPayloadError):
            return web.Response(status=400)
        except Exception as error:
            if not over.done():
                over.set_result(error)
        return None

    async def answer(request: web.BaseRequest) -> web.Response:
        response = None
        if not over.done():
            working.add(task := asyncio.create_task(work(request)))
            task.add_done_callback(working.discard)
            try:
                response = await asyncio.shield(task)
            except asyncio.CancelledError:
                # The program hung up. A tool's call goes on, but a reply would reach nobody.
                if not request.path.rstrip("/").endswith(_NOT_THE_MODELS) and not over.done():
                    task.cancel()
                raise
        # No reply once it is over: the program is about to be ended, and must not act on one.
        if response is None or over.done():
            await closed.wait()
            return web.Response(status=503)
        return response

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_route("*", "/{path:.*}", answer)
    server = web.AppRunner(
        app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None, logger=_QUIET
    )
    await server.setup()
    await web.SockSite(server, listener, backlog=1024).start()
    running = asyncio.create_task(program())
    try:
        await asyncio.wait([running, over], return_when="FIRST_COMPLETED")  # type: ignore[type-var]
        if over.done() and working:  # What is already under way is paid for, so it is recorded.
            running.cancel()
            await asyncio.wait(working)
    finally:
        failed = over.done()
        over.cancel()
        for task in (tasks := [running, *working]):
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        closed.set()
        await server.cleanup()
    if failed:
        raise over.result()
    return running.result()
