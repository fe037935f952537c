"""The manifest: the digest of every file, and a checksum of itself."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import orjson

from evalpact.resources import Json
from evalpact_runner.bundle.layout import (
    MANIFEST,
    DamagedBundle,
    files_in,
    lines_in,
    read_json,
    validated,
)
from evalpact_runner.shapes import RunHeader

_BLANK = "0" * 64


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def manifest_for(folder: Path, run: RunHeader, sealed: str) -> bytes:
    files = {name: file_digest(folder / name) for name in files_in(folder) if name != MANIFEST}
    manifest = {"checksum": _BLANK, **run, "sealed": sealed, "files": files}
    text = orjson.dumps(manifest, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    return text.replace(_BLANK.encode(), hashlib.sha256(text).hexdigest().encode(), 1)


def read_manifest(folder: Path) -> Json:
    manifest: Json = validated(read_json(folder, MANIFEST), "manifest", MANIFEST)
    checksum = manifest["checksum"]
    blanked = (folder / MANIFEST).read_bytes().replace(checksum.encode(), _BLANK.encode(), 1)
    if hashlib.sha256(blanked).hexdigest() != checksum:
        why = ": its line ends were changed, as git's autocrlf does" if b"\r\n" in blanked else ""
        raise DamagedBundle(f"{MANIFEST} does not match its own checksum{why}")
    return manifest


def mismatches(folder: Path, *, allow_torn: bool = False) -> Iterator[str]:
    """Each file that was changed, added or removed since the bundle was sealed."""
    listed = read_manifest(folder)["files"]
    # Only names found on disk are opened, so a listed path cannot lead out of the folder.
    present = set(files_in(folder)) - {MANIFEST}
    for name in sorted(present | listed.keys()):
        if name not in present:
            yield f"{name} is missing"
        elif name not in listed:
            yield f"{name} is not in the manifest: move it out of the bundle"
        elif file_digest(folder / name) != listed[name] and not (
            allow_torn and name.endswith(".jsonl") and _whole_lines(folder, name) == listed[name]
        ):
            yield f"{name} was changed"


def _whole_lines(folder: Path, name: str) -> str:
    digest = hashlib.sha256()
    for line in lines_in(folder, name):
        digest.update(line)
    return digest.hexdigest()
