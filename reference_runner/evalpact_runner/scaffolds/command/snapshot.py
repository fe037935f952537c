"""The agent's files as they were when the run began, from which each trial's folder is made.

Each file lies at its whole original path under the snapshot, so `..` leads where it did.
"""

import hashlib
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from attrs import evolve

from evalpact.contract.agent_files import files_of, origin_of, place_of
from evalpact.contract.agent_secrets import LEFT_OUT, AgentSecrets
from evalpact.contract.folders import secret_in
from evalpact.contract.types import Contract
from evalpact_runner.scaffolds.command.git_copy import borrow_objects, hide_from_diffs
from evalpact_runner.scaffolds.command.gold_files import GoldFiles

MOST_FILES = 100_000
"""A folder that would take the copy past this is left out."""
MOST_BYTES = 4 * 2**30
"""A file that would take the copy past this is linked where it is."""
NOWHERE = "left-out-by-evalpact"
_INSTALLED = ("node_modules", "site-packages", ".venv", "__pypackages__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_PROJECT_MARKS = (".git", "pyproject.toml", "package.json")
_FOUND_UPWARDS = (".env", ".env.local", "node_modules", ".python-version", ".tool-versions")
_LEVELS_ABOVE = 2
_MOST_NEIGHBOURS = 200
_WORD = re.compile(r"[\w-]+")
_BEGAN = "run_began"


def as_resumed(contract: Contract, began: float) -> Contract:
    """The contract for a run that goes on, whose snapshot notes the files edited since `began`."""
    options = contract.scaffold.options | {_BEGAN: began}
    return evolve(contract, scaffold=evolve(contract.scaffold, options=options))


def under(top: Path, path: Path) -> Path:
    """Where an absolute path lies in a copy."""
    return top / path.relative_to(path.anchor)


class Snapshot:
    def __init__(self, contract: Contract, secrets: AgentSecrets, top: Path) -> None:
        self.top, self.origin = top, origin_of(contract)
        self.folders: set[Path] = set()
        self.files: set[Path] = set()
        self.links: dict[Path, str] = {}
        self.digested: set[Path] = set()
        self.copied_whole: set[Path] = set()
        """The folders that were copied with all that they hold."""
        self.environments: list[Path] = []
        self.withheld: list[Path] = []
        self.stand_ins: set[Path] = set()
        """Withheld files that may be an export of the gold, or may be the agent's own data."""
        self.too_large: list[Path] = []
        self.left_out: set[Path] = set()
        """Folders past the limit. Each is a link to nowhere, whose use can be seen."""
        self.neighbours: set[Path] = set()
        """What lies beside the project and is linked, since the agent's files do not name it."""
        self.changed: list[str] = []
        """Digested files that are no longer as they were loaded."""
        self.without_secrets: list[str] = []
        """Files of a bundle whose secrets could not be put back."""
        self._contract, self._gold = contract, GoldFiles(contract)
        self._room = min(MOST_BYTES, shutil.disk_usage(top).free // 4)
        self._words = set(_WORD.findall(repr(contract.scaffold.options)))
        self._waiting: deque[Path] = deque()
        self._began, self._holds_gold = top.stat().st_ctime_ns, cache(self._gold.holds_gold)
        self._make_folder(self.origin)
        own = files_of(contract)
        for name in contract.inputs:
            self._take_digested(name, secrets if name in own else None)
        homes = [self.origin, *sorted({place_of(contract, name).parent for name in own})]
        homes += filter(None, map(_project_of, homes[:]))
        for home in homes:
            self._copy(home)
        for folder in dict.fromkeys(folder for home in homes for folder in home.parents):
            is_near = any(folder in home.parents[:_LEVELS_ABOVE] for home in homes)
            self._take_neighbours(folder, is_near and len(folder.parts) > 1)
        for objects in [path for path in self.links if path.parts[-2:] == (".git", "objects")]:
            self._set_up_repository(objects)

    def _set_up_repository(self, objects: Path) -> None:
        project = objects.parent.parent
        del self.links[objects]
        self._make_folder(objects / "info")
        borrow_objects(under(self.top, objects), objects)
        self.files.add(objects / "info" / "alternates")
        inside = [path for path in self.withheld if path.is_relative_to(project)]
        if inside:
            hide_from_diffs(under(self.top, project), (p.relative_to(project) for p in inside))

    def _take_digested(self, name: str, secrets: AgentSecrets | None) -> None:
        source, path = self._contract.root / name, place_of(self._contract, name)
        if self._gold.named.intersection((path, *path.parents)) or self._gold.is_certain(source):
            return
        self._make_folder(path.parent)
        copy = under(self.top, path)
        try:
            shutil.copy2(source, copy)
        except FileNotFoundError:
            self.changed.append(name)
            return
        data = copy.read_bytes()
        if hashlib.sha256(data).hexdigest() != self._contract.inputs[name]:
            self.changed.append(name)
        if data.startswith((b"#!", b"\x7fELF")):
            copy.chmod(0o755)  # A bundle keeps no file's mode.
        if secrets and LEFT_OUT.encode() in data:
            copy.write_bytes(data := secrets.restored(name, data))
            if LEFT_OUT.encode() in data:
                self.without_secrets.append(name)
        if secrets:
            self._words.update(_WORD.findall(data[: 2**20].decode(errors="replace")))
        self.files.add(path)
        self.digested.add(path)

    def _take_neighbours(self, folder: Path, is_near: bool) -> None:
        """Beside the project, what the agent's code names is copied, and the rest is linked."""
        if folder in self.copied_whole:
            return
        self._make_folder(folder)
        for name in _FOUND_UPWARDS:
            self._copy(folder / name)
        entries = _entries(folder) if is_near else []
        for path in entries:
            if self._has(path) or path == self.top.parent:
                continue
            if not self._words.isdisjoint(_WORD.findall(path.name)[:1]):
                self._copy(path)
            elif len(entries) > _MOST_NEIGHBOURS or self._gold.holds_gold(path):
                continue
            elif any(path in gold.parents for gold in self._gold.named):
                self._copy(path)
            elif not self._holds_bundles(path):
                self.links[path] = str(path)
                if not path.name.startswith("."):  # Tools look upwards for their own settings.
                    self.neighbours.add(path)

    def fault_in(self, path: Path) -> str | None:
        """Why a trial that used this neighbour cannot be scored."""
        is_folder = path.is_dir() and (path in self.neighbours or not path.is_symlink())
        if self._holds_gold(path):
            return f"{path} holds gold"
        # An import adds a folder of byte code, and changes nothing of the user's.
        is_new = path.exists() and path.stat().st_ctime_ns > self._began
        if is_new and not (path / "__pycache__").exists():
            return f"{path} was written to"
        inner = _entries(path) if is_folder and not _is_installed(path) else []
        return next(filter(None, map(self.fault_in, inner)), None)

    def _holds_bundles(self, folder: Path) -> bool:
        inner = _entries(folder)[:_MOST_NEIGHBOURS]
        return any(os.path.isdir(path) and self._gold.is_certain(path) for path in inner)  # noqa: PTH112

    def _copy(self, start: Path) -> None:
        """Breadth first, so that the limits leave out what is deepest."""
        self._waiting.append(start)
        while self._waiting:
            path = self._waiting.popleft()
            is_done = path in self.files or path in self.copied_whole or path in self.stand_ins
            if is_done or path == self.top.parent or not os.path.exists(path):  # noqa: PTH110
                continue
            if not self.links.keys().isdisjoint((path, *path.parents)):
                continue
            if path not in self.folders and self._gold.is_certain(path.resolve()):
                self.withheld.append(path)
                continue
            self._make_folder(path.parent)
            if path in self.folders:
                self._copy_folder(path)
            elif self._gold.has_answers(path):
                self.withheld.append(path)
                self.stand_ins.add(path)
            elif _is_installed(path):
                self.environments.append(path)
                self.links[path] = str(path)
            elif path.is_symlink():
                self._copy_link(path)
            elif path.is_dir():
                self._copy_folder(path)
            else:
                self._copy_file(path)

    def _copy_folder(self, folder: Path) -> None:
        entries = _entries(folder)
        count = len(self.files) + len(self.folders) + len(self._waiting) + len(entries)
        if count > MOST_FILES and folder not in self.folders:
            self.left_out.add(folder)
            self.links[folder] = NOWHERE
            return
        self._make_folder(folder)
        self.copied_whole.add(folder)
        self._waiting += entries

    def _copy_file(self, path: Path) -> None:
        if not (path.is_file() and os.access(path, os.R_OK)):
            self.links[path] = str(path)
        elif (size := path.stat().st_size) > self._room:
            self.too_large.append(path)
            self.links[path] = str(path)
        else:
            self._room -= size
            shutil.copy2(path, under(self.top, path))
            self.files.add(path)

    def _copy_link(self, path: Path) -> None:
        target = path.resolve()
        is_program = target.is_file() and os.access(target, os.X_OK) and target not in self.files
        if is_program or any(map(_is_installed, target.parents)):
            self.links[path] = str(target)
            return
        self.links[path] = os.path.relpath(target, path.parent)
        if target not in self.origin.parents:
            self._waiting.append(target)

    def _make_folder(self, folder: Path) -> None:
        if folder not in self.folders:
            under(self.top, folder).mkdir(parents=True, exist_ok=True)
            self.folders.update((folder, *folder.parents))

    def _has(self, path: Path) -> bool:
        return any(path in each for each in (self.files, self.folders, self.links, self.stand_ins))

    def edited_since_run_began(self) -> set[Path]:
        """The undigested files that earlier trials saw otherwise. A key may be renewed."""
        began, now = self._contract.scaffold.options.get(_BEGAN), time.time()
        if began is None:
            return set()
        copies = {path: under(self.top, path) for path in self.files - self.digested}
        return {
            path
            for path, copy in copies.items()
            if began < copy.stat().st_mtime <= now
            and ".git" not in path.parts
            and not secret_in(copy)
        }

    def editable_installs(self, own: Path) -> Iterator[Path]:
        """The copied folders from which a Python environment would import the user's originals."""
        for environment in dict.fromkeys((own, *self.environments)):
            for packages in environment.glob("lib/python*/site-packages"):
                for file in packages.glob("*.pth"):
                    lines = file.read_text(errors="replace").splitlines()
                    yield from self.copied_whole.intersection(map(Path, lines))
                for file in packages.glob("_*editable*.py"):
                    paths = re.findall(r"""["'](/[^"']+)["']""", file.read_text(errors="replace"))
                    yield from self.copied_whole.intersection(Path(each).parent for each in paths)


def _project_of(folder: Path) -> Path | None:
    for each in (folder, *folder.parents):
        if each == Path.home() or len(each.parts) <= 2:
            break
        if any(os.path.exists(each / mark) for mark in _PROJECT_MARKS):  # noqa: PTH110
            return each
    return None


def _is_installed(path: Path) -> bool:
    if path.name in _INSTALLED or path.parts[-2:] == (".git", "objects"):
        return True
    return any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS)  # noqa: PTH110


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted((path for path in folder.iterdir() if path.name != "__pycache__"), key=str)
    except OSError:
        return []
