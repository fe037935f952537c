"""The server that `route.launch` starts."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

from yarl import URL

from evalpact.rig import Failure
from evalpact_runner.routes._address import PORT, HttpOptions
from evalpact_runner.routes._child import Child

POLL_S = 0.1


class Server:
    def __init__(self, options: HttpOptions, url: URL, folder: Path) -> None:
        if url.explicit_port == 0:
            with socket.create_server(("127.0.0.1", 0)) as free:
                url = url.with_port(free.getsockname()[1])
        self.url = url
        self._argv = [word.replace(PORT, str(url.port)) for word in options.launch]
        self._folder = folder
        self._timeout_s = options.launch_timeout_s
        self._child: Child | None = None
        self._starting: asyncio.Task[str | None] | None = None

    async def ready(self, is_up: Callable[[], Awaitable[bool]]) -> None:
        """Start the server on the first call. It is never started twice."""
        self._starting = self._starting or asyncio.create_task(self._start(is_up))
        # Shielded, since the caller's trial may end while others wait for the same start.
        if problem := await asyncio.shield(self._starting):
            raise Failure("route.not-started", f"route.launch: {problem}")

    async def stop(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.wait([self._starting])
        if self._child:
            await self._child.stop()

    async def _start(self, is_up: Callable[[], Awaitable[bool]]) -> str | None:
        """Return what went wrong, if anything did."""
        program = Path(self._argv[0]).name
        try:
            async with asyncio.timeout(self._timeout_s):
                if await self._is_taken():
                    return (
                        f"another server already listens at {self.url.origin()}. "
                        f"Stop it, or use port 0 in route.base_url and {PORT} in the command"
                    )
                self._child = child = await Child.start(self._argv, self._folder)
                while child.status is None:
                    if await is_up():
                        return None
                    await asyncio.sleep(POLL_S)
            problem = f"{program} ended with status {child.status} before it answered"
        except TimeoutError:
            problem = f"{program} did not answer at {self.url} in {self._timeout_s:g} s"
        except (OSError, ValueError) as error:
            problem = f"cannot start {program}: {error}"
        return f"{problem}. {await self._child.stop()}" if self._child else problem

    async def _is_taken(self) -> bool:
        try:
            _, writer = await asyncio.open_connection(self.url.host, self.url.port)
        except OSError:
            return False
        writer.close()
        return True
