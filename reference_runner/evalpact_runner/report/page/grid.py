"""The trials that a page embeds. Its size and its memory are bounded, however long the run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import TypeVar

from attrs import frozen

from evalpact.resources import Json
from evalpact_runner.bundle.reader import Bundle
from evalpact_runner.report.page.caveats import explained, on_page
from evalpact_runner.report.story import story
from evalpact_runner.results import Trial

T = TypeVar("T")
Key = tuple[str, int]

CELLS = 20_000
STORIES = 300
STORY_CHARACTERS = 40_000
ALL_STORY_CHARACTERS = 2_000_000
DETAIL_CHARACTERS = 1_000_000
_ENTRY = 4_000
_DETAIL = 240


@frozen
class Grid:
    data: Json
    """For the page's script."""
    trials: int
    stories: int
    cut: int
    """Stories with a part left out."""


def grid_of(bundle: Bundle, summary: Json) -> Grid:
    examples = {(f["example"]["task"], f["example"]["trial"]) for f in summary["failures"]}
    cells = _Cells(examples, _tasks_shown(bundle, summary))
    for record in bundle.records.current_json():
        cells.add(record)
    stories = _stories(bundle, cells.candidates())
    tasks = sorted(cells.tasks.items(), key=lambda item: (_mean(item[1]), item[0]))
    data = {
        "trials": summary["trials_per_task"],
        "pending": summary["counts"]["pending"] > 0,
        "kinds": [_kind(*kind) for kind in cells.kinds],
        "tasks": [[task, cells.tags[task], sorted(rows)] for task, rows in tasks],
        "stories": stories,
    }
    return Grid(data, cells.count, len(stories), sum(each["cut"] for each in stories))


def _in_turn(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """One from each group, then the next from each, so that no rare cause is crowded out."""
    return (each for each in chain.from_iterable(zip_longest(*groups)) if each is not None)


def _tasks_shown(bundle: Bundle, summary: Json) -> set[str] | None:
    """None stands for all of them, which saves a pass over the records."""
    if summary["counts"]["planned"] - summary["counts"]["pending"] <= CELLS:
        return None
    left = CELLS // summary["trials_per_task"]
    by_cause: defaultdict[str | None, dict[str, None]] = defaultdict(dict)
    for record in bundle.records.current_json():
        if len(like := by_cause[record["cause"]]) < left:
            like[record["task"]] = None
    passing = by_cause.pop(None, {})
    examples = [each["example"]["task"] for each in summary["failures"]]
    ranked = dict.fromkeys(chain(examples, _in_turn(by_cause.values()), passing))
    return set(islice(ranked, max(left, len(set(examples)))))


Cell = tuple[int, int, float | None, str]
Kind = tuple[str, str | None, str | None]


class _Cells:
    def __init__(self, examples: set[Key], shown: set[str] | None) -> None:
        self._examples, self._shown = examples, shown
        self._by_cause: defaultdict[str | None, list[Json]] = defaultdict(list)
        self._room = DETAIL_CHARACTERS
        self.tasks: defaultdict[str, list[Cell]] = defaultdict(list)
        self.tags: dict[str, list[str]] = {}
        self.kinds: dict[Kind, int] = {}
        self.count = 0

    def add(self, record: Json) -> None:
        """A record stays as JSON, since few of them are needed as a whole `Trial`."""
        task, number, cause = record["task"], int(record["trial"]), record["cause"]
        is_example = (task, number) in self._examples
        wanted = self._shown is None or task in self._shown
        if not is_example and not (wanted and self.count < CELLS):
            return
        detail = _clipped(record["detail"], _DETAIL) if self._room > 0 or is_example else ""
        self._room -= len(detail)
        kind = self.kinds.setdefault(
            (record["outcome"], record["component"], cause), len(self.kinds)
        )
        self.tasks[task].append((number, kind, record["score"], detail))
        self.tags[task] = record["tags"]
        self.count += 1
        like = self._by_cause[cause]
        if is_example:
            like.insert(0, record)
        elif len(like) < STORIES:
            like.append(record)

    def candidates(self) -> list[Trial]:
        """The trials whose stories are worth the most, best first."""
        passed = self._by_cause.pop(None, [])
        # A few passes come early, since a failure is easier to read beside a success.
        few = STORIES // 20
        ranked = chain(_in_turn([*self._by_cause.values(), passed[:few]]), passed[few:])
        return list(map(Trial.from_json, islice(ranked, STORIES)))


def _mean(cells: list[Cell]) -> float:
    return sum(cell[2] or 0 for cell in cells) / len(cells)


def _kind(outcome: str, component: str | None, cause: str | None) -> Json:
    advice = on_page(" ".join(explained(cause))) if cause else ""
    return {"outcome": outcome, "component": component, "cause": cause, "advice": advice}


def _stories(bundle: Bundle, trials: list[Trial]) -> list[Json]:
    wanted = {(trial.task, trial.trial): trial for trial in trials}
    told = {key: _story(wanted[key], events) for key, events in bundle.traces(set(wanted))}
    kept, left = [], ALL_STORY_CHARACTERS
    for key in filter(told.__contains__, wanted):
        left -= len(str(told[key]))
        if left < 0:
            break
        kept.append(told[key])
    return kept


def _story(trial: Trial, events: list[Json]) -> Json:
    whole = story(trial, events)
    entries: list[tuple[str, str, str]] = [
        (e.kind, _clipped(e.title, _DETAIL), _clipped(e.text, _ENTRY)) for e in whole
    ]
    cut = any(len(entry.text) > _ENTRY for entry in whole)
    # The task is at the start and the verdict at the end, so it is the middle that goes.
    head, tail = _fitting(entries), _fitting(reversed(entries))
    if (dropped := len(entries) - head - tail) > 0:
        gap = ("gap", f"{dropped:,} of {len(entries):,} entries are left out here", "")
        entries, cut = [*entries[:head], gap, *entries[len(entries) - tail :]], True
    return {
        "task": trial.task,
        "trial": trial.trial,
        "entries": entries,
        "cut": cut,
        "stages": [[name, stage.status, stage.seconds] for name, stage in trial.stages.items()],
    }


def _fitting(entries: Iterable[tuple[str, str, str]]) -> int:
    """How many entries fit in half of a story."""
    left, count = STORY_CHARACTERS // 2, 0
    for entry in entries:
        left -= sum(map(len, entry))
        if left < 0:
            break
        count += 1
    return count


def _clipped(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]} [… {len(text) - 2 * half:,} characters left out …] {text[-half:]}"
