"""Writing a suite's contracts into a new folder, whole or not at all."""

import hashlib
import json
import re
import shutil
import tempfile
from pathlib import Path

import tomli
import tomli_w

from evalpact import load
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.bundle.provenance import git_state
from evalpact_runner.suites._suite import Domain, Import, endpoint

AGENT = "agent.toml"
_WHOLE = "use a whole, unchanged copy of the suite"
_AGENT_TEXT = "# The system under test. Edit it, or override its keys with --set.\n" + endpoint()


def require_empty(out: Path) -> None:
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty", "name a new folder with --out")


def write(suite: str, source: Path, found: Import, out: Path) -> str:
    """Return the version that the contracts pin. Each contract is known to load."""
    if not any(domain.tasks for domain in found.domains):
        raise InputError(f"{source} lists no task that can be imported", _WHOLE)
    if empty := next((domain.name for domain in found.domains if not domain.tasks), None):
        raise InputError(f"{source} lists no task for {empty}", _WHOLE)
    version = found.version or _version(source, found)
    files = {AGENT: _AGENT_TEXT, **found.files}
    for domain in found.domains:
        contract, tasks = f"{domain.name}.toml", f"{domain.name}.jsonl"
        if not re.fullmatch(r"\w[\w.-]{0,99}", domain.name) or {contract, tasks} & files.keys():
            raise InputError(f"the name {domain.name!r} in {source} cannot be that of a file")
        tables = _contract(suite, version, domain, found)
        files[contract] = tomli_w.dumps(tables, multiline_strings=True)
        files[tasks] = _lines(domain)
    out.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as staging:
            for name, content in files.items():
                _put(Path(staging, name), content)
            for domain in found.domains:
                _waive_warnings(Path(staging, f"{domain.name}.toml"))
            for path in Path(staging).iterdir():
                path.rename(out / path.name)
    finally:
        if not any(out.iterdir()):
            out.rmdir()
    return version


def _contract(suite: str, version: str, domain: Domain, found: Import) -> Json:
    head: Json = {"format": 1, "name": f"{suite}-{domain.name}", "extends": [AGENT]}
    tables: Json = head | domain.tables
    grader = tables["grader"]
    return tables | {
        "spec": tables["spec"] | {"source": f"{suite} {version}", "tasks": f"{domain.name}.jsonl"},
        "grader": grader | {"not_checked": [*found.differences, *grader.get("not_checked", [])]},
    }


def _waive_warnings(path: Path) -> None:
    """Load a contract, and waive the warnings about its tasks, which its user did not write."""
    codes = {each.code for each in load(path).warnings if each.key.startswith("spec.tasks")}
    if codes:
        tables = tomli.loads(path.read_text(encoding="utf-8"))
        added = [{"code": code, "reason": "The tasks are as published."} for code in sorted(codes)]
        tables["waive"] = [*tables.get("waive", []), *added]
        path.write_text(tomli_w.dumps(tables, multiline_strings=True), encoding="utf-8")


def _lines(domain: Domain) -> str:
    return "".join(json.dumps(task, default=str) + "\n" for task in domain.tasks)


def _version(source: Path, found: Import) -> str:
    """The commit counts only at the top of a checkout: a copy may lie inside another project."""
    if (source / ".git").exists() and (state := git_state(source / ".git")):
        return f"commit {state['commit']}" + (", with local changes" if state["dirty"] else "")
    digest = hashlib.sha256("".join(map(_lines, found.domains)).encode())
    for _, file in sorted(found.files.items()):
        if isinstance(file, Path) and file.is_file():
            digest.update(file.read_bytes())
    return f"tasks sha256:{digest.hexdigest()}"


def _put(path: Path, content: str | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif content.is_dir():
        shutil.copytree(content, path, symlinks=True)
    else:
        shutil.copy(content, path)
