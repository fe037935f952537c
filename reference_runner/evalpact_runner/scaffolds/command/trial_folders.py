"""A folder for each trial under way, which starts as the snapshot is."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from evalpact.phrases import listed
from evalpact.rig import Failure
from evalpact_runner.scaffolds.command.shared_folders import fingerprint, folders_to_share
from evalpact_runner.scaffolds.command.snapshot import MOST_FILES, NOWHERE, Snapshot, under

LARGEST_OWN = 64 * 2**20
"""A larger file is large, unless it is digested or a database."""
_MOST_OWN = 512 * 2**20
ROOM_FOR_LARGE = 8 * 2**30
"""Folders get copies of the large files until these fill it. Later folders share the snapshot's."""
_LISTED = 10
_STAND_IN = "evalpact left this file out, since it holds the tasks' answers.\n"
_ABSOLUTE = re.compile(r"""(?:^|(?<=[=:,\s"'])|(?<=://))/(?!/(?!/))[^:,"']*""")

_State = tuple[int, ...]
_Kind = Literal["folder", "link", "shared", "own", "edited", "stand-in"]


class _Entry(NamedTuple):
    path: str
    kind: _Kind
    source: str = ""


class TrialFolder:
    """It is used again once what a trial changed is undone, which is quicker than a new copy."""

    def __init__(self, snapshot: Snapshot, entries: list[_Entry]) -> None:
        self._snapshot, self._entries = snapshot, entries
        self._top = Path(tempfile.mkdtemp(dir=snapshot.top.parent))
        self.cwd = self.place(snapshot.origin)
        self._made: dict[str, _State] = {}

    def place(self, path: Path) -> Path:
        return under(self._top, path)

    def as_original(self, text: str) -> str:
        """The text, with each path into the copy naming the user's own file."""
        return text.replace(str(self._top), "")

    def redirected(self, text: str) -> str:
        """The text, with each absolute path to something that was copied leading to the copy."""

        def redirect(found: re.Match[str]) -> str:
            path, snapshot = Path(os.path.realpath(found[0])), self._snapshot
            lineage = (path, *path.parents)
            # Looking through a link would count as the agent's use of it.
            if not snapshot.links.keys().isdisjoint(lineage):
                is_copied = not snapshot.left_out.isdisjoint(lineage)
            else:
                nearest = next(p for p in lineage if os.path.lexists(self.place(p)))
                copies = (snapshot.files, snapshot.copied_whole, snapshot.stand_ins)
                is_copied = any(nearest in each for each in copies)
            if not is_copied or (os.path.islink(found[0]) and path not in snapshot.files):  # noqa: PTH114
                return found[0]
            # In sqlite:////a/b the slashes before the path's own belong to the scheme.
            slashes = re.match("/*(?=/)", found[0])
            end = "/" if found[0].endswith("/") else ""
            return f"{slashes[0] if slashes else ''}{self.place(path)}{end}"

        return _ABSOLUTE.sub(redirect, text)

    def reset(self) -> None:
        intact: set[str] = set()
        waiting = [str(self._top)]
        while waiting:
            for entry in list(os.scandir(waiting.pop())):
                is_folder = entry.is_dir(follow_symlinks=False)
                if self._made.get(entry.path) != _state(entry.path, is_folder=is_folder):
                    remove(Path(entry.path))
                    continue
                intact.add(entry.path)
                if is_folder:
                    waiting.append(entry.path)
        top = str(self._top)
        for path, kind, source in self._entries:
            if (copy := top + path) not in intact:
                _make(copy, kind, source)
                self._made[copy] = _state(copy, is_folder=kind == "folder")

    def read_among(self, paths: set[Path]) -> list[Path]:
        """Which of these stand-ins, edited files or links were read since they were made."""
        return [path for path in paths if _was_read(self.place(path))]


class TrialFolders:
    def __init__(self, snapshot: Snapshot) -> None:
        shared = _shared_files(snapshot)
        self._snapshot = snapshot
        self._edited = snapshot.edited_since_run_began()
        folders = folders_to_share(snapshot, self._edited)
        self._fingerprints = {path: fingerprint(under(snapshot.top, path)) for path in folders}
        self._sharing = _entries(snapshot, shared, self._edited, folders)
        self._owning = _entries(snapshot, set(), self._edited, folders) if shared else self._sharing
        self._large_bytes = sum(under(snapshot.top, path).stat().st_size for path in shared)
        self._room = min(ROOM_FOR_LARGE, shutil.disk_usage(snapshot.top).free // 4)
        self._shows_reads = _shows_reads(snapshot.top.parent)
        self._shows_followed = _shows_followed(snapshot.top.parent)
        self._free: list[TrialFolder] = []
        watched = {path: under(snapshot.top, path) for path in shared}
        watched |= {path: path for path in snapshot.too_large if path.is_file()}
        self._watched = {path: (file, _state(file)) for path, file in watched.items()}

    @asynccontextmanager
    async def fresh(self) -> AsyncIterator[TrialFolder]:
        """Raises Failure, before the trial or after it, if its files were not the run's."""
        self._require_unchanged()
        folder = self._free.pop() if self._free else self._new_folder()
        try:
            await asyncio.to_thread(folder.reset)
        except OSError as error:
            detail = f"the agent's files could not be copied for a trial: {error}"
            raise Failure("scaffold.files-changed", detail) from error
        try:
            yield folder
        finally:
            self._free.append(folder)
            self._require_unchanged()
            self._require_nothing_missed(folder)
            self._require_no_edit_read(folder)
            self._require_no_left_out_used(folder)
            self._require_sound_neighbours(folder)
            self._require_shared_folders_unchanged(folder)

    def _new_folder(self) -> TrialFolder:
        self._room -= self._large_bytes
        return TrialFolder(self._snapshot, self._owning if self._room >= 0 else self._sharing)

    def _require_nothing_missed(self, folder: TrialFolder) -> None:
        """Only the user knows whether a file with the answers is gold or the agent's own data."""
        if names := self._read(folder, self._snapshot.stand_ins, self._shows_reads):
            detail = (
                f"the agent {names}, where tasks' questions stand with their answers. List "
                "its own data in scaffold.files, move gold out of its folder, and start a new run"
            )
            raise Failure("scaffold.files-changed", detail)

    def _require_no_edit_read(self, folder: TrialFolder) -> None:
        if names := self._read(folder, self._edited, self._shows_reads):
            detail = (
                f"the agent {names}, edited since the run began. Start a new run, or put back "
                "the earlier version with its earlier modification time"
            )
            raise Failure("scaffold.files-changed", detail)

    def _require_no_left_out_used(self, folder: TrialFolder) -> None:
        if names := self._read(folder, self._snapshot.left_out, self._shows_followed):
            detail = (
                f"the agent {names}, which would take its copy past {MOST_FILES:,} files. Move "
                "the largest folder away from its project, name it by an absolute path if the "
                "agent only reads it, and start a new run"
            )
            raise Failure("scaffold.files-changed", detail)

    def _require_sound_neighbours(self, folder: TrialFolder) -> None:
        for path in folder.read_among(self._snapshot.neighbours):
            if fault := self._snapshot.fault_in(path):
                detail = (
                    f"the agent uses your own {path}, and {fault}. Have it copied, by naming "
                    f"{path.name} in the agent's code or in scaffold.env, and start a new run"
                )
                raise Failure("scaffold.files-changed", detail)

    def _require_shared_folders_unchanged(self, folder: TrialFolder) -> None:
        shared = set(self._fingerprints)
        for path in folder.read_among(shared) if self._shows_followed else shared:
            if fingerprint(under(self._snapshot.top, path)) != self._fingerprints[path]:
                detail = (
                    f"the agent writes in its copy of {path}, which has too many files to copy "
                    "for each trial. Have it write in another folder, and start a new run"
                )
                raise Failure("scaffold.files-changed", detail)

    def _read(self, folder: TrialFolder, watched: set[Path], is_shown: bool) -> str | None:
        """Such as "reads a and b", or None if it read none of them."""
        paths = folder.read_among(watched) if is_shown else watched
        names = sorted(os.path.relpath(path, self._snapshot.origin) for path in paths)
        verb = "reads" if is_shown else "may read"
        return f"{verb} {listed(names[:_LISTED])}" if names else None

    def _require_unchanged(self) -> None:
        if changed := self._snapshot.changed:
            detail = f"{listed(changed)} changed after the contract was loaded"
            raise Failure("scaffold.files-changed", detail)
        for path, (file, state) in self._watched.items():
            if not file.exists() or _state(file) != state:
                detail = (
                    f"{path} was written to, and is too large to copy for each trial under way. "
                    "Lower --concurrency, or give the agent a smaller file"
                )
                raise Failure("scaffold.files-changed", detail)


def _entries(
    snapshot: Snapshot, shared: set[Path], edited: set[Path], linked: set[Path]
) -> list[_Entry]:
    """All that a trial's folder holds, with each folder before what is in it."""
    own = {path for path in snapshot.folders if linked.isdisjoint((path, *path.parents))}
    entries = [_Entry(str(path), "folder") for path in own if path != path.parent]
    entries += [_Entry(str(path), "link", str(under(snapshot.top, path))) for path in linked]
    entries += [_Entry(str(path), "link", target) for path, target in snapshot.links.items()]
    entries += [_Entry(str(path), "stand-in") for path in snapshot.stand_ins]
    for path in (path for path in snapshot.files if path.parent in own):
        kind: _Kind = "edited" if path in edited else "shared" if path in shared else "own"
        entries.append(_Entry(str(path), kind, str(under(snapshot.top, path))))
    return sorted(entries)


def _make(copy: str, kind: str, source: str) -> None:
    if kind == "folder":
        Path(copy).mkdir()
    elif kind == "link":
        Path(copy).symlink_to(source)
    elif kind == "shared":
        os.link(source, copy)
    elif kind == "stand-in":
        Path(copy).write_text(_STAND_IN)
    else:
        shutil.copy2(source, copy)
    if kind in ("edited", "stand-in", "link"):
        os.utime(copy, ns=(0, os.lstat(copy).st_mtime_ns), follow_symlinks=False)


def _was_read(file: Path) -> bool:
    return os.path.lexists(file) and file.lstat().st_atime != 0


def _shows_reads(folder: Path) -> bool:
    """Whether its file system keeps times of access, which one mounted with noatime does not."""
    with tempfile.NamedTemporaryFile(dir=folder) as probe:
        _make(probe.name, "stand-in", "")
        probe.read()
        return _was_read(Path(probe.name))


def _shows_followed(folder: Path) -> bool:
    """Whether following a link sets its time of access, as it does on Linux."""
    probe = folder / "probe"
    _make(str(probe), "link", NOWHERE)
    return not probe.exists() and _was_read(probe)


def remove(path: Path) -> None:
    """Remove a file or a folder, even one that the agent made read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for inner in path.iterdir():
        remove(inner)
    path.rmdir()


def _state(path: str | Path, *, is_folder: bool = False) -> _State:
    found = os.lstat(path)
    if is_folder:
        return (found.st_mode,)
    return found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns


def _shared_files(snapshot: Snapshot) -> set[Path]:
    sizes = {p: under(snapshot.top, p).stat().st_size for p in snapshot.files - snapshot.digested}
    shared, total = set(), 0
    for path in sorted(sizes, key=lambda path: (sizes[path], path)):
        total += sizes[path]
        if sizes[path] > LARGEST_OWN or total > _MOST_OWN:
            with under(snapshot.top, path).open("rb") as file:
                if not file.read(16).startswith(b"SQLite format 3"):
                    shared.add(path)
    return shared
