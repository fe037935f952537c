"""Which of the user's files would give an agent the answers."""

import filecmp
import os
import re
import tomllib
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalpact.contract.agent_files import CODE, place_of
from evalpact.contract.types import Contract

_SAMPLE = 20
_SEARCHED_BYTES = 16 * 2**20
_UNESCAPED = re.compile(r"[A-Za-z0-9 ]+")
_SHORTEST_QUESTION = 8


class GoldFiles:
    def __init__(self, contract: Contract) -> None:
        tasks, golds = contract.resolved["spec"]["tasks"], contract.gold.values()
        self._tasks = contract.root / tasks if isinstance(tasks, str) else None
        names = [
            *([tasks] if self._tasks else []),
            *(gold.tests["folder"] for gold in golds if gold.tests and "folder" in gold.tests),
            *(gold.solution_files for gold in golds if gold.solution_files),
        ]
        self.named = {contract.source, *(place_of(contract, name).resolve() for name in names)}
        """The contract, and the files and folders of gold that it names."""
        sample = list(islice(contract.tasks, _SAMPLE))
        runs = [set(_runs(task.prompt)) for task in sample]
        # Words that tasks share are a template's, which any file may hold.
        counts = Counter(run for own in runs for run in own)
        self._questions = []
        for task, own in zip(sample, runs, strict=True):
            question = max(sorted(run for run in own if counts[run] == 1), key=len, default=b"")
            answer = max(_runs(str(contract.gold[task.id].answer or "")), key=len, default=b"")
            if len(question) >= _SHORTEST_QUESTION:
                self._questions.append((question, answer))

    def is_certain(self, path: Path) -> bool:
        """Whether it is named as gold, or is a bundle, a contract or a copy of the tasks' file."""
        if not self.named.isdisjoint((path, *path.parents)):
            return True
        with suppress(OSError):
            if path.is_dir():
                return (path / "planned.jsonl").exists() and (path / "run.json").exists()
            is_copy = self._tasks and filecmp.cmp(path, self._tasks, shallow=False)
            return is_copy or _is_contract(path)
        return False

    def holds_gold(self, path: Path) -> bool:
        """Whether it is certain, or has most questions with their answers, as an export has."""
        if self.is_certain(path):
            return True
        if path.suffix in CODE or not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113
            return False
        with path.open("rb") as file:
            text = file.read(_SEARCHED_BYTES)
        held = sum(question in text and answer in text for question, answer in self._questions)
        return held > len(self._questions) / 2


def _runs(text: str) -> list[bytes]:
    """The pieces that read the same in CSV, JSON and YAML."""
    return [run.strip().encode() for run in _UNESCAPED.findall(text)]


def _is_contract(path: Path) -> bool:
    if path.suffix != ".toml" or not path.is_file():
        return False
    with suppress(ValueError, RecursionError):
        match tomllib.loads(path.read_text(encoding="utf-8-sig")):
            case {"spec": {"tasks": _}}:
                return True
    return False
