"""Finding, on this machine, the programs and data that a bundle's contract only names."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from evalpact.contract.agent_files import COMMAND, files_of, is_own_program, origin_of, place_of
from evalpact.contract.in_memory import with_overrides
from evalpact.contract.installed import flag_for, identity
from evalpact.contract.schema.nodes import annotated, member
from evalpact.contract.text import Unreadable
from evalpact.contract.types import Contract
from evalpact.diagnostics import Key, dotted
from evalpact.errors import InputError
from evalpact.resources import Json

_OF_ROUTES = {"route", "model"}
_PYTHONS = ("python", "python3")


def as_installed(contract: Contract, *, live: bool = True) -> Contract:
    """The stored contract, with what its paths hold now. Without `live`, no route is looked for."""
    places = {
        key: path for key, path in _places(contract) if live or _OF_ROUTES.isdisjoint(key[:-1])
    }
    absent = {key: str(path) for key, path in places.items() if not os.path.exists(path)}  # noqa: PTH110
    if absent := absent | dict(_absent_programs(contract)):
        raise _not_installed(absent | dict(_absent_beside(contract, absent.keys())))
    records = contract.resolved.get("installed", {})
    changed = {
        dotted(key): str(path)
        for key, path in places.items()
        if "found" in records[dotted(key)]
        and records[dotted(key)]["found"] != _identity(contract, key, path)
    }
    return with_overrides(contract, changed)


def _not_installed(absent: Mapping[Key, str]) -> InputError:
    lines = [f"  {dotted(key)}: {path}" for key, path in absent.items()]
    flags = " ".join(flag_for(dotted(key), path) for key, path in absent.items())
    return InputError(
        "\n".join(["the bundle needs what is not installed here:", *lines]),
        f"say where your copy is: {flags}",
    )


def _absent_programs(contract: Contract) -> Iterator[tuple[Key, str]]:
    """Those with no record: a name on the PATH, or a path in a bundle of an earlier release."""
    is_own = is_own_program(contract.resolved)
    for key, word, _ in annotated(contract.resolved):
        is_started = key == ("environment", "command", 0) or (is_own and key == (*COMMAND, 0))
        is_mounted = key == ("environment", "roots") or key[-3:-1] == ("sandbox", "programs")
        if not (isinstance(word, str) and (is_started or is_mounted)):
            continue
        if "/" in word:
            is_there = _is_held(contract, key, word) or os.path.exists(_path(contract, key, word))  # noqa: PTH110
        else:
            is_ours = word in _PYTHONS and key[0] != "scaffold"
            path = member(contract.resolved, *key[:-2], "env", "PATH")
            is_there = is_ours or shutil.which(word, path=path) is not None
        if not is_there:
            yield key, word


def _absent_beside(contract: Contract, absent: Iterable[Key]) -> Iterator[tuple[Key, str]]:
    """The other paths that a missing program was given, which are likely to have moved with it."""
    tables = {key[0] for key in absent if key[1] == "command"}
    for key, word, _ in annotated(contract.resolved):
        is_given = len(key) == 3 and key[0] in tables and key[1] in ("command", "env")
        is_path = is_given and isinstance(word, str) and word[:1] == "/" and os.pathsep not in word
        if is_path and not (os.path.exists(word) or _is_held(contract, key, word)):  # noqa: PTH110
            yield key, word


def other_installs(stored: Json, contract: Contract) -> list[str]:
    """The keys whose program or data is not what the stored contract records."""
    now = contract.resolved.get("installed", {})
    return [key for key, record in stored.get("installed", {}).items() if now.get(key) != record]


def _identity(contract: Contract, key: Key, path: Path) -> Json | None:
    try:
        return identity(path, contract.resolved, key, contract.root)
    except (Unreadable, OSError):
        return None  # Loading the contract again says why.


def _places(contract: Contract) -> Iterator[tuple[Key, Path]]:
    records = contract.resolved.get("installed", {})
    for key, word, _ in annotated(contract.resolved):
        is_recorded = isinstance(word, str) and "/" in word and dotted(key) in records
        if is_recorded and not _is_held(contract, key, word):
            yield key, _path(contract, key, word)


def _path(contract: Contract, key: Key, word: str) -> Path:
    is_agents = key[0] == "scaffold" and is_own_program(contract.resolved)
    return (origin_of(contract) if is_agents else contract.root) / word


def _is_held(contract: Contract, key: Key, word: str) -> bool:
    """Whether the bundle's copy of an agent's file takes the place of the one at this path."""
    if key[:2] != COMMAND or not is_own_program(contract.resolved):
        return False
    path = Path(os.path.normpath(_path(contract, key, word)))
    return any(place_of(contract, name) == path for name in files_of(contract))
