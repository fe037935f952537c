"""A program that cannot outlive evalpact."""

import asyncio
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Self

_TETHER = Path(__file__).with_name("_tether.py")


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._lines: deque[str] = deque(maxlen=3)
        self._listening = asyncio.create_task(self._listen())

    @classmethod
    async def start(cls, argv: Sequence[str], folder: Path) -> Self:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", str(_TETHER), *argv),
            cwd=folder,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            # Ctrl-C must not reach the server while trials are still finishing on it.
            start_new_session=True,
        )
        return cls(process)

    @property
    def status(self) -> int | None:
        return self._process.returncode

    async def stop(self) -> str:
        """End the program and all that it started. Return its last lines of output."""
        assert self._process.stdin
        self._process.stdin.close()
        await self._process.wait()
        await self._listening
        return " / ".join(self._lines)

    async def _listen(self) -> None:
        assert self._process.stdout
        while True:
            try:
                line = await self._process.stdout.readline()
            except ValueError:
                continue  # a line too long to be worth showing
            if not line:
                return
            if line.strip():
                self._lines.append(line.decode(errors="replace").strip())
