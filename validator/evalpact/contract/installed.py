"""Programs and data that stay outside a bundle. Digests count what each is, and not where."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from evalpact.contract.agent_files import CODE, COMMAND, is_in_install, is_own_program
from evalpact.contract.digests import digest
from evalpact.contract.folders import all_files
from evalpact.contract.inputs import Link, hashes, import_names
from evalpact.contract.layers import Layers
from evalpact.contract.schema.nodes import annotated, member
from evalpact.contract.text import Unreadable, missing
from evalpact.diagnostics import Key, dotted
from evalpact.resources import Json

_PYTHON = re.compile(r"python[\d.]*")
_VERSION = re.compile(r"\d+\.\d+")


def flag_for(key: str, path: str) -> str:
    """The option with which a user says where their own copy is."""
    return f"--set {shlex.quote(f'{key}=/path/to/{Path(path).name}')}"


def record_installed(document: Json, layers: Layers, fence: Path | None) -> None:
    """Write under `installed` what each program, and each path that is listed there, is.

    A stored contract keeps its records, but for the keys that an override has set.
    """
    records = dict(document.get("installed") or {})
    keys = {dotted(key): key for key, value, _ in annotated(document) if isinstance(value, str)}
    for name in records.keys() - keys.keys():
        if "found" in records.pop(name) or fence:
            continue  # An override took the key away.
        message = f"installed names {name}, which is not a key that holds a path"
        help = 'name it as --set does, such as "environment.env.DATA_DIR"'
        layers.problems.add("bad-value", ("installed", name), message, help)
    programs = set(map(dotted, _programs(document)))
    for name in sorted(records.keys() | programs):
        key, record = keys[name], records.get(name, {})
        folder = layers.origin(key)[0].folder
        if folder == fence or "version" in record:
            continue
        path = _path(document, key)
        is_listed = name in records and name not in programs
        records.pop(name, None)
        try:
            if is_listed or (path and path.exists()):
                path = path or folder / member(document, *key)
                records[name] = {"found": identity(path, document, key)}
        except (Unreadable, OSError) as error:
            fault = missing(Path(error.filename), error) if isinstance(error, OSError) else error
            layers.problems.add(fault.code, key, fault.message, fault.fix)
    document.pop("installed", None)
    if records:
        document["installed"] = records


def make_absolute(layers: Layers) -> None:
    """An override names a copy from the current folder, and the program runs in another."""
    listed = layers.document.get("installed")
    for key, value, _ in annotated(layers.document) if isinstance(listed, dict) else ():
        if isinstance(value, str) and dotted(key) in (listed or ()):
            layer = layers.origin(key)[0]
            path = layer.folder / os.path.expanduser(value)  # noqa: PTH111
            is_bare_program = _is_program(key) and "/" not in value
            if layer.name != "contract.json" and not is_bare_program and os.path.exists(path):  # noqa: PTH110
                layers.replace(key, os.path.normpath(path))


def _programs(document: Json) -> Iterator[Key]:
    """The words of commands that name a program or a script by its path."""
    for key, words, notes in annotated(document):
        if isinstance(words, list) and (notes.get("x-command") or notes.get("x-program")):
            for place, word in enumerate(words):
                if isinstance(word, str) and (_is_program((*key, place)) or word.endswith(CODE)):
                    yield (*key, place)


def _is_program(key: Key) -> bool:
    """The first word of a command, or any item of a list of programs."""
    return key[-1] == 0 or key[-2:-1] == ("programs",)


def _path(document: Json, key: Key) -> Path | None:
    """None for a word that the bundle holds, or that is looked up on the PATH."""
    word = member(document, *key)
    if isinstance(word, Link):
        return None
    if Path(word).is_absolute():
        return Path(word)
    cwd = member(document, "scaffold", "cwd")
    if key == (*COMMAND, 0) and is_own_program(document) and isinstance(cwd, Link):
        return cwd.path / word if "/" in word and is_in_install(cwd.path / word) else None
    return None


def identity(path: Path, document: Json, key: Key, root: Path | None = None) -> Json:
    """What lies at a path. No program is run to find out. `root` is that of a resolved contract."""
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): hashes(file)[1] for file in all_files(path)}
        return {"sha256": digest(files)}
    if _is_program(key) and (version := _python_version(path)):
        modules = _modules(document, key[:-1], root)
        return {"python": version} | _packages(path, modules)
    found: Json = {"sha256": hashes(path)[1]}
    if _is_program(key) and _python_version(path.with_name("python")):
        with path.open("rb") as file:
            # An installer writes the path of its own interpreter into a package's script.
            if file.read(2) == b"#!" and b"python" in file.readline():
                found = {"sha256": hashlib.sha256(file.read()).hexdigest()}
                return found | _packages(path, import_names(path))
    return found


def _python_version(path: Path) -> str | None:
    """Such as 3.12. Two builds of one version differ in their bytes."""
    if not (_PYTHON.fullmatch(path.name) and path.is_file()):
        return None
    libraries = sorted(each.name for each in path.parent.parent.glob("lib/python*.*"))
    found = _VERSION.search(" ".join([path.resolve().name, *libraries]))
    return found[0] if found else None


def _modules(document: Json, command: Key, root: Path | None) -> Iterator[str]:
    """The modules that a command runs, and those that its scripts import."""
    words = member(document, *command)
    yield from (b.partition(".")[0] for a, b in pairwise(words) if a == "-m")
    files = member(document, "scaffold", "files") if command == COMMAND else None
    for word in filter(None, [*words[1:], *(files or ())]):
        path = word.path if isinstance(word, Link) else Path(root or "", word)
        if path.suffix == ".py" and path.is_absolute() and os.path.isfile(path):  # noqa: PTH113
            yield from import_names(path)


def _packages(program: Path, modules: Iterable[str]) -> Json:
    """The name and version of each package beside the program that provides one of the modules."""
    names = sorted(set(modules) - sys.stdlib_module_names)
    starts = [f"\n{name}{end}".encode() for name in names for end in ("/", ".py,")]
    lists = program.parent.parent.glob("lib/python*/site-packages/*.dist-info/RECORD")
    packages = set()
    for file in lists if names else ():
        text = b"\n" + file.read_bytes()
        if any(start in text for start in starts):
            packages.add(file.parent.stem.lower())
    return {"packages": sorted(packages)} if packages else {}
