"""The secrets that the user's own agent can read, and may repeat in a request, a log or a file."""

import hashlib
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from evalpact.contract import limits
from evalpact.contract.agent_files import CODE, files_of, origin_of, place_of
from evalpact.contract.masking import MASK, Masker
from evalpact.contract.secret_shapes import (
    SHORTEST_SECRET,
    in_text,
    in_variable,
    is_plain,
    looks_random,
)
from evalpact.contract.types import Contract

LEFT_OUT = "SECRET_LEFT_OUT"
"""Stands for a secret in a bundle's copy of a file. It is one word in any language."""
_MARK = re.compile(rf"{LEFT_OUT}(?:_[0-9a-f]{{8}})?")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export )?([\w.-]+)[ \t]*=[ \t]*(?:(["'])((?:\\.|(?!\2)[^\\])*)\2|(.*))""",
    re.MULTILINE,
)
_VARIABLES = re.compile(r"\.env(rc|\.(?!example|sample|template).*)?|.*\.env")
_SETTINGS = re.compile(r".*(secret|credential|conf|settings).*\.(json|ya?ml|toml|ini|cfg)")
"""It is matched against a file's name with its folder's, as in `conf/prod.yaml`."""
_NOT_SEARCHED = ("node_modules", "site-packages", ".git", "__pycache__")
_FOLDER_MARKS = {"pyvenv.cfg", "conda-meta", "planned.jsonl"}
"""Those of an environment or a bundle."""
_MOST_FOLDERS = 500
_PLACES = ("PWD", "OLDPWD")
_LARGEST_SEARCHED = 16 * limits.MIB


class AgentSecrets:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._files = files_of(contract)
        self._found = {value for value in self._values() if len(value) >= SHORTEST_SECRET}
        self._found -= {value for value in self._found if LEFT_OUT in value}
        self._masker = Masker((v for v in self._found if not is_plain(v)), self._is_stated)

    def masked(self, text: str) -> str:
        return _MARK.sub(MASK, self._masker.masked(text))

    def masked_log(self, log: str) -> str:
        """Nothing reads a log again, so a plain word and a doubtful find are masked too."""
        found = {value for value in in_text(log) if len(value) >= SHORTEST_SECRET}
        return self.masked(Masker(self._found | found, self._is_stated).masked(log))

    def masked_files(self) -> dict[str, bytes]:
        """Each of the agent's files that holds a secret, as digests and bundles have it."""
        found = {}
        for name in self._files:
            data = (self._contract.root / name).read_bytes()
            if (masked := self._masked_bytes(data)) != data:
                found[name] = masked
        return found

    def restored(self, name: str, data: bytes) -> bytes:
        """A bundle's copy, with each masked line as the user's file has it, if it still does."""
        own = _read(place_of(self._contract, name)).splitlines(keepends=True)
        lines: dict[bytes, list[bytes]] = {}
        for line in own:
            lines.setdefault(self._masked_bytes(line), []).append(line)
        return b"".join(
            lines[line].pop(0) if lines.get(line) else line
            for line in data.splitlines(keepends=True)
        )

    def _masked_bytes(self, data: bytes) -> bytes:
        text = self._masker.masked(data.decode(errors="surrogateescape"), _mark)
        return text.encode(errors="surrogateescape")

    def _values(self) -> Iterator[str]:
        origin = origin_of(self._contract)
        variables, settings = _files_of_settings(origin)
        for name, value in (*_in_files_of_variables(origin, variables), *os.environ.items()):
            if name not in _PLACES and not os.path.exists(value):  # noqa: PTH110
                yield from in_variable(name, value.strip())
        recorded = (self._contract.root / name for name in self._files)
        originals = (place_of(self._contract, name) for name in self._files)
        for file in {*recorded, *originals, *settings}:
            if b"\0" not in (data := _read(file)):
                is_code = file.suffix in CODE and file.suffix != ".sh"
                yield from in_text(data.decode(errors="replace"), is_code=is_code)

    def _is_stated(self, value: str) -> bool:
        """What the contract itself says is in the bundle anyway, and a check may look for it."""
        return value.lower() in self._stated or repr(value)[1:-1].lower() in self._stated

    @cached_property
    def _stated(self) -> str:
        contract = self._contract
        parts = chain([contract.resolved], contract.tasks, contract.gold.values())
        return "\n".join(map(repr, parts)).lower()


def _mark(secret: str) -> str:
    """A value that cannot be guessed leaves a trace, so that the digest still follows it."""
    if not looks_random(secret):
        return LEFT_OUT
    return f"{LEFT_OUT}_{hashlib.sha256(os.fsencode(secret)).hexdigest()[:8]}"


def _in_files_of_variables(origin: Path, own: list[Path]) -> Iterator[tuple[str, str]]:
    """Libraries look for `.env` in the agent's folder and in those above it."""
    above = (folder / name for folder in origin.parents for name in (".env", ".env.local"))
    for file in (*own, *above):
        text = _read(file).decode("utf-8-sig", errors="replace")
        for name, quote, quoted, bare in _ASSIGNMENT.findall(text):
            yield name, quoted if quote else re.sub(r"\s+#.*", "", bare)
            if "\\" in quoted:
                yield name, re.sub(r"\\(.)", r"\1", quoted.replace("\\n", "\n"))


def _files_of_settings(origin: Path) -> tuple[list[Path], list[Path]]:
    """The files of variables, and those of other settings, in the agent's folder and below it."""
    variables, settings = [], []
    for folder, names in islice(_listings(origin), _MOST_FOLDERS):
        above = "" if folder == origin else folder.name
        variables += [folder / name for name in names if _VARIABLES.fullmatch(name)]
        settings += [folder / name for name in names if _SETTINGS.fullmatch(f"{above}/{name}")]
    return variables, settings


def _listings(origin: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with the names of its files, the nearest first."""
    waiting = deque([origin])
    while waiting:
        folder = waiting.popleft()
        _, folders, names = next(os.walk(folder), ("", [], []))
        if folder == origin or _FOLDER_MARKS.isdisjoint((*folders, *names)):
            yield folder, names
            waiting += [folder / name for name in sorted(folders) if name not in _NOT_SEARCHED]


def _read(file: Path) -> bytes:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(_LARGEST_SEARCHED)
    return b""
