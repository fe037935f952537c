"""The server that `route.launch` starts."""

import asyncio
import os
import socket
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import IO

from yarl import URL

from evalpact.rig import Failure
from evalpact_runner.routes._address import PORT, HttpOptions
from evalpact_runner.routes.supervisor import supervised

POLL_S = 0.1
GRACE_S = 10
_LAST_BYTES = 4096


class Server:
    def __init__(self, options: HttpOptions, url: URL, folder: Path) -> None:
        if url.explicit_port == 0:
            with socket.create_server(("127.0.0.1", 0)) as free:
                url = url.with_port(free.getsockname()[1])
        self.url = url
        self._argv = [word.replace(PORT, str(url.port)) for word in options.launch]
        self._name = Path(self._argv[0]).name
        self._folder = folder
        self._timeout_s = options.start_timeout_s
        self._process: asyncio.subprocess.Process | None = None
        self._log: IO[bytes] | None = None
        self._lifeline: IO[bytes] | None = None
        self._starting: asyncio.Task[str | None] | None = None

    async def ready(self, is_up: Callable[[], Awaitable[bool]]) -> None:
        """Start the server on the first call. It is never started twice."""
        self._starting = self._starting or asyncio.create_task(self._start(is_up))
        # Shielded, since the caller's trial may end while others wait for the same start.
        problem = await asyncio.shield(self._starting)
        if not problem and self._process and self._process.returncode is not None:
            problem = f"{self._name} ended with status {self._process.returncode}"
        if problem:
            raise Failure("route.not-started", f"route.launch: {problem}{self._last_lines()}")

    async def stop(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.wait([self._starting])
        await self._end()
        if self._log:
            self._log.close()

    async def _start(self, is_up: Callable[[], Awaitable[bool]]) -> str | None:
        """Return what went wrong, if anything did."""
        try:
            async with asyncio.timeout(self._timeout_s):
                if await self._is_taken():
                    return (
                        f"another server already listens at {self.url.origin()}. "
                        f"Stop it, or use port 0 in route.base_url and {PORT} in the command"
                    )
                self._process = process = await self._spawn()
                while process.returncode is None:
                    if await is_up():
                        return None
                    await asyncio.sleep(POLL_S)
            problem = f"{self._name} ended with status {process.returncode} before it answered"
        except TimeoutError:
            problem = (
                f"{self._name} did not answer at {self.url} in {self._timeout_s:g} s "
                "(route.start_timeout_s)"
            )
        except (OSError, ValueError) as error:
            problem = f"cannot start {self._name}: {error}"
        await self._end()
        return problem

    async def _spawn(self) -> asyncio.subprocess.Process:
        # Not a pipe: a child that left the process group would hold it open, and block the stop.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb")
        with os.fdopen(theirs, "rb"):
            return await asyncio.create_subprocess_exec(
                *supervised(self._argv, theirs, GRACE_S),
                cwd=self._folder,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs],
                # Ctrl-C must not reach the server while trials are still finishing on it.
                start_new_session=True,
            )

    async def _end(self) -> None:
        if self._lifeline:
            self._lifeline.close()
        if self._process:
            await self._process.wait()

    def _last_lines(self) -> str:
        if not self._log:
            return ""
        start = max(0, os.fstat(self._log.fileno()).st_size - _LAST_BYTES)
        lines = os.pread(self._log.fileno(), _LAST_BYTES, start).splitlines()
        whole = [line for line in (lines[1:] if start else lines) if line.strip()]
        return f". {b' / '.join(whole[-3:]).decode(errors='replace')}" if whole else ""

    async def _is_taken(self) -> bool:
        try:
            _, writer = await asyncio.open_connection(self.url.host, self.url.port)
        except OSError:
            return False
        writer.close()
        return True
