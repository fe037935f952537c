"""One run of the user's program. All that it started ends with it, or with the runner."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from evalpact.rig import Failure
from evalpact_runner.routes.supervisor import supervised
from evalpact_runner.scaffolds.command.terminal import as_shown

LARGEST_OUTPUT = 16 * 2**20
_KEPT_LOG = 2**16
_DRAIN_S = 4.0


class Process(asyncio.SubprocessProtocol):
    transport: asyncio.SubprocessTransport

    def __init__(self, lifeline: IO[bytes]) -> None:
        self._lifeline = lifeline
        self.has_ended = False
        self.drained = asyncio.Event()
        self._changed = asyncio.Event()
        self._printed, self._log = bytearray(), bytearray()

    @property
    def status(self) -> int:
        status = self.transport.get_returncode() or 0
        return status if status >= 0 else 128 - status

    @property
    def output(self) -> str:
        """The end of both streams, in the order in which they came."""
        return as_shown(self._log.decode(errors="replace"))

    def send(self, text: str, *, last: bool = False) -> None:
        pipe = self.transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        if not pipe.is_closing():
            pipe.write(text.encode(errors="replace"))
            if last:
                pipe.write_eof()

    async def printed(self, until: str | None = None) -> str:
        """What standard output shows at the program's end, or when it waits after `until`."""
        marker = (until or "").strip()
        while not self.has_ended and not (marker and self._waits_after(marker)):
            self._check_size()
            self._changed.clear()
            await self._changed.wait()
        if self.has_ended:
            await self.end()
        self._check_size()
        text, self._printed = as_shown(self._printed.decode(errors="replace")), bytearray()
        return text if self.has_ended else text.rstrip().removesuffix(marker)

    async def ended(self) -> None:
        """Wait for its end, however much it prints."""
        while not self.has_ended:
            self._changed.clear()
            await self._changed.wait()

    async def end(self) -> None:
        self._lifeline.close()
        # A process that the supervisor may not kill can hold the pipes open for ever.
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_S):
                await self.drained.wait()
        self.transport.close()

    def _waits_after(self, marker: str) -> bool:
        """The marker must be all of an unfinished line, since a reply may hold the same text."""
        line = self._printed[self._printed.rfind(b"\n") + 1 :][-_KEPT_LOG:]
        return as_shown(line.decode(errors="replace")).strip() == marker

    def _check_size(self) -> None:
        if len(self._printed) > LARGEST_OUTPUT:
            raise Failure("limit.output", f"the agent printed more than {LARGEST_OUTPUT >> 20} MiB")

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1 and len(self._printed) <= LARGEST_OUTPUT:
            self._printed += data
        self._log += data
        del self._log[:-_KEPT_LOG]
        self._changed.set()

    def process_exited(self) -> None:
        self.has_ended = True
        self._changed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


@asynccontextmanager
async def started(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> AsyncIterator[Process]:
    theirs, ours = os.pipe()
    with os.fdopen(ours, "wb") as lifeline:
        try:
            # A session of its own, so that Ctrl-C does not fail the trials that are finishing.
            transport, process = await asyncio.get_running_loop().subprocess_exec(
                lambda: Process(lifeline),
                *supervised(list(argv), theirs, grace_s=0),
                cwd=cwd,
                env=env,
                pass_fds=[theirs],
                start_new_session=True,
            )
        except OSError as error:
            raise Failure("environment.crashed", f"the agent was not started: {error}") from error
        finally:
            os.close(theirs)
        process.transport = transport
        try:
            yield process
        finally:
            if not transport.is_closing():
                await process.end()
