"""A bundle that came as a zip file."""

import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from evalpact_runner.bundle.layout import MANIFEST, MOST_FILES, RUN, DamagedBundle

MOST_BYTES = 32 * 2**30
MOST_RATIO = 250
"""Traces shrink about 20 times. It applies from 64 MiB up."""


def unpack(archive: Path, into: Path) -> Path:
    """Return the bundle's folder: the top of the archive, or the one folder in it."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            # The Finder adds a __MACOSX folder of its own to whatever it compresses.
            members = [m for m in zipped.infolist() if not m.filename.startswith("__MACOSX/")]
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # As PowerShell writes it.
            _admit(archive, members)
            for member in members:
                path = Path(zipped.extract(member, into))
                if member.external_attr >> 16 & stat.S_IXUSR:
                    path.chmod(0o755)  # An input may be a program, and zipfile drops modes.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise DamagedBundle(f"{archive} cannot be unpacked: {error}") from None
    folder = into
    while not ((folder / RUN).exists() or (folder / MANIFEST).exists()):
        inside = [path for path in folder.iterdir() if path.is_dir()]
        if len(inside) != 1:
            break
        folder = inside[0]
    return folder


def _admit(archive: Path, members: list[zipfile.ZipInfo]) -> None:
    size = sum(member.file_size for member in members)
    most = min(MOST_BYTES, max(2**26, MOST_RATIO * archive.stat().st_size))
    if len(members) > MOST_FILES or size > most:
        raise DamagedBundle(f"{archive} would unpack to {len(members):,} files and {size:,} bytes")
    seen = set()
    for member in members:
        path = PurePosixPath(member.filename)
        if path.is_absolute() or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16):
            raise DamagedBundle(
                f"{member.filename} in {archive} is a link, or leads out of the bundle"
            )
        if path in seen:
            raise DamagedBundle(f"{member.filename} is in {archive} twice")
        seen.add(path)
