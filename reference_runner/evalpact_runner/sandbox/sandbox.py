"""The sandbox as a part uses it: open a room, run commands in it, and answer to the preflight."""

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
from evalpact_runner.sandbox import view
from evalpact_runner.sandbox.engines import Bubblewrap, Engine, Unconfined
from evalpact_runner.sandbox.jobs import NotStarted, Ran, SandboxSettings
from evalpact_runner.sandbox.process import run_limited
from evalpact_runner.sandbox.room import Room


class Sandbox:
    def __init__(self, settings: SandboxSettings, contract: Contract) -> None:
        self.settings = settings
        self.contract = contract

    @cached_property
    def programs(self) -> dict[str, Path]:
        return view.find_programs(self.settings.programs)

    @cached_property
    def engine(self) -> Engine:
        if self.settings.engine == "none":
            return Unconfined()
        shown = view.shown(self.programs.values())
        named = [self.programs[Path(name).name] for name in self.settings.programs]
        return Bubblewrap(self.settings, shown, view.private(self.contract, named))

    @asynccontextmanager
    async def room(self) -> AsyncIterator[Room]:
        """An empty room, which is removed afterwards whatever it then holds."""
        room = Room(self.engine.owner)
        try:
            self.engine.furnish(room)
            for name, path in self.programs.items():
                room.install(name, [str(path)])
            yield room
        finally:
            await room.off_loop(room.remove)

    async def run(
        self, room: Room, argv: Sequence[str], variables: Mapping[str, str] | None = None
    ) -> Ran:
        """Raises Failure when the code breaks a limit, and NotStarted when it never ran."""
        top = self.engine.top(room)
        clean = {
            "PATH": f"{top / 'kit' / 'bin'}:{view.SYSTEM_PATH}",
            "HOME": str(top / "tmp"),
            "TMPDIR": str(top / "tmp"),
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        clean.update(variables or {})
        return await run_limited(self.engine.launcher(room), argv, clean, room, self.settings)

    async def finding(self, component: Component, key: str) -> Finding:
        """Try the sandbox out. `key` is where the contract holds its settings."""
        try:
            async with self.room() as room:
                # Or the PATH would pass over the room's programs, and find others by their names.
                if not os.access(room.kit / "bin" / "python3", os.X_OK):
                    raise NotStarted(f"{room.path.parent} is mounted noexec")
                ran = await self.run(room, ["python3", "-V"])
            if ran.status:
                raise NotStarted(ran.output.strip())
        except (NotStarted, Failure) as error:
            return Finding(
                component=component,
                capability="sandbox",
                verdict="unsupported",
                evidence=f"{key}: {error}",
                fix=self._fix(error, key),
            )
        confined = self.settings.engine != "none"
        how = (
            f"{await asyncio.to_thread(self.engine.describe)} ran {ran.output.strip()}"
            if confined
            else 'engine = "none", so the code can reach the host, the network and the gold'
        )
        return Finding(
            component=component,
            capability="sandbox",
            verdict="supported" if confined else "inconclusive",
            required=confined,
            evidence=f"{key}: {how}",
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
class Housed(Protocol):
    """A world that lives in a room: all that a check or a scaffold needs of a workspace."""

    @property
    def room(self) -> Room: ...
