"""The tasks that a comparison found flipped, each with a trial from either side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from evalpact_runner.report.page import trials
from evalpact_runner.report.page.pool import Pool
from evalpact_runner.report.page.reading import Reading, Row
from evalpact_runner.report.page.stories import Stories
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Comparison, FlippedTask, Pair

Wanted = tuple[str, str | None]
"""A task, and the cause that its trial must have. None stands for a pass."""


class Flip(NamedTuple):
    pair: int
    change: str
    runs: tuple[int, int]
    task: FlippedTask
    """As the comparison has it."""

    @property
    def wanted(self) -> Iterator[tuple[int, Wanted]]:
        cause = self.task.get("cause")
        causes = (None, cause) if self.change == "lost" else (cause, None)
        return ((run, (self.task["task"], c)) for run, c in zip(self.runs, causes, strict=True))


class Flips:
    def __init__(self, comparison: Comparison, readings: Sequence[Reading]) -> None:
        self._names = [system["name"] for system in comparison["systems"]]
        self._pairs, self._readings = comparison["pairs"], readings
        self._flips = list(islice(_flips(comparison["pairs"], self._names), trials.ROWS))
        wanted: defaultdict[int, set[Wanted]] = defaultdict(set)
        for run, key in chain.from_iterable(flip.wanted for flip in self._flips):
            wanted[run].add(key)
        self._rows = {run: _rows(readings[run], keys) for run, keys in wanted.items()}

    def table(self) -> tuple[str, int]:
        """The document of as many flips as fit, and their number."""
        pool, packed = Pool(), []
        for flip in self._flips:
            if pool.size > trials.ROW_BYTES:
                break
            means = (flip.task["first"], flip.task["second"])
            both = zip(self._sides(flip), means, strict=True)
            sides = [[run, round(mean, 4), row.packed(pool)] for (run, row), mean in both]
            packed.append([flip.pair, flip.change, sides])
        # A name that came from a file name may hold bytes that are not UTF-8.
        names = [name.encode(errors="backslashreplace").decode() for name in self._names]
        return pool.document(flips=packed, names=names), len(packed)

    def stories(self) -> tuple[Stories, int]:
        """They take from every cause in turn. With them comes how many flips they tell."""
        stories, told = Stories(self._readings, 2 * len(self._flips)), 0
        alike: defaultdict[object, list[Flip]] = defaultdict(list)
        for flip in self._flips:
            alike[flip.pair, flip.change, flip.task.get("cause")].append(flip)
        for flip in filter(None, chain.from_iterable(zip_longest(*alike.values()))):
            if stories.is_full:
                break
            for run, row in self._sides(flip):
                stories.add(run, row)
            told += 1
        return stories, told

    def facets(self) -> list[trials.Facet]:
        """The first pair with a flip is the one that the list shows by itself."""
        places = list(dict.fromkeys(flip.pair for flip in self._flips))
        pairs = [(str(n), "{first} → {second}".format(**self._pairs[n])) for n in places]
        causes = sorted({flip.task["cause"] for flip in self._flips if "cause" in flip.task})
        return [
            ("pair", pairs[0][1] if pairs else "", pairs[1:]),
            ("change", "Lost and gained", [("lost", "Lost"), ("gained", "Gained")]),
            ("cause", "Any cause", [(cause, cause) for cause in causes]),
        ]

    def pair_key(self, pair: Pair) -> str:
        """What names a pair in an address."""
        place = self._pairs.index(pair)
        return "" if place == self._flips[0].pair else str(place)

    def _sides(self, flip: Flip) -> list[tuple[int, Row]]:
        return [(run, self._rows[run][key]) for run, key in flip.wanted]


def _flips(pairs: list[Pair], names: list[str]) -> Iterator[Flip]:
    for place, pair in enumerate(pairs):
        runs = names.index(pair["first"]), names.index(pair["second"])
        for change in ("lost", "gained"):
            yield from (Flip(place, change, runs, task) for task in pair[change])


def _rows(reading: Reading, wanted: set[Wanted]) -> dict[Wanted, Row]:
    rows: dict[Wanted, Row] = {}
    for record in reading.bundle.records.current_json():
        key = record["task"], record["cause"]
        if key in wanted and (key not in rows or record["trial"] < rows[key].trial):
            rows[key] = reading.row(Trial.from_json(record))
    return rows
