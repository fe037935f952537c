"""The stories that a page embeds, within a number of bytes."""

from collections.abc import Iterable, Sequence

from attrs import evolve

from evalpact_runner.report.page.pool import Pool
from evalpact_runner.report.page.reading import Reading, Row
from evalpact_runner.report.story import Entry

BYTES = 4_000_000
LEAST_ROOM = 30_000
MOST_ROOM = 400_000
"""For one transcript, in characters. It depends on how many share the page."""
REASON_ROOM = 100_000
_REASONS = ("read", "gold", "fault")
_REST = "evalpact view shows them"


class Stories:
    def __init__(self, readings: Sequence[Reading], expected: int) -> None:
        self._readings = readings
        self._room = max(LEAST_ROOM, min(MOST_ROOM, BYTES // max(expected, 1)))
        self._pool = Pool()
        self._told: dict[str, int] = {}
        self._keys = 0
        self.cut = 0
        """Stories with a part left out."""

    def __len__(self) -> int:
        return len(self._told)

    @property
    def size(self) -> int:
        return self._pool.size + self._keys

    @property
    def is_full(self) -> bool:
        return self.size >= BYTES

    def add(self, run: int, row: Row) -> None:
        reading, key = self._readings[run], f"{run} {row.trial} {row.task}"
        if key in self._told or not (trial := reading.bundle.records.find(row.task, row.trial)):
            return
        whole = reading.story(trial)
        entries = _within(whole, self._room)
        self.cut += entries != whole
        self._told[key] = self._pool.add([self._pool.add(listed(entry)) for entry in entries])
        self._keys += len(key) + 10

    def document(self) -> str:
        return self._pool.document(told=self._told)


def listed(entry: Entry) -> tuple[str, str, str, int | None, str]:
    """In the order that `entryOf` reads, in story.js."""
    return entry.kind, entry.title, entry.text, entry.step, entry.calls


def _within(whole: list[Entry], room: int) -> list[Entry]:
    """The task is at the start and the outcome at the end, so it is the middle that goes."""
    if sum(len(entry.title) + len(entry.text) for entry in whole) <= room:
        return whole
    entries = [_clipped(e, REASON_ROOM if e.kind in _REASONS else room // 6) for e in whole]
    told = [n for n, entry in enumerate(entries) if entry.step is not None]
    head = _fitting((entries[n] for n in told), room // 2)
    tail = _fitting((entries[n] for n in reversed(told)), room // 2)
    if middle := told[head : max(head, len(told) - tail)]:
        title = f"{len(middle):,} of {len(told):,} entries are left out here: {_REST}"
        entries[middle[0] : middle[-1] + 1] = [Entry("gap", title, "", entries[middle[0]].step)]
    return entries


def _fitting(entries: Iterable[Entry], room: int) -> int:
    count = 0
    for entry in entries:
        room -= len(entry.title) + len(entry.text)
        if room < 0:
            break
        count += 1
    return count


def _clipped(entry: Entry, length: int) -> Entry:
    return evolve(entry, title=_ends(entry.title, length), text=_ends(entry.text, length))


def _ends(text: str, length: int) -> str:
    """Both ends, in whole lines unless one line is too long for that."""
    if len(text) <= length:
        return text
    head, tail = text[: length // 2], text[-(length // 2) :]
    head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
    left_out = len(text) - len(head) - len(tail)
    return f"{head}\n[{left_out:,} characters are left out here: {_REST}]\n{tail}"
