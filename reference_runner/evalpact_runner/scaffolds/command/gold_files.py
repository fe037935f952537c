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
from evalpact.contract.types import Contract

_SAMPLE = 20
_SEARCHED_BYTES = 16 * 2**20
_PARQUET_ROWS = 2000
_UNESCAPED = re.compile(r"[A-Za-z0-9 ]+")
_SHORTEST_QUESTION = 8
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
            return is_copy or _is_contract(path) or _is_zipped_bundle(path)
        return False

    def holds_gold(self, path: Path) -> bool:
        return self.is_certain(path) or self.has_answers(path)

    def has_answers(self, path: Path) -> bool:
        """Whether it has most questions with their answers, as an export or a FAQ may have."""
        if not self._questions or not os.path.isfile(path):  # noqa: PTH113
            return False
        text = _searched(path)
        held = sum(question in text and answer in text for question, answer in self._questions)
        return held > len(self._questions) / 2


def _searched(path: Path) -> bytes:
    """The start of what the file holds, unpacked."""
    try:
        with path.open("rb") as file:
            data = file.read(_SEARCHED_BYTES)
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
