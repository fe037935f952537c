"""Appending trials so that a crash at any moment loses none that ended."""

import os
from collections.abc import Iterable
from pathlib import Path

import orjson

from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.layout import BLOBS, TRACES, TRIALS, lines_in, validated
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Event


class Appender:
    """A file that grows by whole, unbuffered lines."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        self.size = os.fstat(self._descriptor).st_size

    def add(self, line: bytes) -> None:
        written = 0
        try:
            while written < len(line):
                written += os.write(self._descriptor, line[written:])
        except OSError:
            self.cut(self.size)
            raise
        self.size += written

    def cut(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)
        self.size = size

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)


class TrialWriter:
    """A trial's blobs go first, then its trace, then its record, which commits the three."""

    def __init__(self, folder: Path, prefix: str, encoder: Encoder, *, traced: bool = True) -> None:
        (folder / prefix).mkdir(exist_ok=True)
        self._folder, self._prefix, self._encoder = folder, prefix, encoder
        self._traces = Appender(folder / prefix / TRACES) if traced else None
        self._trials = Appender(folder / prefix / TRIALS)
        self._kept: set[str] = set()

    def add(self, record: Trial, events: list[Event], blobs: dict[str, bytes]) -> None:
        self.add_all([(record, events, blobs)])

    def add_all(self, trials: Iterable[tuple[Trial, list[Event], dict[str, bytes]]]) -> list[Trial]:
        """Return the records as they are stored, which is without any secret."""
        stored, lines, traces = [], [], []
        for given, events, blobs in trials:
            record, line = self._masked(given)
            stored.append(record)
            lines.append(line)
            if self._traces:
                for digest, data in blobs.items():
                    if digest not in self._kept:
                        self._keep(digest, data)
                trace = {"task": record.task, "trial": record.trial, "attempt": record.attempt}
                trace["events"] = events
                traces.append(self._encoder.line(trace))
        self._append(b"".join(traces), b"".join(lines))
        return stored

    def _masked(self, record: Trial) -> tuple[Trial, bytes]:
        fields = record.to_json()
        line = self._encoder.unchanged_line(fields)
        if line is None:
            line = self._encoder.line(fields)
            record = Trial.from_json(validated(orjson.loads(line), "trial", "a new record"))
        return record, line

    def _append(self, traces: bytes, records: bytes) -> None:
        if self._traces is None:
            self._trials.add(records)
            return
        before = self._traces.size
        self._traces.add(traces)
        try:
            self._trials.add(records)
        except OSError:
            self._traces.cut(before)
            raise

    def _keep(self, digest: str, data: bytes) -> None:
        path = self._folder / BLOBS / digest
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_whole(path, self._encoder.blob(data))
        self._kept.add(digest)

    def recover(self) -> int:
        """Cut both files back to the last trial that is whole in each. Return the bytes cut."""
        assert self._traces
        records = lines_in(self._folder, self._prefix + TRIALS)
        traces = lines_in(self._folder, self._prefix + TRACES)
        records_size = traces_size = 0
        for record, trace in zip(records, traces, strict=False):
            records_size += len(record)
            traces_size += len(trace)
        cut = self._trials.size - records_size + self._traces.size - traces_size
        self._trials.cut(records_size)
        self._traces.cut(traces_size)
        return cut

    def sync(self) -> None:
        for file in filter(None, (self._traces, self._trials)):
            file.sync()

    def close(self) -> None:
        for file in filter(None, (self._traces, self._trials)):
            file.close()


PARTIAL = ".partial"


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file so that a crash leaves the old content or the new."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
