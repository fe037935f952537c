"""Running one command to its end, or to the first limit that it breaks.

The limits on time and output are exact. Processes and memory are sampled every 50 ms, and disk as
often as a tenth of a core allows.
"""

import asyncio
import os
import re
import signal
import stat
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from evalpact.rig import Failure
from evalpact_runner.sandbox.directory import SandboxDir
from evalpact_runner.sandbox.jobs import MIB, NoProgram, NotStarted, ProcessResult, SandboxSettings

SAMPLE_S = 0.05
# psutil finds children by reading every process on the host, which is too slow to do so often.
_KERNEL_LISTS_CHILDREN = Path("/proc/thread-self/children").exists()
# Its own threads, so that slow file work elsewhere never holds up a guard.
SAMPLERS = ThreadPoolExecutor(thread_name_prefix="sandbox")
# Standard error is the launcher's own channel: the code gets standard output for both.
_START = """command -v "$1" >/dev/null || { echo absent >&2; exit 127; }
echo started >&2; exec "$@" 2>&1"""


async def run_limited(
    launcher: Sequence[str],
    argv: Sequence[str],
    variables: Mapping[str, str],
    directory: SandboxDir,
    limits: SandboxSettings,
) -> ProcessResult:
    """Raises Failure with a `limit` cause, or NotStarted. No process outlives the call."""
    child = _Child(directory, limits)
    transport = await child.start([*launcher, "/bin/sh", "-c", _START, "sh", *argv], variables)
    guards = [asyncio.create_task(guard) for guard in (child.watch_processes(), child.watch_disk())]
    try:
        ends: list[asyncio.Future[Any]] = [child.exited, child.flooded, *guards]
        done, _ = await asyncio.wait(ends, timeout=limits.timeout_s, return_when="FIRST_COMPLETED")
    finally:
        for guard in guards:
            guard.cancel()
        try:
            await child.end()
        finally:
            transport.close()
    if not done:
        raise Failure("limit.time", f"the code was still running after {limits.timeout_s:g} s")
    for guard in guards:
        if guard in done:
            guard.result()
    return await child.result(transport.get_returncode() or 0, argv[0])


class _Child(asyncio.SubprocessProtocol):
    def __init__(self, directory: SandboxDir, limits: SandboxSettings) -> None:
        self.directory = directory
        self.limits = limits
        self.loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[float] = self.loop.create_future()
        self.flooded: asyncio.Future[None] = self.loop.create_future()
        self.drained: asyncio.Future[None] = self.loop.create_future()
        self.written = {1: bytearray(), 2: bytearray()}
        self.seen: set[psutil.Process] = set()
        self.unlinked_bytes = 0

    async def start(
        self, argv: Sequence[str], variables: Mapping[str, str]
    ) -> asyncio.SubprocessTransport:
        self.began = time.perf_counter()
        try:
            transport, _ = await self.loop.subprocess_exec(
                lambda: self,
                *argv,
                stdin=subprocess.DEVNULL,
                cwd=self.directory.workspace,
                env=variables,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise NotStarted(f"the command could not be started: {error}") from error
        self.pid = transport.get_pid()
        return transport

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if not self.flooded.done():
            self.written[fd] += data
            if len(self.written[fd]) > self.limits.output_mib * MIB:
                self.flooded.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(time.perf_counter())

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)

    async def watch_processes(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_S)
            await self.loop.run_in_executor(SAMPLERS, self._sample)

    async def watch_disk(self) -> None:
        wait = SAMPLE_S
        while True:
            await asyncio.sleep(wait)
            # A large workspace is walked less often, so that watching costs a tenth of a core.
            wait = max(SAMPLE_S, 10 * await asyncio.to_thread(self._check_disk))

    async def end(self) -> None:
        if not self.exited.done():
            # The launcher is spared: it exits by itself, and only once all below it are gone.
            await self.loop.run_in_executor(SAMPLERS, lambda: _kill(self._descendants()))
            await asyncio.wait([self.exited], timeout=1)
        _kill(list(self.seen))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        await asyncio.wait([self.drained], timeout=5)

    async def result(self, status: int, program: str) -> ProcessResult:
        if self.flooded.done():
            detail = f"the code wrote more than {self.limits.output_mib} MiB of output"
            raise Failure("limit.output", detail)
        output, notes = (self.written[fd].decode(errors="replace") for fd in (1, 2))
        if "absent" in notes.splitlines():
            raise NoProgram(f"the sandbox has no program '{program}'")
        if "started" not in notes.splitlines():
            raise NotStarted(re.sub(r"(?m)^left \d+$", "", notes).strip() or f"status {status}")
        if left := re.search(r"(?m)^left (\d+)$", notes):
            _check_count(int(left[1]), self.limits)
        self.unlinked_bytes = 0
        await asyncio.to_thread(self._check_disk)
        return ProcessResult(status, output, self.exited.result() - self.began)

    def _descendants(self) -> list[psutil.Process]:
        return [] if self.exited.done() else descendants(self.pid)

    def _sample(self) -> None:
        alive = self._descendants()
        self.seen = {known for known in self.seen if known.is_running()} | set(alive)
        self.unlinked_bytes = check_processes(alive, self.limits)

    def _check_disk(self) -> float:
        began = time.thread_time()
        check_disk(self.directory, self.limits, self.unlinked_bytes)
        return time.thread_time() - began


def check_processes(alive: Sequence[psutil.Process], limits: SandboxSettings) -> int:
    """Hold them to the limits, and return the bytes of their open files that have no name."""
    threads = resident = 0
    for process in alive:
        with suppress(psutil.Error):
            threads += process.num_threads()
            resident += process.memory_info().rss
    _check_count(threads, limits)
    most = limits.memory_mib * MIB
    # Forks share pages, which the cheap figure counts once for each of them.
    if resident > most and sum(map(_own_memory, alive)) > most:
        raise Failure("limit.memory", f"the code used more than {limits.memory_mib} MiB of memory")
    return _unlinked_bytes(alive)


def _check_count(count: int, limits: SandboxSettings) -> None:
    if count > limits.processes + 1:  # The launcher's shell is not the code's.
        detail = f"the code had more than {limits.processes} processes and threads"
        raise Failure("limit.processes", detail)


def check_disk(directory: SandboxDir, limits: SandboxSettings, unlinked_bytes: int = 0) -> None:
    if directory.used_bytes() + unlinked_bytes - directory.given_bytes > limits.disk_mib * MIB:
        raise Failure("limit.disk", f"the code wrote more than {limits.disk_mib} MiB to disk")


def descendants(pid: int) -> list[psutil.Process]:
    found: list[psutil.Process] = []
    if not _KERNEL_LISTS_CHILDREN:
        with suppress(psutil.Error):
            found = psutil.Process(pid).children(recursive=True)
        return found
    parents = [pid]
    for parent in parents:
        with suppress(OSError):
            for thread in Path(f"/proc/{parent}/task").iterdir():
                with suppress(OSError):
                    parents += map(int, (thread / "children").read_bytes().split())
    for child in set(parents[1:]):
        with suppress(psutil.Error):
            found.append(psutil.Process(child))
    return found


def _kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil checks that the id has not passed to another.
            process.kill()


def _own_memory(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        try:
            return int(process.memory_full_info().pss)
        except (psutil.AccessDenied, AttributeError):
            return int(process.memory_info().rss)
    return 0


def _unlinked_bytes(processes: Sequence[psutil.Process]) -> int:
    """Files that are open and have no name take up room that no walk finds."""
    sizes = {}
    for process in processes:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                with suppress(OSError):
                    held = descriptor.stat()
                    if stat.S_ISREG(held.st_mode) and held.st_nlink == 0:
                        sizes[held.st_dev, held.st_ino] = held.st_blocks * 512
    return sum(sizes.values())
