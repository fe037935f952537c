"""The private folder of one sandbox, and how the host writes to it without being led out."""

import asyncio
import errno
import os
import shlex
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TypeVar

from evalpact.contract.types import Contract
from evalpact.rig import Failure

T = TypeVar("T")

INSIDE = PurePosixPath("/workspace")
BLOCK = 4096
MAX_DEPTH = 64
MAX_LINKS = 40


class SandboxDir:
    """Code starts in `workspace`, and finds `kit` and `tests` beside it, read-only."""

    def __init__(self, owner: int | None) -> None:
        self.owner = owner
        self.path = Path(tempfile.mkdtemp(prefix="evalpact-")).resolve()
        self.workspace = self.path / "workspace"
        self.tmp = self.path / "tmp"
        self.kit = self.path / "kit"
        self.tests = self.path / "tests"
        self.given_bytes = 0
        """What the directory held at the start, which does not count against the disk limit."""
        for folder in (self.workspace, self.tmp, self.kit):
            self.make_folder(folder)

    async def in_thread(self, work: Callable[[], T]) -> T:
        """Do file work in a thread. If cancelled, let it end before the directory is removed."""
        running = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.gather(running, return_exceptions=True)
            raise

    def chown_to_sandbox(self, path: Path) -> None:
        if self.owner is not None:
            os.chown(path, self.owner, self.owner, follow_symlinks=False)

    def make_folder(self, path: Path) -> None:
        if not path.is_dir():
            self.make_folder(path.parent)
            path.mkdir()
            self.chown_to_sandbox(path)

    def write(self, path: Path, data: bytes, *, executable: bool = False) -> None:
        self.make_folder(path.parent)
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        path.chmod(0o755 if executable else 0o644)
        self.chown_to_sandbox(path)

    def install(self, name: str, argv: Sequence[str]) -> None:
        """Put a command on the directory's PATH."""
        script = f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n'
        self.write(self.kit / "bin" / name, os.fsencode(script), executable=True)

    def link(self, path: Path, target: str) -> None:
        self.make_folder(path.parent)
        path.unlink(missing_ok=True)
        path.symlink_to(target)
        self.chown_to_sandbox(path)

    def copy_in(self, contract: Contract, name: str, target: Path) -> None:
        """Copy a contract's file, or its folder's content, as the digests see it: with no modes."""
        source = contract.root / name
        if source.is_dir():
            self.make_folder(target)
            for entry in source.iterdir():
                inner = entry.relative_to(contract.root).as_posix()
                is_folder = entry.is_dir() and entry.name != "__pycache__"
                if inner in contract.inputs or (is_folder and inner not in contract.left_out):
                    self.copy_in(contract, inner, target / entry.name)
        else:
            data = source.read_bytes()
            self.write(target, data, executable=data.startswith((b"#!", b"\x7fELF")))

    def fill(self, contract: Contract, folder: str | None, files: Sequence[str]) -> None:
        """Make the workspace that a task starts from."""
        if folder:
            self.copy_in(contract, folder, self.workspace)
        for name in files:
            self.copy_in(contract, name, self.workspace / Path(name).name)
        self.given_bytes = self.used_bytes()

    def copy_workspace(self, other: "SandboxDir") -> None:
        """Take over the workspace of a sandbox in which no code is running."""
        for name, _, held in walk(other.workspace):
            source, target = other.workspace / name, self.workspace / name
            if stat.S_ISDIR(held.st_mode):
                self.make_folder(target)
            elif stat.S_ISLNK(held.st_mode):
                self.link(target, str(source.readlink()))
            elif stat.S_ISREG(held.st_mode) and held.st_mode & 0o400:
                self.write(target, source.read_bytes(), executable=bool(held.st_mode & 0o100))
        self.given_bytes = self.used_bytes()

    def locate(self, path: str) -> Path:
        """Where a path that the agent names is on the host. No code may be running there.

        Raises ValueError for a path outside the workspace, and Failure if a link leads there.
        """
        found: list[str] = []
        ahead = self._steps(path, found)
        links = 0
        while ahead is not None:
            if not ahead:
                return self.workspace.joinpath(*found)
            step = ahead.pop(0)
            if step == "..":
                if not found:
                    break
                found.pop()
            elif (here := self.workspace.joinpath(*found, step)).is_symlink():
                if (links := links + 1) > MAX_LINKS:
                    raise ValueError(f"{path} is a loop of links")
                target = self._steps(str(here.readlink()), found)
                ahead = None if target is None else target + ahead
            elif len(found) < MAX_DEPTH:
                found.append(step)
            else:
                raise ValueError(f"the path is more than {MAX_DEPTH} folders deep")
        if links:
            raise Failure("limit.escape", f"{path} is a link that leads out of the workspace")
        raise ValueError(f"{path} is outside the workspace")

    def _steps(self, path: str, found: list[str]) -> list[str] | None:
        pure = PurePosixPath(path)
        if not pure.is_absolute():
            return list(pure.parts)
        found.clear()
        tops = [top for top in (INSIDE, self.workspace) if pure.is_relative_to(top)]
        return list(pure.relative_to(tops[0]).parts) if tops else None

    def used_bytes(self) -> int:
        """Sparse files count in full and small ones as a block, so that neither hides a flood."""
        return sum(
            max(held.st_size, held.st_blocks * 512, BLOCK)
            for top in (self.workspace, self.tmp)
            for _, _, held in walk(top)
        )

    def remove(self) -> None:
        try:
            shutil.rmtree(self.path)
        except (OSError, RecursionError):
            # Locked or very deep folders. Neither program follows a link.
            subprocess.run(["chmod", "-R", "u+rwX", self.path], capture_output=True)
            subprocess.run(["rm", "-rf", self.path], capture_output=True, check=True)


@contextmanager
def as_message(what: str) -> Iterator[None]:
    """The system's own message would give away the directory's place on the host."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise
        raise ValueError(f"{what}: {error.strerror}") from None


def walk(top: Path) -> Iterator[tuple[str, int, os.stat_result]]:
    """Yield each entry's path, its folder's descriptor and its status, parents first.

    Folders are held open, so code that swaps one for a link meanwhile cannot lead the walk out.
    """
    return _walk(str(top), None, "")


def _walk(name: str, parent: int | None, prefix: str) -> Iterator[tuple[str, int, os.stat_result]]:
    hidden = Failure("limit.disk", "a folder is locked or too deep, so its size cannot be measured")
    try:
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    except (FileNotFoundError, NotADirectoryError):
        return
    except PermissionError:
        raise hidden from None
    try:
        # Root could read a locked folder, but a trial must end in the same way for every user.
        if os.fstat(folder).st_mode & 0o500 != 0o500 or prefix.count("/") > MAX_DEPTH:
            raise hidden
        for entry in sorted(os.listdir(folder)):  # noqa: PTH208
            try:
                held = os.stat(entry, dir_fd=folder, follow_symlinks=False)
            except FileNotFoundError:
                continue
            except PermissionError:
                raise hidden from None
            yield prefix + entry, folder, held
            if stat.S_ISDIR(held.st_mode):
                yield from _walk(entry, folder, f"{prefix}{entry}/")
    finally:
        os.close(folder)
