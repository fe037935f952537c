"""The tasks that a comparison found flipped, each with a trial from either side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile, zip_longest
from operator import attrgetter
from typing import NamedTuple

from evalpact_runner.report.page import trials
from evalpact_runner.report.page.pool import Pool
from evalpact_runner.report.page.reading import Reading, Row
from evalpact_runner.report.page.stories import Stories
from evalpact_runner.report.text import both_ends
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Comparison, FlippedTask, Pair

_SIBLINGS = 20
_SQUARE_BYTES = 10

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
        ids = self.task.get("first_task", self.task["task"]), self.task["task"]
        return zip(self.runs, zip(ids, causes, strict=True), strict=True)


class Flips:
    def __init__(self, comparison: Comparison, readings: Sequence[Reading]) -> None:
        self._names = [system["name"] for system in comparison["systems"]]
        self._pairs, self._readings = comparison["pairs"], readings
        self._flips = list(islice(_flips(comparison["pairs"], self._names), trials.ROWS))
        wanted: defaultdict[int, set[Wanted]] = defaultdict(set)
        for run, key in chain.from_iterable(flip.wanted for flip in self._flips):
            wanted[run].add(key)
        self._own: defaultdict[tuple[int, str], list[Row]] = defaultdict(list)
        """By run and task: its first trials."""
        self._rows = {run: self._read(run, keys) for run, keys in wanted.items()}

    def table(self, reports: Sequence[str | None]) -> tuple[str, int]:
        """The document of as many flips as fit, and their number.

        `reports` has the address of each run's own page, if it has one.
        """
        pool, packed, squares = Pool(), [], 0
        for flip in self._flips:
            if pool.size + _SQUARE_BYTES * squares > trials.ROW_BYTES:
                break
            means = (flip.task["first"], flip.task["second"])
            both = zip(self._sides(flip), means, strict=True)
            sides = []
            for (run, row), mean in both:
                own = sorted({row, *self._own[run, row.task]}, key=attrgetter("trial"))
                others = [[each.trial, pool.add(each.kind)] for each in own]
                sides.append([run, round(mean, 4), row.packed(pool), others])
                squares += len(others)
            packed.append([flip.pair, flip.change, sides])
        # A name that came from a file name may hold bytes that are not UTF-8.
        names = [name.encode(errors="backslashreplace").decode() for name in self._names]
        return pool.document(flips=packed, names=names, reports=reports), len(packed)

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
        others = ((run, row) for (run, _), rows in self._own.items() for row in rows)
        for run, row in takewhile(lambda _: not stories.is_full, others):
            stories.add(run, row)
        return stories, told

    def facets(self) -> list[trials.Facet]:
        """The first pair with a flip is the one that the list shows by itself."""
        places = list(dict.fromkeys(flip.pair for flip in self._flips))
        pairs = [(str(n), _label(self._pairs[n])) for n in places]
        causes = sorted({flip.task["cause"] for flip in self._flips if "cause" in flip.task})
        tags = sorted(
            {t for rows in self._rows.values() for row in rows.values() for t in row.tags}
        )
        return [
            ("pair", pairs[0][1] if pairs else "", pairs[1:]),
            ("change", "Lost and gained", [("lost", "Lost"), ("gained", "Gained")]),
            ("cause", "Any cause", [(cause, cause) for cause in causes]),
            ("tag", "Any tag", [(tag, tag) for tag in tags[: trials.TAGS]]),
        ]

    def pair_key(self, pair: Pair) -> str:
        """What names a pair in an address."""
        place = self._pairs.index(pair)
        return "" if not self._flips or place == self._flips[0].pair else str(place)

    def _read(self, run: int, wanted: set[Wanted]) -> dict[Wanted, Row]:
        """The first trial of each kind that is wanted. Its task's other trials go into `_own`."""
        reading, tasks = self._readings[run], {task for task, _ in wanted}
        rows: dict[Wanted, Row] = {}
        for record in reading.bundle.records.current_json():
            key = record["task"], record["cause"]
            is_first = key in wanted and (key not in rows or record["trial"] < rows[key].trial)
            is_own = record["task"] in tasks and record["trial"] < _SIBLINGS
            if is_first or is_own:
                row = reading.row(Trial.from_json(record))
                if is_first:
                    rows[key] = row
                if is_own:
                    self._own[run, row.task].append(row)
        return rows

    def _sides(self, flip: Flip) -> list[tuple[int, Row]]:
        return [(run, self._rows[run][key]) for run, key in flip.wanted]


def _label(pair: Pair) -> str:
    return f"{both_ends(pair['first'], 60)} → {both_ends(pair['second'], 60)}"


def _flips(pairs: list[Pair], names: list[str]) -> Iterator[Flip]:
    for place, pair in enumerate(pairs):
        runs = names.index(pair["first"]), names.index(pair["second"])
        for change in ("lost", "gained"):
            yield from (Flip(place, change, runs, task) for task in pair[change])
