"""The files, folders and modules that a contract names: finding them and hashing them."""

import ast
import codecs
import hashlib
import io
import os
import stat
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from evalpact.contract import limits
from evalpact.contract.folders import all_files, secret_in, taken_files
from evalpact.contract.problems import Problems, in_task, label
from evalpact.contract.text import Unreadable, missing, shown
from evalpact.diagnostics import Key, quoted
from evalpact.resources import Json

_LISTED = 20
IN_CODE = "@"
"""Starts the name of a module whose source is in the contract, under `code`."""
CODE_MODULE = "evalpact_code_"
"""Starts the name under which a runner loads such a module."""
MASKED = "the secrets in it"
"""What `Contract.left_out` says of a file that is taken with its secrets masked."""


class Link(str):
    """A path as it was written, until the root is known. `content` stands for it in digests."""

    path: Path
    content: Json
    form: tuple[str, str]
    """What goes before and after the path."""

    def under(self, root: Path) -> str:
        return self.path.relative_to(root).as_posix().join(self.form)


class CodeLink(Link):
    """A reference to a module in the contract itself, which lies under no root."""

    def under(self, root: Path) -> str:
        return "".join(self.form)


def relinked(value: Any, change: Callable[[Link], Any]) -> Any:
    if isinstance(value, dict):
        return {name: relinked(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [relinked(inner, change) for inner in value]
    return change(value) if isinstance(value, Link) else value


class Inputs:
    def __init__(self, problems: Problems, fence: Path | None = None) -> None:
        self.links = 0
        self.included: set[Path] = set()
        """What the contract asks for, though its folder would leave it out."""
        self.masked: Mapping[Path, bytes] = {}
        """What digests count in place of each file that holds a secret."""
        self.code: Mapping[str, Any] = {}
        self.used_code: dict[str, str] = {}
        self._left_out: dict[Path, tuple[Key, str]] = {}
        self._problems = problems
        self._fence = fence
        self._folders: set[Path] = set()
        self._hashes: dict[Path, tuple[str, str]] = {}
        self._contents: dict[Path, Json] = {}

    def root(self, otherwise: Path) -> Path:
        folders = self._folders | ({self._fence} if self._fence else set())
        return Path(os.path.commonpath(folders)) if folders else otherwise

    def hashes(self, root: Path) -> dict[str, str]:
        found = {path.relative_to(root).as_posix(): raw for path, (raw, _) in self._hashes.items()}
        return dict(sorted(found.items()))

    def left_out(self, root: Path) -> dict[str, str]:
        found = {p.relative_to(root).as_posix(): why for p, (_, why) in self._left_out.items()}
        found |= {path.relative_to(root).as_posix(): MASKED for path in self.masked}
        return dict(sorted(found.items()))

    def named_and_left_out(self) -> set[Path]:
        """The files that one key leaves out, and another takes."""
        gone = self._left_out.keys()
        return {p for p in self._hashes if gone and not gone.isdisjoint((p, *p.parents))}

    def report_left_out(self) -> None:
        if self.masked:
            files = ", ".join(map(shown, sorted(self.masked)[:_LISTED]))
            message = f"the bundle gets {files} with the secrets left out"
            self._problems.add("left-out", ("scaffold", "command"), message)
        named = sorted(self._left_out.items(), key=lambda item: (".git" in item[1][1], item[0]))
        if named:
            listed = [f"{shown(path)} ({why})" for path, (_, why) in named[:_LISTED]]
            listed += [f"{len(named) - _LISTED:,} more"] if len(named) > _LISTED else []
            message = f"neither the agent nor the bundle gets {', '.join(listed)}"
            self._problems.add("left-out", named[0][1][0], message)

    def link(self, value: Any, notes: Json, key: Key, folder: Path) -> Any:
        """Act on a schema's annotation. `folder` is that of the file that holds the value."""
        if isinstance(value, list) and notes.get("x-command"):
            return [self.word(word, (*key, n), folder) for n, word in enumerate(value)]
        if isinstance(value, str) and notes.get("x-path"):
            return self._link(value, key, folder)
        if isinstance(value, str) and notes.get("x-module") and ":" in value:
            return self._module(value, key, folder)
        return value

    def place(self, folder: Path) -> Link:
        """A folder that the root must hold. Nothing in it is taken, and no digest covers it."""
        self._folders.add(folder)
        link = Link(folder)
        link.path, link.content, link.form = folder, {}, ("", "")
        return link

    def word(self, word: Any, key: Key, folder: Path, *, takes_bare: bool = False) -> Any:
        """One word of a command. With `takes_bare`, a file's name needs no ./ to be a path."""
        if not isinstance(word, str) or Path(word).is_absolute():
            return word
        if word.startswith(("./", "../")):
            return self._link(word, key, folder, prefix="./")
        path = folder / word
        if not os.path.isfile(path) or secret_in(path):  # noqa: PTH113
            return word
        if takes_bare:
            return self._link(word, key, folder, prefix="./")
        message = f"{quoted(word)} is a file here, and no digest or bundle would hold it"
        self._problems.add("unrecorded-file", key, message, f"write {quoted('./' + word)}")
        return word

    def _module(self, reference: str, key: Key, folder: Path) -> Any:
        module, colon, name = reference.rpartition(":")
        if module.startswith(IN_CODE) and not module.endswith(".py"):
            return self._code(module.removeprefix(IN_CODE), name, key)
        if module.endswith(".py"):
            return self._link(module, key, folder, suffix=colon + name)
        if not all(part.isidentifier() for part in module.split(".")):
            message = f"{label(key)} names {quoted(module)}, which is not a module"
            self._problems.add("bad-value", key, message, "write package.module or folder/file.py")
            return None
        stem = module.replace(".", "/")
        # In a resolved contract, a module that is not written as a file is an installed one.
        for file in (f"{stem}/__init__.py", f"{stem}.py") if folder != self._fence else ():
            if os.path.isfile(folder / file):  # noqa: PTH113
                return self._link(file, key, folder, suffix=colon + name)
        return reference

    def _code(self, module: str, name: str, key: Key) -> Link | None:
        source = self.code.get(module)
        if not isinstance(source, str):
            message = f"{label(key)} names the module {quoted(module)}, which is not under code"
            self._problems.add("bad-value", key, message, "add its source there")
            return None
        self.used_code[module] = source
        link = CodeLink(f"{IN_CODE}{module}:{name}")
        digest = hashlib.sha256(source.encode(errors="surrogatepass")).hexdigest()
        link.content, link.form = {"sha256": digest, "name": name}, (link[:], "")
        return link

    def _link(
        self, text: str, key: Key, folder: Path, prefix: str = "", suffix: str = ""
    ) -> Link | None:
        text = text.replace("\\", "/")
        path = Path(os.path.normpath(folder / text))
        fence = self._fence if self._fence and folder.is_relative_to(self._fence) else None
        # A folder named as . or .. is known by no name, so its own is no part of the contract.
        nameless = Path(os.path.normpath(text)).name in ("", "..")
        try:
            if not text or "\0" in text:
                raise Unreadable("bad-path", f"{label(key)} is not a path")
            if in_task(key) and (nameless or Path(text).is_absolute()):
                raise Unreadable(
                    "bad-path",
                    f"a task cannot name {quoted(text)}: it is not a relative path",
                )
            if path not in self._contents:
                self._contents[path] = self._content(path, key, fence)
        except (Unreadable, OSError) as error:
            fault = (
                missing(Path(error.filename or path), error)
                if isinstance(error, OSError)
                else error
            )
            self._problems.add(fault.code, key, fault.message, fault.fix)
            return None
        self.links += 1
        self._folders.add(path if nameless else path.parent)
        named = {"name": path.name} if in_task(key) else {"name": suffix[1:]} if suffix else {}
        link = Link(text + suffix)
        link.path, link.content, link.form = path, self._contents[path] | named, (prefix, suffix)
        return link

    def _content(self, path: Path, key: Key, fence: Path | None) -> Json:
        _keep_inside(path, fence)
        if path.is_dir():
            # A bundle holds only what was taken, by the rules of its day.
            taken, left_out = (all_files(path), {}) if fence else taken_files(path, self.included)
            self._left_out |= {each: (key, reason) for each, reason in left_out.items()}
            if taken:
                return {"files": self._hashed(taken, path, path)}
            if left_out:
                message = f"every file in {shown(path)} is a secret or is named by .gitignore"
                raise Unreadable("bad-path", message, "name those that are needed under include")
            raise Unreadable(
                "bad-path", f"{shown(path)} holds no file", "put a file in it, or do not name it"
            )
        content: Json = {"sha256": self._hash(path)}
        if path.suffix == ".py" and (
            imports := self._hashed(imported(path, fence), path.parent, fence)
        ):
            content["imports"] = imports
        return content

    def _hashed(self, files: Iterable[Path], folder: Path, fence: Path | None) -> dict[str, str]:
        found = {}
        for file in files:
            _keep_inside(file, fence)
            found[file.relative_to(folder).as_posix()] = self._hash(file)
        return found

    def _hash(self, path: Path) -> str:
        if path not in self._hashes:
            self._hashes[path] = hashes(path, self.masked.get(path))
        return self._hashes[path][1]


def _keep_inside(path: Path, fence: Path | None) -> None:
    if fence and not (
        path.is_relative_to(fence)
        and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(fence))
    ):
        raise Unreadable(
            "bad-path",
            f"{shown(path)} leads out of {shown(fence)}",
            "put the file itself inside that folder",
        )


def hashes(path: Path, masked: bytes | None = None) -> tuple[str, str]:
    """The SHA-256 of a file's bytes, and that of its content as digests count it."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise Unreadable(
            "bad-path", f"{shown(path)} is not a plain file", "name a file, or a folder of files"
        )
    if not str(path).isprintable() and any("\ud800" <= c <= "\udfff" for c in str(path)):
        raise Unreadable("bad-path", f"the name of {path.name!r} is not UTF-8", "rename the file")
    with path.open("rb") as file:
        raw, counted = _hashes_of(file)
    return raw, counted if masked is None else _hashes_of(io.BytesIO(masked))[1]


def _hashes_of(file: io.BufferedIOBase) -> tuple[str, str]:
    raw, text = hashlib.sha256(), hashlib.sha256()
    binary, held, mark = False, b"", codecs.BOM_UTF8
    while chunk := file.read(limits.MIB):
        raw.update(chunk)
        binary = binary or b"\0" in chunk
        if not binary:
            chunk, mark = held + chunk.removeprefix(mark), b""
            held = b"\r" if chunk.endswith(b"\r") else b""
            text.update(chunk.removesuffix(held).replace(b"\r\n", b"\n"))
    text.update(held)
    return raw.hexdigest(), (raw if binary else text).hexdigest()


def imported(module: Path, fence: Path | None) -> list[Path]:
    """The modules beside a module that it imports, at any remove. None is run to find out."""
    found, waiting = {module}, [module]
    while waiting:
        importer = waiting.pop()
        _keep_inside(importer, fence)
        for name in import_names(importer):
            package, file = module.parent / name, module.parent / f"{name}.py"
            files = all_files(package) if os.path.isdir(package) else [file]  # noqa: PTH112
            new = {f for f in (*files, file) if f.suffix == ".py" and os.path.isfile(f)} - found  # noqa: PTH113
            found |= new
            waiting += new
    return sorted(found - {module})


def imported_from(module: Path, folder: Path) -> Iterator[Path]:
    """The modules in a folder that a module would import, if Python searched that folder."""
    for name in set(import_names(module)):
        package, file = folder / name, folder / f"{name}.py"
        files = all_files(package) if os.path.isdir(package) else []  # noqa: PTH112
        yield from (f for f in (*files, file) if f.suffix == ".py" and os.path.isfile(f))  # noqa: PTH113


def import_names(module: Path) -> Iterator[str]:
    if module.stat().st_size > limits.CONTRACT_BYTES or not module.is_file():
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(module.read_bytes())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # Whatever runs it will say so. It may be a task's broken code, there to be mended.
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (alias.name.partition(".")[0] for alias in node.names)
