"""Finding the files that a user's own agent is made of, so that its digest covers them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalpact.contract import limits
from evalpact.contract.folders import is_ignored, secret_in
from evalpact.contract.inputs import Inputs, imported, imported_from
from evalpact.contract.layers import Layers
from evalpact.contract.quoted_files import SCRIPTS, files_named, lines_of, names_written
from evalpact.contract.schema.nodes import member
from evalpact.contract.text import Unreadable, shown
from evalpact.contract.types import Contract
from evalpact.resources import Json

COMMAND = ("scaffold", "command")
_CWD = ("scaffold", "cwd")
CODE = (".py", ".sh", ".rb", *SCRIPTS)
_INSTALLED = {"node_modules", "site-packages"}
_WRITTEN_SUFFIXES = (".log", ".lock", ".pid", ".db", ".sqlite", ".sqlite3")
_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".sql")
_LARGEST_NAMED = 16 * limits.MIB


def is_own_program(document: Any) -> bool:
    match document:
        case {"environment": {"kind": "workspace"}}:
            return False
        case {"scaffold": {"kind": "command" | "harness"}}:
            return True
    return False


def is_harness(document: Any) -> bool:
    """Whether a benchmark's own harness brings the tasks and the grader."""
    return bool(member(document, "scaffold", "kind") == "harness")


def origin_of(contract: Contract) -> Path:
    """The folder in which the agent first ran."""
    origin = contract.scaffold.options.get("origin") or "."
    return Path(os.path.normpath(contract.source.parent / origin)).resolve()


def place_of(contract: Contract, name: str) -> Path:
    """Where one of the contract's inputs lay when the agent first ran."""
    cwd = contract.root / (contract.scaffold.options.get("cwd") or ".")
    return Path(os.path.normpath(origin_of(contract) / os.path.relpath(contract.root / name, cwd)))


def files_of(contract: Contract) -> set[str]:
    """The contract's inputs that the scaffold's digest covers, other than the tasks' file."""
    named = {contract.root / name for name in contract.scaffold.options.get("files") or ()}
    for module in [path for path in named if path.suffix == ".py" and path.is_file()]:
        with suppress(Unreadable, OSError):  # A file that has gone since is reported as changed.
            named.update(imported(module, None))
    paths = {name: contract.root / name for name in contract.inputs}
    return {
        name
        for name, path in paths.items()
        if not named.isdisjoint((path, *path.parents))
        and name != contract.resolved["spec"]["tasks"]
    }


def record_program(
    scaffold: Json, layers: Layers, inputs: Inputs, source: Path, fence: Path | None
) -> None:
    """Write `cwd`, `origin` and `files` into the table. A stored contract has them already."""
    folder = layers.origin(_CWD if "cwd" in scaffold else COMMAND)[0].folder
    cwd = Path(os.path.normpath(folder / scaffold.get("cwd", ".")))
    if not (cwd.is_relative_to(fence) if folder == fence else cwd.is_dir()):
        message = f"scaffold.cwd names {shown(cwd)}, which is not a folder that can be used"
        layers.problems.add("bad-path", _CWD, message, "name the folder in which the agent runs")
        return
    scaffold["cwd"] = inputs.place(cwd)
    if folder == fence:
        return
    scaffold["origin"] = Path(os.path.relpath(cwd, source.parent)).as_posix()
    found = set(_named(scaffold["command"], cwd))
    if "files" not in scaffold:
        with suppress(Unreadable, OSError):  # Linking the same files says what is wrong.
            found = _with_quoted(found, cwd)
    if scaffold["kind"] == "harness":  # Such as lm-eval's folder of task files.
        words = (word.rpartition("=")[2] for word in scaffold["command"][1:])
        paths = (Path(os.path.normpath(cwd / word)) for word in words)
        inside = (path for path in paths if cwd in path.parents and os.path.isdir(path))  # noqa: PTH112
        found |= {path for path in inside if not source.is_relative_to(path)}
    listed = scaffold.get("files", [])
    more = sorted(found - {each.path for each in listed if each})
    linked = (inputs.link(str(path), {"x-path": True}, COMMAND, cwd) for path in more)
    scaffold["files"] = [*listed, *filter(None, linked)]


def _named(words: list[str], cwd: Path) -> Iterator[Path]:
    """The program, its scripts and its settings, and not the interpreter that runs them."""
    for place, word in enumerate(words):
        module = word.partition(":")[0].split(".")
        if words[place - 1 : place] == ["-m"] or re.fullmatch(r"[\w.]+:\w+", word):
            for base in (cwd, cwd / "src"):
                package, file = base / module[0], base / f"{module[0]}.py"
                yield from filter(os.path.isfile, [file, *sorted(package.rglob("*.py"))])
            continue
        path = Path(os.path.normpath(cwd / word.rpartition("=")[2]))
        elsewhere = Path(word).is_absolute() and not path.is_relative_to(cwd)
        if place == 0 and ("/" not in word or (elsewhere and path.suffix not in CODE)):
            continue
        is_output = path.suffix in _WRITTEN_SUFFIXES or (elsewhere and path.suffix not in CODE)
        if os.path.isfile(path) and not (is_output or is_in_install(path) or secret_in(path)):  # noqa: PTH113
            yield path


def _with_quoted(named: set[Path], cwd: Path) -> set[Path]:
    """With each file whose name the code has in quotes, as an import or a prompt's file has."""
    sources: dict[Path, list[str]] = {}
    names: dict[Path, set[str]] = {}
    named, waiting = set(named), sorted(named)
    while waiting:
        code = waiting.pop()
        if code in sources or code.suffix not in CODE:
            continue
        sources[code] = lines_of(code) if code.stat().st_size <= limits.CONTRACT_BYTES else []
        for name, path in files_named(code, sources[code], cwd):
            path = Path(os.path.normpath(path))
            if os.path.isfile(path) and _is_part(path, (cwd, code.parent)):  # noqa: PTH113
                names.setdefault(path, set()).add(name)
                waiting.append(path)
        if code.suffix == ".py" and (code in named or code in names):
            waiting += imported(code, None)
        if code.suffix == ".py":
            for folder in _searched_folders(code, sources[code], cwd) - {code.parent}:
                modules = [path for path in imported_from(code, folder) if not is_in_install(path)]
                named.update(modules)
                waiting += modules
    written = names_written(sources.items())
    return named | {path for path in names if written.isdisjoint(names[path])}


def _searched_folders(code: Path, lines: list[str], cwd: Path) -> set[Path]:
    """Where an editable install, or a line that extends `sys.path`, may have Python look."""
    folders = {cwd, cwd / "src"} if (cwd / "pyproject.toml").exists() else set()
    for line in (line for line in lines if "sys.path" in line):
        names = ["", *re.findall(r"""["']([\w./-]+)["']""", line)]
        tops = (cwd, code.parent, code.parent.parent)
        folders |= {Path(os.path.normpath(top / name)) for top in tops for name in names}
    return folders


def _is_part(path: Path, folders: Iterable[Path]) -> bool:
    folder = next((each for each in folders if path.is_relative_to(each)), None)
    if folder is None or path.suffix in _WRITTEN_SUFFIXES or is_in_install(path):
        return False
    return not (path.stat().st_size > _LARGEST_NAMED or secret_in(path) or is_ignored(path, folder))


def is_servers_own(word: str, is_program: bool, folder: Path) -> bool:
    """Whether a word of a server's command names its code or its settings.

    Any other may be a subcommand, something installed, or a file that the server writes to.
    """
    path = folder / word
    is_read = "/" in word if is_program else path.suffix in (*CODE, *_SETTINGS)
    return is_read and os.path.isfile(path) and not is_in_install(path)  # noqa: PTH113


def is_in_install(path: Path) -> bool:
    in_environment = any(
        (path.parent.parent / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")
    )
    return in_environment or not _INSTALLED.isdisjoint(path.parts)
