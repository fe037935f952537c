"""The sandbox for parts: open a directory, run commands in it, and report to the preflight."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import Protocol, runtime_checkable

from evalpact.causes import Component
from evalpact.contract.types import Contract
from evalpact.rig import Failure, Finding
from evalpact_runner.sandbox import mounts
from evalpact_runner.sandbox.directory import SandboxDir
from evalpact_runner.sandbox.engines import Bubblewrap, Engine, Unconfined
from evalpact_runner.sandbox.jobs import NotStarted, ProcessResult, SandboxSettings
from evalpact_runner.sandbox.process import run_limited


class Sandbox:
    def __init__(self, settings: SandboxSettings, contract: Contract) -> None:
        self.settings = settings
        self.contract = contract

    @cached_property
    def programs(self) -> dict[str, Path]:
        return mounts.find_programs(self.settings.programs)

    @cached_property
    def engine(self) -> Engine:
        if self.settings.engine == "none":
            return Unconfined()
        shown = mounts.shown(self.programs.values())
        named = [self.programs[Path(name).name] for name in self.settings.programs]
        return Bubblewrap(self.settings, shown, mounts.private(self.contract, named))

    @asynccontextmanager
    async def directory(self) -> AsyncIterator[SandboxDir]:
        """An empty sandbox directory, which is removed afterwards whatever it then holds."""
        directory = SandboxDir(self.engine.owner)
        try:
            self.engine.prepare(directory)
            for name, path in self.programs.items():
                directory.install(name, [str(path)])
            yield directory
        finally:
            await directory.in_thread(directory.remove)

    async def run(
        self, directory: SandboxDir, argv: Sequence[str], variables: Mapping[str, str] | None = None
    ) -> ProcessResult:
        """Raises Failure when the code breaks a limit, and NotStarted when it never ran."""
        top = self.engine.top(directory)
        clean = {
            "PATH": f"{top / 'kit' / 'bin'}:{mounts.SYSTEM_PATH}",
            "HOME": str(top / "tmp"),
            "TMPDIR": str(top / "tmp"),
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        clean.update(variables or {})
        return await run_limited(
            self.engine.launcher(directory), argv, clean, directory, self.settings
        )

    async def finding(self, component: Component, key: str) -> Finding:
        """Try the sandbox out. `key` is where the contract holds its settings."""
        try:
            async with self.directory() as directory:
                # Or the PATH would skip the installed programs, and find others by their names.
                if not os.access(directory.kit / "bin" / "python3", os.X_OK):
                    raise NotStarted(f"{directory.path.parent} is mounted noexec")
                ran = await self.run(directory, ["python3", "-V"])
            if ran.status:
                raise NotStarted(ran.output.strip())
        except (NotStarted, Failure) as error:
            return Finding(
                component, "sandbox", "unsupported", f"{key}: {error}", self._fix(error, key)
            )
        confined = self.settings.engine != "none"
        how = (
            f"{await asyncio.to_thread(self.engine.describe)} ran {ran.output.strip()}"
            if confined
            else 'engine = "none", so the code can reach the host, the network and the gold'
        )
        return Finding(
            component,
            "sandbox",
            "supported" if confined else "inconclusive",
            f"{key}: {how}",
            required=confined,
        )

    def _fix(self, error: Exception, key: str) -> str:
        if isinstance(error, Failure):
            return f"raise the limits in {key}"
        if str(error).endswith("noexec"):
            return "set TMPDIR to a folder in which programs can run"
        if str(error).endswith("on the PATH"):
            return "install it, or put its folder on the PATH"
        return (
            "use Linux with bubblewrap (apt install bubblewrap) and user namespaces allowed, or "
            f'set {key}.engine = "none" to run the model\'s code with your own rights'
        )


@runtime_checkable
class HasSandbox(Protocol):
    """A world with a sandbox directory: all that a check or a scaffold needs of a workspace."""

    @property
    def directory(self) -> SandboxDir: ...
