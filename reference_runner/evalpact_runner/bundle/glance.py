"""A few files of a bundle, read without unpacking it or going through the rest.

Each file that is read is held to the manifest. Only `verify` shows that the whole is sound.
"""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.finding import roots_in
from evalpact_runner.bundle.layout import DamagedBundle, parse, validated

Stamp = tuple[tuple[str, int, int], ...]


class Glance:
    def __init__(self, path: Path, zipped: zipfile.ZipFile | None) -> None:
        self._path, self._zipped = path, zipped
        self._members = _members(zipped) if zipped else {}
        self.manifest: Json | None = None
        """None while the bundle is not sealed."""
        if self._has(layout.MANIFEST):
            manifest = self.document(layout.MANIFEST)
            self.manifest = validated(manifest, "manifest", layout.MANIFEST)

    def document(self, name: str) -> Any:
        with self._open(name) as file:
            text = file.read()
        self._require_listed(name, hashlib.sha256(text).hexdigest())
        return parse(text, name)

    def lines(self, name: str, schema: str) -> Iterator[Json]:
        """Each whole line. A change to the file is raised after the last."""
        digest = hashlib.sha256()
        with self._open(name, whole=False) as file:
            while (line := file.readline(layout.MOST_JSON_BYTES)).endswith(b"\n"):
                digest.update(line)
                yield validated(parse(line, name), schema, name)
        self._require_listed(name, digest.hexdigest())

    def _has(self, name: str) -> bool:
        return name in self._members if self._zipped else (self._path / name).is_file()

    def _open(self, name: str, *, whole: bool = True) -> IO[bytes]:
        if not self._has(name):
            raise DamagedBundle(f"{name} is missing")
        file = self._path / name
        size = self._members[name].file_size if self._zipped else file.stat().st_size
        if whole and size > layout.MOST_JSON_BYTES:
            raise DamagedBundle(f"{name} is larger than {layout.MOST_JSON_BYTES >> 20} MiB")
        if self._zipped:
            return self._zipped.open(self._members[name])
        if file.is_symlink():
            raise DamagedBundle(f"{name} is a link")
        return file.open("rb")

    def _require_listed(self, name: str, digest: str) -> None:
        if self.manifest and self.manifest["files"].get(name) != digest:
            raise DamagedBundle(f"{name} was changed")


@contextmanager
def glance_at(path: Path) -> Iterator[Glance]:
    """Raises InputError for whatever keeps the bundle from being read."""
    try:
        with ExitStack() as stack:
            zipped = None if path.is_dir() else stack.enter_context(zipfile.ZipFile(path))
            yield Glance(path, zipped)
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise DamagedBundle(f"it cannot be read: {error}") from None


def stamp_of(path: Path) -> Stamp:
    """It changes when a zip does, or a file at the top of a folder."""
    try:
        if not path.is_dir():
            return (("", path.stat().st_size, path.stat().st_ctime_ns),)
        with os.scandir(path) as entries:
            return tuple(sorted((e.name, e.stat().st_size, e.stat().st_ctime_ns) for e in entries))
    except OSError:
        return ()


def _members(zipped: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The files at the top of the one bundle in a zip."""
    named = {member.filename.replace("\\", "/"): member for member in zipped.infolist()}
    roots = roots_in(named)
    if len(roots) != 1:
        raise InputError(f"the zip holds {len(roots)} bundles, so unpack it first", "unzip it")
    paths = ((PurePosixPath(name), member) for name, member in named.items())
    return {path.name: member for path, member in paths if str(path.parent) == roots[0]}
