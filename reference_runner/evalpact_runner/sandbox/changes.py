"""What changed in a workspace, and laying those changes over a fresh one."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import Literal

from evalpact.rig import Failure, Observation
from evalpact_runner.sandbox.directory import INSIDE, SandboxDir, walk

Kind = Literal["file", "executable", "link"]
Snapshot = Mapping[str, tuple[Kind, bytes]]


def matches(path: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern names the path or a folder above it. Only `**` crosses a slash."""
    return any(_compiled(pattern).match(path) for pattern in patterns)


def within(pattern: str) -> str:
    """A pattern as it reads from the top of the workspace."""
    return pattern.removeprefix(f"{INSIDE}/").removeprefix("./").strip("/")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", within(pattern))
    body = "".join(wild.get(piece) or re.escape(piece) for piece in pieces)
    return re.compile(body + r"(?:/|\Z)", re.DOTALL)


def snapshot(directory: SandboxDir, ignore: Sequence[str]) -> Snapshot:
    return {path: _mark(kind, data) for path, kind, data in _entries(directory, ignore)}


def changes(directory: SandboxDir, start: Snapshot, ignore: Sequence[str]) -> Observation:
    """A changed link is held as the text of its target, and `state` lists the links."""
    files: dict[str, bytes | None] = {}
    state: dict[str, list[str]] = {"executable": [], "link": []}
    gone = dict.fromkeys(start)
    for path, kind, data in _entries(directory, ignore):
        gone.pop(path, None)
        if start.get(path) == _mark(kind, data):
            continue
        if re.search("[\ud800-\udfff]", path):
            raise Failure("files.unreadable", f"the name {path!a} is not UTF-8")
        if kind == "link":
            try:
                directory.locate(path)
            except (ValueError, OSError) as error:
                raise Failure("limit.escape", f"the link {path} leads nowhere: {error}") from None
        files[path] = data
        if kind != "file":
            state[kind].append(path)
    return Observation(state, dict(sorted((files | gone).items())))


def apply_changes(directory: SandboxDir, observed: Observation) -> None:
    """The observation may come from a stranger's bundle, so each path is located afresh."""
    kinds = observed.state or {}
    links, executable = set(kinds.get("link", ())), set(kinds.get("executable", ()))
    # Removals go first, since a folder may have taken a file's name.
    for path, data in sorted(observed.files.items(), key=lambda item: item[1] is not None):
        pure = PurePosixPath(path)
        if pure.name in ("", ".."):
            raise ValueError(f"{path} is not the name of a file")
        target = directory.locate(str(pure.parent)) / pure.name
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        if data is None:
            target.unlink(missing_ok=True)
        elif path in links:
            directory.link(target, os.fsdecode(data))
        else:
            directory.write(target, data, executable=path in executable)


def _mark(kind: Kind, data: bytes) -> tuple[Kind, bytes]:
    return kind, hashlib.sha256(data).digest()


def _entries(directory: SandboxDir, ignore: Sequence[str]) -> Iterator[tuple[str, Kind, bytes]]:
    for path, folder, held in walk(directory.workspace):
        if stat.S_ISDIR(held.st_mode) or matches(path, ignore):
            continue
        name = path.rpartition("/")[2]
        try:
            if stat.S_ISLNK(held.st_mode):
                yield path, "link", os.fsencode(os.readlink(name, dir_fd=folder))
            elif not stat.S_ISREG(held.st_mode):
                raise Failure("limit.escape", f"{path!a} is a pipe, a socket or a device")
            elif not held.st_mode & 0o400:
                raise Failure("files.unreadable", f"{path!a} was left without permission to read")
            else:
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with os.fdopen(os.open(name, flags, dir_fd=folder), "rb") as file:
                    kind: Kind = "executable" if held.st_mode & 0o100 else "file"
                    yield path, kind, file.read(held.st_size) or b""
        except FileNotFoundError:
            continue  # An outside agent is still at work when it submits.
        except OSError as error:
            raise Failure("files.unreadable", f"{path!a}: {error.strerror}") from None
