"""Which files of a folder a contract takes. Secrets and ignored files are left out."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from evalpact.contract import limits
from evalpact.contract.text import Unreadable, shown

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORED = "named by .gitignore"
_LITTER = {"__pycache__", ".DS_Store"}
_VARIABLES = re.compile(
    r"(?!.*[._-](example|sample|template|dist)(\.|$))"
    r"(\.envrc|\.flaskenv|[.#]*\.env([\W_].*)?|.*\.env(~|\.(bak|backup|old|orig|save|local))?)",
    re.IGNORECASE,
)
_KEY_STORES = re.compile(r".*\.(p12|pfx|jks|keystore|ppk)", re.IGNORECASE)
_LOGINS = re.compile(
    r"(.*/)?(\.git-credentials|[._]netrc|\.pgpass|\.aws/credentials|\.docker/config\.json"
    r"|gh/hosts\.yml|\.kube/config|(\.cargo|\.gem|\.config/git)/credentials(\.toml)?)"
)
_SETTINGS = re.compile(r"(.*/)?([^/]*\.git/(.*/)?config[^/]*|\.(gitconfig|npmrc|pypirc|hg/hgrc))")
_REMOTES = re.compile(r"(.*/)?([^/]*\.git/(?!(.*/)?objects/).*|\.gitmodules|\.lfsconfig)")
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:\s|\\[rn])+"
    rb"(?:[A-Za-z0-9+/]{20}|(?:Proc-Type|Version|Comment):)|AGE-SECRET-KEY-1[A-Z0-9]{20}"
)
_LOGIN_IN_URL = re.compile(rb"https?://[^/\s@]{1,2000}@", re.IGNORECASE)
_LOGIN_SETTING = re.compile(
    rb"(?:extraheader|pass(?:word)?|token|secret|_auth)[ \t]*[=:]", re.IGNORECASE
)
_INDEXED = re.compile(rb"(?=\0([^\0])([^\0]{1,255})\0)")
_SEARCHED_BYTES = 2**16

_Rules = tuple[tuple[Path, "GitIgnoreSpec"], ...]


def all_files(folder: Path) -> list[Path]:
    found: list[Path] = []
    waiting = [folder]
    while waiting:
        for path in _entries(waiting.pop()):
            (waiting if _is_folder(path) else found).append(path)
        _keep_small(folder, found)
    return sorted(found)


def taken_files(folder: Path, included: Collection[Path]) -> tuple[list[Path], dict[Path, str]]:
    """The files to take, and each file or folder that is left out, with the reason."""
    found: list[Path] = []
    left_out: dict[Path, str] = {}
    above = {parent for path in included for parent in path.parents}
    waiting: list[tuple[Path, _Rules, bool]] = [(folder, (), False)]
    while waiting:
        here, rules, all_ignored = waiting.pop()
        rules = _with_own_rules(here, rules)
        for path in _entries(here):
            is_folder = _is_folder(path)
            ignored = all_ignored or _is_ignored(path, rules, is_folder)
            if path in included:
                # The rules above an included folder do not reach into it.
                waiting.append((path, (), False)) if is_folder else found.append(path)
            elif path.name == ".git" and (secret := _committed_secret(here, included)):
                left_out[path] = f"its history holds {secret}"
            elif is_folder and (not ignored or path in above):
                waiting.append((path, rules, ignored))
            elif reason := IGNORED if ignored else secret_in(path):
                left_out[path] = reason
            else:
                found.append(path)
        _keep_small(folder, found)
    gone = {Path(os.path.realpath(path)) for path in left_out if not path.is_symlink()}
    for link in (path for path in found if gone and path.is_symlink() and path not in included):
        target = Path(os.path.realpath(link))
        if not gone.isdisjoint((target, *target.parents)):
            left_out[link] = "a link to what is left out"
    return sorted(path for path in found if path not in left_out), left_out


def is_ignored(file: Path, folder: Path) -> bool:
    """Whether a `.gitignore` in the folder, or below it, names a file that is under the folder."""
    rules: _Rules = ()
    for name in file.relative_to(folder).parts:
        rules, folder = _with_own_rules(folder, rules), folder / name
        if _is_ignored(folder, rules, folder != file):
            return True
    return False


def _entries(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name not in _LITTER]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _keep_small(folder: Path, found: list[Path]) -> None:
    if len(found) > limits.FOLDER_FILES:
        message = f"{shown(folder)} holds more than {limits.FOLDER_FILES:,} files"
        raise Unreadable("too-large", message)


def _with_own_rules(folder: Path, rules: _Rules) -> _Rules:
    if folder.name == ".git":
        return ()  # A pattern such as `logs` or `*` is not meant for the repository itself.
    for file in (folder / ".git/info/exclude", folder / ".gitignore"):
        rules = (*rules, (folder, _patterns_in(file))) if file.is_file() else rules
    return rules


def _patterns_in(file: Path) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error) as error:
        message = f"{shown(file)} cannot be read: {error}"
        raise Unreadable("syntax", message, "correct that pattern") from None


def _is_ignored(path: Path, rules: _Rules, is_folder: bool) -> bool:
    """As git has it: the nearest `.gitignore` that names a path decides."""
    for folder, spec in reversed(rules) if path.name != ".git" else ():
        name = path.relative_to(folder).as_posix() + ("/" if is_folder else "")
        if (ignored := spec.check_file(name).include) is not None:
            return ignored
    return False


def _committed_secret(repository: Path, included: Collection[Path]) -> str | None:
    """A secret that git tracks, and that `git show` would therefore print."""
    index = repository / ".git/index"
    # Each entry's path ends in a zero byte, and follows two bytes that hold its length.
    for found in _INDEXED.finditer(index.read_bytes() if index.is_file() else b""):
        name = os.fsdecode(found[2])
        path = repository / name
        if found[1][0] == len(found[2]) and path not in included and secret_in(path):
            return name
    return None


def secret_in(path: Path) -> str | None:
    name = path.as_posix()
    if _VARIABLES.fullmatch(path.name):
        return "a file of variables"
    if _KEY_STORES.fullmatch(path.name):
        return "a private key"
    if _LOGINS.fullmatch(name):
        return "credentials"
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(_SEARCHED_BYTES)
    if _PRIVATE_KEY.search(start):
        return "a private key"
    is_settings = _SETTINGS.fullmatch(name)
    if (is_settings and _LOGIN_SETTING.search(start)) or (
        (is_settings or _REMOTES.fullmatch(name)) and _LOGIN_IN_URL.search(start)
    ):
        return "credentials"
    return None
