"""Whether a fall is proven, in the whole or in one tag, at one level for all the tests."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

from evalpact_runner.shapes import TagFall
from evalpact_runner.stats.clusters import Sample, rows, sample_of
from evalpact_runner.stats.fixed_point import tidy
from evalpact_runner.stats.intervals import difference_bound, spread
from evalpact_runner.stats.paired import are_alike, sign_flip

TAGS_SHARE = 0.2
"""The part of the level that the tags have between them."""


class Change(NamedTuple):
    """How one task's mean moved."""

    before: float
    after: float
    trials: tuple[int, int]
    tags: Sequence[str]


class Falls(NamedTuple):
    whole: bool
    level: float
    """That of the test of the whole."""
    tags: list[TagFall]


class Changes:
    def __init__(self, tasks: Mapping[str, Change], clusters: Sequence[Mapping[str, str]]) -> None:
        self.tasks, self.clusters = tasks, clusters
        moves = {task: each.after - each.before for task, each in tasks.items()}
        self.sample: Sample = sample_of(moves, *clusters)
        self.mean = round(spread(self.sample)[1], 12) + 0.0

    def of(self, tasks: Iterable[str]) -> "Changes":
        part = {task: self.tasks[task] for task in tasks}
        clusters = [{t: names[t] for t in part if t in names} for names in self.clusters]
        return Changes(part, clusters)

    def by_tag(self) -> dict[str, "Changes"]:
        tagged = defaultdict(list)
        for task, each in self.tasks.items():
            for tag in each.tags:
                tagged[tag].append(task)
        return {tag: self.of(tasks) for tag, tasks in sorted(tagged.items())}

    def scores(self) -> tuple[float, float]:
        before = sum(each.before for each in self.tasks.values())
        after = sum(each.after for each in self.tasks.values())
        return tidy(before / len(self.tasks)), tidy(after / len(self.tasks))

    def are_alike(self) -> bool:
        return are_alike([c.trials for c in self.tasks.values() if c.before != c.after])

    def p_value(self) -> float:
        """One-sided, in the direction of the mean."""
        return tidy(sign_flip(self.sample)[1] / 2)

    def least_p(self) -> float:
        """The p that it would have if every unit that moved had fallen."""
        return 0.5 ** sum(count for mean, _, count in rows(self.sample) if mean)

    def proves(self, side: int, margin: float | None, level: float) -> bool:
        """Whether it moved by more than the margin: down for a `side` of -1."""
        if side * self.mean <= 0 or self.p_value() >= level:
            return False
        if not margin and self.are_alike():
            return True
        z = NormalDist().inv_cdf(1 - level)
        return side * difference_bound(self.sample, z, -side) > (margin or 0)


def falls(changes: Changes, margin: float | None, level: float) -> Falls:
    """The chance that any of them is a false alarm is at most `level`."""
    parts = {t: c for t, c in changes.by_tag().items() if len(c.tasks) < len(changes.tasks)}
    least = Counter(part.least_p() for part in parts.values())
    each = _tarone(least, level * TAGS_SHARE)
    if any(p < each for p in least):
        level *= 1 - TAGS_SHARE
    found: list[TagFall] = [
        {
            "tag": tag,
            "tasks": len(part.tasks),
            "first": part.scores()[0],
            "second": part.scores()[1],
            "p_value": part.p_value(),
            "level": tidy(each),
        }
        for tag, part in parts.items()
        if part.proves(-1, margin, each)
    ]
    found.sort(key=lambda fall: fall["p_value"])
    return Falls(changes.proves(-1, margin, level), level, found)


def _tarone(least: Counter[float], level: float) -> float:
    """Share the level among just those tests that could reach their share, by Tarone's method."""
    tests = 1
    while sum(count for p, count in least.items() if p < level / tests) > tests:
        tests += 1
    return level / tests
