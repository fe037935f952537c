"""Which of the user's files would give an agent the answers."""

import codecs
import filecmp
import gzip
import lzma
import os
import re
import tomllib
import zipfile
import zlib
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalpact.contract.agent_files import place_of
from evalpact.contract.types import Contract, Gold, Task

_SAMPLE = 20
_SEARCHED_BYTES = 16 * 2**20
_PARQUET_ROWS = 2000
_SHORTEST_QUESTION = 8
_NEAR = 400
"""The bytes that may lie between a question and its answer."""
_MANY = 5
_PROSE = (".md", ".mdx", ".rst", ".txt", ".html", ".htm", "")
_RUN = re.compile(rb"[A-Za-z0-9 ]+")
_LONG_RUN = re.compile(rb"[A-Za-z0-9 ]{%d,}" % _SHORTEST_QUESTION)
_ESCAPE = re.compile(rb"\\(?:[nrt]|u[0-9a-fA-F]{4})")
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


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
        self._contract = contract
        # Words that tasks share are a template's, which any file may hold.
        counts = Counter(hash(run) for task in contract.tasks for run in _runs(task.prompt))
        self._shared = {run for run, count in counts.items() if count > 1}
        self._places: dict[bytes, int] = {}
        """Each task's place, by the longest piece that its prompt alone has."""
        for place, task in enumerate(contract.tasks):
            question = max(sorted(self._own_runs(task)), key=len, default=b"")
            if len(question) >= _SHORTEST_QUESTION:
                self._places[question] = place
        self._sample = [
            (question, _answer(contract.gold[contract.tasks[place].id]))
            for question, place in islice(self._places.items(), _SAMPLE)
        ]

    def _own_runs(self, task: Task) -> list[bytes]:
        return [run for run in _runs(task.prompt) if hash(run) not in self._shared]

    def is_certain(self, path: Path) -> bool:
        """Whether it is named as gold, or is a bundle, a contract or a copy of the tasks' file."""
        if not self.named.isdisjoint((path, *path.parents)):
            return True
        with suppress(OSError):
            if path.is_dir():
                return (path / "planned.jsonl").exists() and (path / "run.json").exists()
            is_copy = self._tasks and filecmp.cmp(path, self._tasks, shallow=False)
            return is_copy or _is_contract(path) or _is_zipped_bundle(path)
        return False

    def holds_gold(self, path: Path) -> bool:
        return self.is_certain(path) or self.has_answers(path)

    def has_answers(self, path: Path) -> bool:
        """Whether it has questions with their answers, as an export, a shard or a FAQ may have."""
        if not self._places or not os.path.isfile(path):  # noqa: PTH113
            return False
        text = _ESCAPE.sub(b"\n", _searched(path))
        # Prose or a template may join a question to other words, so a sample is sought anywhere.
        held = sum(question in text and answer in text for question, answer in self._sample)
        if held > len(self._sample) / 2:
            return True
        found = self._places.keys() & map(bytes.strip, _LONG_RUN.findall(text))
        # Documents have a few of the questions by nature, as a heading or an example.
        needed = _MANY if path.suffix.lower() in _PROSE else 1
        answered = (question for question in found if self._is_answered(question, text))
        return len(list(islice(answered, needed))) == needed

    def _is_answered(self, question: bytes, text: bytes) -> bool:
        """Whether the answer stands near it, and not merely as a word in a sentence."""
        task = self._contract.tasks[self._places[question]]
        gold = self._contract.gold[task.id]
        reach = _NEAR + 2 * len(f"{task.prompt}{_answer_parts(gold)}".encode(errors="replace"))
        answer, own = _answer(gold), self._own_runs(task)
        for found in islice(re.finditer(re.escape(question), text), _MANY):
            near = text[max(found.start() - reach, 0) : found.end() + reach]
            runs = Counter(map(bytes.strip, _RUN.findall(near)))
            # A question may hold its own answer, as one of its options.
            if answer and runs[answer] > (answer in _runs(task.prompt)):
                return all(run in near for run in own)
        return False


def _answer_parts(gold: Gold) -> list[str]:
    """The gold's answer or, if it has none, what stands for one."""
    arguments = [value for call in gold.calls for value in call.arguments.values()]
    others = (gold.solution, gold.sql, *gold.rubric, *arguments)
    parts = others if gold.answer is None else (gold.answer,)
    return [str(part) for part in parts if part is not None]


def _answer(gold: Gold) -> bytes:
    """Its longest piece."""
    runs = (run for part in _answer_parts(gold) for run in _runs(part))
    return max(sorted(runs), key=len, default=b"")


def _searched(path: Path) -> bytes:
    """The start of what the file holds, unpacked."""
    try:
        with path.open("rb") as file:
            data = file.read(min(_SEARCHED_BYTES, path.stat().st_size))
    except OSError:
        return b""
    with suppress(*_UNREADABLE):
        if data.startswith(b"PK\x03\x04"):
            return _unzipped(path)
        if data.startswith(b"\x1f\x8b"):
            with gzip.open(path) as unpacked:
                return unpacked.read(_SEARCHED_BYTES)
    if data.startswith(b"PAR1"):
        return _parquet_rows(path) or data
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace").encode()
    return data


def _unzipped(path: Path) -> bytes:
    data = bytearray()
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if len(data) < _SEARCHED_BYTES:
                with archive.open(member) as file:
                    data += file.read(_SEARCHED_BYTES - len(data))
    return bytes(data)


def _parquet_rows(path: Path) -> bytes:
    with suppress(ImportError, OSError, ValueError, NotImplementedError):
        from pyarrow import parquet

        for batch in parquet.ParquetFile(path).iter_batches(_PARQUET_ROWS):
            return str(batch.to_pydict()).encode()
    return b""


def _is_zipped_bundle(path: Path) -> bool:
    with suppress(*_UNREADABLE):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                return {"planned.jsonl", "run.json"} <= {Path(n).name for n in archive.namelist()}
    return False


def _runs(text: str) -> set[bytes]:
    """The pieces that read the same in CSV, JSON and YAML."""
    plain = _ESCAPE.sub(b"\n", text.encode(errors="replace"))
    return {run.strip() for run in _RUN.findall(plain)}


def _is_contract(path: Path) -> bool:
    if path.suffix != ".toml" or not path.is_file():
        return False
    with suppress(ValueError, RecursionError):
        match tomllib.loads(path.read_text(encoding="utf-8-sig")):
            case {"spec": {"tasks": _}}:
                return True
    return False
