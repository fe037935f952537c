"""Programs and data that stay outside a bundle. Digests count what each is, and not where."""

import hashlib
import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from evalpact.contract import limits
from evalpact.contract.agent_files import CODE, COMMAND, is_in_install, is_own_program
from evalpact.contract.digests import digest
from evalpact.contract.folders import all_files
from evalpact.contract.inputs import Link, hashes, import_names, imported, imported_from
from evalpact.contract.layers import Layers
from evalpact.contract.quoted_files import SCRIPTS
from evalpact.contract.schema.nodes import annotated, member
from evalpact.contract.text import Unreadable, missing
from evalpact.diagnostics import Key, dotted
from evalpact.resources import Json

_PYTHON = re.compile(r"python[\d.]*")
_PATH_IN_TEXT = re.compile(r"[\w./-]{1,200}")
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
        return {"sha256": _digest_of(all_files(path), path)}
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
    if (_is_program(key) or path.suffix in CODE) and (parts := _code_beside(path.resolve())):
        found["with"] = _digest_of(parts, path.resolve().parent)
    return found


def _digest_of(files: Iterable[Path], folder: Path) -> str:
    return digest({Path(os.path.relpath(f, folder)).as_posix(): hashes(f)[1] for f in files})


def _code_beside(script: Path) -> set[Path]:
    """The code that a script imports or names by a path from its own folder, at any remove."""
    found, waiting = {script}, [script]
    while waiting:
        new = set(_code_named_in(waiting.pop())) - found
        found |= new
        waiting += new
    return found - {script}


def _code_named_in(script: Path) -> Iterator[Path]:
    data = script.read_bytes() if script.stat().st_size <= limits.CONTRACT_BYTES else b""
    if script.suffix == ".py" or b"python" in data.partition(b"\n")[0]:
        yield from imported_from(script, script.parent)
    is_text = script.suffix in CODE or data.startswith(b"#!")
    for word in set(_PATH_IN_TEXT.findall(data.decode(errors="replace") if is_text else "")):
        endings = (*SCRIPTS, "/index.js", "/index.ts") if word.startswith(("./", "../")) else ()
        for name in (word + end for end in ("", *endings) if (word + end).endswith(CODE)):
            # The slash is that of "$(dirname "$0")/main.py".
            if os.path.isfile(path := script.parent / name.lstrip("/")):  # noqa: PTH113
                yield path.resolve()


def _python_version(path: Path) -> str | None:
    """Such as 3.12. Two builds of one version differ in their bytes."""
    if not (_PYTHON.fullmatch(path.name) and path.is_file()):
        return None
    libraries = sorted(each.name for each in path.parent.parent.glob("lib/python*.*"))
    found = _VERSION.search(" ".join([path.resolve().name, *libraries]))
    return found[0] if found else None


def _modules(document: Json, command: Key, root: Path | None) -> set[str]:
    """The modules that a command runs or its scripts import, but for those that lie with them."""
    words = member(document, *command)
    names = {b.partition(".")[0] for a, b in pairwise(words) if a == "-m"}
    files = member(document, "scaffold", "files") if command == COMMAND else None
    own = set()
    for word in filter(None, [*words[1:], *(files or ())]):
        path = word.path if isinstance(word, Link) else Path(root or "", word)
        if path.suffix == ".py" and path.is_absolute() and os.path.isfile(path):  # noqa: PTH113
            for code in (path, *imported(path, None)):
                names.update(import_names(code))
                own.add(code.parent.name if code.stem == "__init__" else code.stem)
    return names - own


def _packages(program: Path, modules: Iterable[str]) -> Json:
    """Each package beside the program that provides one of the modules, and a digest of its code.

    A package that is still being written keeps one version through many changes.
    """
    names = sorted(set(modules) - sys.stdlib_module_names)
    lists = program.parent.parent.glob("lib/python*/site-packages/*.dist-info/RECORD")
    packages = set()
    for file in lists if names else ():
        if code := _recorded_code(file, names) or _editable_code(file.parent, names):
            packages.add(f"{file.parent.stem.lower()} {code[:12]}")
    return {"packages": sorted(packages)} if packages else {}


def _recorded_code(record: Path, names: list[str]) -> str | None:
    """From the installer's hashes of the Python files. Compiled ones differ between machines."""
    starts = tuple(f"{name}{end}" for name in names for end in ("/", ".py,"))
    lines = record.read_text(encoding="utf-8", errors="replace").splitlines()
    own = [line for line in lines if line.startswith(starts)]
    return digest(sorted(line for line in own if ".py," in line)) if own else None


def _editable_code(info: Path, names: list[str]) -> str | None:
    """From the project's folder, to which `pip install -e` only points."""
    try:
        source = json.loads((info / "direct_url.json").read_bytes())
    except (OSError, ValueError):
        return None
    if not member(source, "dir_info", "editable"):
        return None
    project = Path(unquote(urlsplit(source["url"]).path))
    for folder in (project / "src", project):
        files = [file for name in names for file in (folder / name).rglob("*.py")]
        files += [file for name in names if (file := folder / f"{name}.py").is_file()]
        if files:
            return _digest_of(files, folder)
    return None
