"""Reading trial records: which line is current for each planned trial, and its trace."""

from array import array
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import accumulate, zip_longest
from pathlib import Path

import orjson

from evalpact.resources import Json
from evalpact_runner.bundle.layout import (
    BLOBS,
    TRACES,
    TRIALS,
    DamagedBundle,
    json_lines,
    lines_in,
    parse,
    validated,
)
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Event


class Records:
    """`trials.jsonl` and `traces.jsonl` under one prefix. Line n of each is the same attempt."""

    def __init__(self, folder: Path, prefix: str, places: Mapping[str, int], trials: int) -> None:
        self._folder = folder
        self._trials_name, self._traces_name = prefix + TRIALS, prefix + TRACES
        self._places = places
        self._trials = trials
        self._starts: dict[str, array[int]] = {}

    def has(self, task: str, trial: int) -> bool:
        return self._index[0][self._places[task] * self._trials + trial] > 0

    def start_empty(self) -> None:
        """For the run that writes the records, and tells of each as it is `appended`."""
        self._index = self._no_lines(), bytearray()

    def appended(self, trial: Trial) -> None:
        slots, current = self._index
        if slots[slot := self._places[trial.task] * self._trials + trial.trial]:
            raise DamagedBundle(f"{trial.task} #{trial.trial} was recorded twice")
        current.append(True)
        slots[slot] = len(current)

    def _no_lines(self) -> "array[int]":
        return array("I", [0]) * (len(self._places) * self._trials)

    @cached_property
    def _index(self) -> tuple["array[int]", bytearray]:
        """The current line of each planned trial, from 1, and for each line if it is current."""
        slots, current = self._no_lines(), bytearray()
        open_attempts: dict[int, int] = {}
        for number, line in enumerate(json_lines(self._folder, self._trials_name), 1):
            where = f"{self._trials_name}, line {number},"
            validated(line, "trial", where)
            task, trial = line["task"], int(line["trial"])
            if (place := self._places.get(task)) is None or trial >= self._trials:
                raise DamagedBundle(f"{where} is for {task} #{trial}, which was not planned")
            slot = place * self._trials + trial
            if earlier := slots[slot]:
                if line["attempt"] <= open_attempts.pop(slot, line["attempt"]):
                    raise DamagedBundle(f"{where} is a second record of {task} #{trial}")
                current[earlier - 1] = False
            if line["outcome"] == "unscored":
                open_attempts[slot] = line["attempt"]
            slots[slot] = number
            current.append(True)
        return slots, current

    def current(self) -> Iterator[Trial]:
        return map(Trial.from_json, self.current_json())

    def unscored(self) -> Iterator[Trial]:
        lines = (line for line in self.current_json() if line["outcome"] == "unscored")
        return map(Trial.from_json, lines)

    def current_json(self) -> Iterator[Json]:
        lines = lines_in(self._folder, self._trials_name)
        for is_current, line in zip(self._index[1], lines, strict=False):
            if is_current:
                yield orjson.loads(line)

    def traced(self) -> Iterator[tuple[Trial, list[Event]]]:
        """Each current record with its events."""
        return self._traced(current=True)

    def superseded(self) -> Iterator[tuple[Trial, list[Event]]]:
        """Each unscored attempt that a later one replaced, with its events."""
        return self._traced(current=False)

    def _traced(self, *, current: bool) -> Iterator[tuple[Trial, list[Event]]]:
        lines = lines_in(self._folder, self._trials_name)
        both = zip(self._index[1], lines, self._trace_lines(), strict=False)
        for number, (is_current, line, trace) in enumerate(both, 1):
            if is_current == current:
                trial = Trial.from_json(orjson.loads(line))
                yield trial, self._events(trace, number, (trial.task, trial.trial))

    def traces(self, wanted: set[tuple[str, int]]) -> Iterator[tuple[tuple[str, int], list[Event]]]:
        slots = self._index[0]
        numbers = {slots[self._places[key[0]] * self._trials + key[1]]: key for key in wanted}
        for number, line in zip(range(1, max(numbers, default=0) + 1), self._trace_lines()):  # noqa: B905
            if key := numbers.get(number):
                yield key, self._events(line, number, key)

    def find(self, task: str, trial: int) -> Trial | None:
        """The current record of one trial, if it was planned and has ended."""
        if task not in self._places or not 0 <= trial < self._trials or not self.has(task, trial):
            return None
        return Trial.from_json(orjson.loads(self._line(self._trials_name, task, trial)[0]))

    def trace_of(self, task: str, trial: int) -> list[Event]:
        return self._events(*self._line(self._traces_name, task, trial), (task, trial))

    def _line(self, name: str, task: str, trial: int) -> tuple[bytes, int]:
        """A trial's current line of either file, and its number."""
        number = self._index[0][self._places[task] * self._trials + trial]
        if name not in self._starts:
            lengths = map(len, lines_in(self._folder, name))
            self._starts[name] = array("q", accumulate(lengths, initial=0))
        if number >= len(starts := self._starts[name]):
            raise DamagedBundle(f"{name} has fewer lines than {self._trials_name}")
        with (self._folder / name).open("rb", buffering=0) as file:
            file.seek(starts[number - 1])
            return file.read(starts[number] - starts[number - 1]), number

    def check_traces(self) -> None:
        """Raise Damaged unless each record, current or not, has its whole trace, and no more."""
        named: set[str] = set()
        records = json_lines(self._folder, self._trials_name)
        traces = lines_in(self._folder, self._traces_name)
        for number, (record, trace) in enumerate(zip_longest(records, traces), 1):
            if record is None or trace is None:
                raise DamagedBundle(f"{self._traces_name} and {self._trials_name} differ in length")
            named.update(_blobs_in(self._events(trace, number, (record["task"], record["trial"]))))
        for digest in sorted(named):
            if not (self._folder / BLOBS / digest).is_file():
                raise DamagedBundle(f"{BLOBS}/{digest} is missing")

    def _trace_lines(self) -> Iterator[bytes]:
        yield from lines_in(self._folder, self._traces_name)
        raise DamagedBundle(f"{self._traces_name} has fewer lines than {self._trials_name}")

    def _events(self, line: bytes, number: int, key: tuple[str, int]) -> list[Event]:
        where = f"{self._traces_name}, line {number},"
        trace = validated(parse(line, where), "trace", where)
        if (trace["task"], trace["trial"]) != key:
            raise DamagedBundle(f"{where} is not the trace of {key[0]} #{key[1]}")
        events: list[Event] = trace["events"]
        return events


def _blobs_in(events: list[Event]) -> Iterator[str]:
    for event in events:
        if sent := event.get("sent"):
            yield from (part["blob"] for part in sent.get("new", ()) if "blob" in part)
            yield from filter(None, [sent.get("data")])
        match event["event"]:
            case "request":
                yield from (event[key] for key in ("tools", "schema") if key in event)
            case "side-reply":
                yield event["blob"]
            case "message" if "images" in event:
                yield from (image["blob"] for image in event["images"])
            case "work" if "files" in event:
                yield from filter(None, event["files"].values())
