"""Which trials a run's page holds. Its size and its memory are bounded, however long the run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, zip_longest

from attrs import frozen

from evalpact.resources import Json
from evalpact_runner.report.page.pool import Pool
from evalpact_runner.report.page.reading import Reading, Row
from evalpact_runner.report.page.stories import Stories
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Summary

ROWS = 20_000
ROW_BYTES = 4_000_000
PASSES = 300
PASS_BYTES = 300_000
"""For the stories of passes."""
_EARLY_PASSES = 5
TAGS = 1_000
_SERIAL = re.compile(r"\b\w*\d\w*")

Facet = tuple[str, str, list[tuple[str, str]]]
"""A filter: its key in an address, the words for no choice, and each choice with its words."""


@frozen
class Ranked:
    """Each list takes from every cause in turn, so that no rare one is crowded out."""

    distinct: list[Row]
    repeats: list[Row]
    """Failures that only say again what one in `distinct` does."""
    passes: list[Row]
    """Those of tasks that also failed come first."""
    contrasts: list[Row]
    """One of those for each such task."""

    def __iter__(self) -> Iterator[Row]:
        return islice(chain(self.distinct, self.repeats, self.passes), ROWS)


class Ranking:
    """Takes trials one by one, and keeps the rows of those that a page may list."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._groups: defaultdict[tuple[bool, str | None], list[Row]] = defaultdict(list)
        self._seen: set[int] = set()

    def add(self, trial: Trial) -> None:
        gist = _gist(trial) if trial.cause else None
        group = self._groups[gist in self._seen, trial.cause]
        if len(group) < ROWS:
            group.append(self._reading.row(trial))
            if gist is not None:
                self._seen.add(gist)

    def ranked(self, first: Iterable[Trial]) -> Ranked:
        rows = [self._reading.row(trial) for trial in first]
        taken = {(row.task, row.trial) for row in rows}
        groups = {
            key: [row for row in group if (row.task, row.trial) not in taken]
            for key, group in self._groups.items()
        }
        passes = groups.pop((False, None), [])
        distinct, repeats = (
            _in_turn(rows for (is_repeat, _), rows in groups.items() if is_repeat == wanted)
            for wanted in (False, True)
        )
        failures, again = [*rows, *distinct], list(repeats)
        failed = {row.task for row in chain(failures, again) if row.cause}
        passes.sort(key=lambda row: row.task not in failed)
        contrasts = {row.task: row for row in reversed(passes) if row.task in failed}
        return Ranked(failures, again, passes, list(reversed(contrasts.values())))


def _gist(trial: Trial) -> int:
    """Where the model never replied, only the error tells one task's trial from another's."""
    if not trial.steps:
        return hash((trial.cause, _SERIAL.sub("", trial.detail[:500])))
    return hash((trial.cause, trial.detail, trial.task))


def _in_turn(groups: Iterable[list[Row]]) -> Iterator[Row]:
    return islice(filter(None, chain.from_iterable(zip_longest(*groups))), ROWS)


def table_of(rows: Iterable[Row], **rest: object) -> tuple[str, int]:
    """The document of as many rows as fit, and their number."""
    pool, packed = Pool(), []
    for row in rows:
        if pool.size > ROW_BYTES:
            break
        packed.append(row.packed(pool))
    return pool.document(rows=packed, **rest), len(packed)


def facets(summary: Summary) -> list[Facet]:
    components: Counter[str] = Counter()
    causes: Counter[str] = Counter()
    for each in summary["failures"]:
        components[each["component"]] += each["count"]
        causes[each["cause"]] += each["count"]
    tags = [(tag, tag) for tag in sorted(summary["tags"])[:TAGS]]
    return [
        ("component", "Any component", _commonest_first(components)),
        ("cause", "Any cause", _commonest_first(causes)),
        ("tag", "Any tag", tags),
    ]


def _commonest_first(counts: Counter[str]) -> list[tuple[str, str]]:
    return [(name, name) for name, _ in counts.most_common()]


def stories_of(reading: Reading, rows: Ranked) -> Stories:
    stories = Stories([reading], len(rows.distinct))
    # Some passes come before the repeats, since a failure is easier to read beside a success.
    for row in chain(rows.distinct, rows.contrasts, rows.passes[:_EARLY_PASSES], rows.repeats):
        if stories.is_full:
            return stories
        stories.add(0, row)
    end = stories.size + PASS_BYTES
    for row in rows.passes[:PASSES]:
        if stories.is_full or stories.size > end:
            break
        stories.add(0, row)
    return stories


def found(reading: Reading, wanted: Mapping[str, str]) -> str:
    """The table for one filter, out of a run that is too long for the page to filter by itself."""
    words, count = wanted.get("q", "").lower().split(), 0
    ranking, first = Ranking(reading), list[Trial]()
    for record in reading.bundle.records.current_json():
        if _passes(record, wanted) and (not words or _says(reading, record, words)):
            count += 1
            ranking.add(trial := Trial.from_json(record))
            if trial.task == wanted.get("q") and len(first) < ROWS:
                first.append(trial)
    return table_of(ranking.ranked(first), total=count)[0]


def _passes(record: Json, wanted: Mapping[str, str]) -> bool:
    facets = {
        "show": ("all", "passed" if record["outcome"] == "passed" else "failures"),
        "component": (record["component"],),
        "cause": (record["cause"],),
        "tag": record["tags"],
    }
    return all(wanted[key] in values for key, values in facets.items() if wanted.get(key))


def _says(reading: Reading, record: Json, words: list[str]) -> bool:
    if len(words) > 1 and re.fullmatch(r"#\d+", words[-1]):
        return f"{record['task']} #{record['trial']}".lower().split() == words
    trial = Trial.from_json(record)
    row = reading.row(trial)
    texts = (
        row.task,
        reading.question(trial),
        row.cause,
        row.answer,
        row.gold,
        row.detail,
        *row.tags,
    )
    said = "\n".join(filter(None, texts)).lower()
    return all(word in said for word in words)
