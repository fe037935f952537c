"""The warnings that stop a run, since its score would be wrong.

A waived warning is not among a contract's, and nor is one that a bundle was run with.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalpact.contract import limits
from evalpact.contract.folders import IGNORED, secret_in
from evalpact.contract.rules.tasks import plain_tag
from evalpact.contract.text import shown
from evalpact.contract.types import Contract, Task
from evalpact.diagnostics import quoted, waiver_for
from evalpact.rig import Finding

_MADE_BY_TOOLS = re.compile(
    r"\.?venv|node_modules|\.(\w+_cache|tox|nox|idea|vscode|coverage|ipynb_checkpoints)"
    r"|\.(hypothesis|benchmarks|gradle|eggs|cache|next)|htmlcov|Thumbs\.db"
    r"|.*(\.(pyc|egg-info|swp|iml)|~)"
)
_MARKS_OF_TOOLS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")


def warned_findings(contract: Contract, tasks: Sequence[Task]) -> Iterator[Finding]:
    codes = {warning.code for warning in contract.warnings}
    for warning in contract.warnings:
        if warning.code == "unused-check":
            fix = f"correct its tags, remove the check, or {waiver_for(warning.code)}"
            yield Finding("grader", "tags", "unsupported", warning.message, fix)
    for evidence in _missed_tasks(contract, tasks) if "similar-tags" in codes else ():
        fix = f"spell the tag one way, or {waiver_for('similar-tags')}"
        yield Finding("grader", "tags", "unsupported", evidence, fix)
    if "left-out" in codes and (evidence := next(_needed_files(contract, tasks), "")):
        fix = f"name it under include, or if no task needs it, {waiver_for('left-out')}"
        yield Finding("environment", "task-files", "unsupported", evidence, fix)


def _missed_tasks(contract: Contract, tasks: Sequence[Task]) -> Iterator[str]:
    limited = {f"the check {check.name}": check.tags for check in contract.grader.checks}
    limited |= {f"the gate on {g.tag}": (g.tag,) for g in contract.grader.gates if g.tag}
    for name, tags in limited.items():
        alike = set(map(plain_tag, tags))
        others = (task for task in (tasks if tags else ()) if set(tags).isdisjoint(task.tags))
        missed = ((task.id, tag) for task in others for tag in task.tags if plain_tag(tag) in alike)
        if first := next(missed, None):
            yield f"{name} would miss task {quoted(first[0])}, whose tag is {quoted(first[1])}"


def _needed_files(contract: Contract, tasks: Sequence[Task]) -> Iterator[str]:
    """What git ignores in a task's own folder, or in the shared one if something names it."""
    root, setup = contract.root, contract.environment.options.get("setup")
    ignored = [root / name for name, why in contract.left_out.items() if why == IGNORED]
    ignored = [p for p in ignored if not (_is_made_by_a_tool(p) or secret_in(p))]
    shared = [p for p in ignored if isinstance(setup, str) and root / setup in p.parents]
    lacking = {folder: path for path in ignored for folder in path.parents}
    said = {f"{path.name}/" if path.is_dir() else path.name: path for path in shared}
    for task in tasks if ignored else ():
        gold = contract.gold[task.id]
        own = filter(None, (*task.files, (gold.tests or {}).get("folder"), gold.solution_files))
        needed = [lacking[root / name] for name in own if root / name in lacking]
        for path in needed + _named(f"{task.prompt} {task.setup} {gold.solution}", said):
            yield f"task {quoted(task.id)} would lack {shown(path)}, which git ignores"
    # Code names a folder such as build/ in passing, so there it must name what the folder holds.
    inner = {path.name: path for path in shared if not path.is_dir()}
    inner |= {f"{p.name}/{each.name}": p for p in shared if p.is_dir() for each in p.iterdir()}
    for file in (root / name for name in contract.inputs) if inner else ():
        is_gits = any(part.startswith(".git") for part in file.relative_to(root).parts)
        is_shared = root / str(setup) in file.parents and not is_gits
        if is_shared and file.stat().st_size <= limits.MIB:
            for path in _named(file.read_text(errors="replace"), inner):
                yield f"{shown(file)} names {shown(path)}, which git ignores and no trial has"


def _is_made_by_a_tool(path: Path) -> bool:
    is_marked = any((path / mark).exists() for mark in _MARKS_OF_TOOLS)
    return is_marked or bool(_MADE_BY_TOOLS.fullmatch(path.name))


def _named(text: str, paths: dict[str, Path]) -> list[Path]:
    return [
        path
        for name, path in paths.items()
        if name in text and re.search(rf"(?<![\w.-]){re.escape(name)}(?:(?<=/)|(?!\w))", text)
    ]
