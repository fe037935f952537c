"""What a page shows of one trial: its row in a table, and its story."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from operator import attrgetter
from typing import NamedTuple

from attrs import evolve

from evalpact.contract.load import load_stored
from evalpact.contract.schema.nodes import member
from evalpact.contract.types import Contract, Gold, Task
from evalpact.errors import InputError
from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact.rig.reference import answer_text
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.page.caveats import explained
from evalpact_runner.report.page.pool import Pool
from evalpact_runner.report.story import Entry, Later, story, transcript
from evalpact_runner.report.text import both_ends, share
from evalpact_runner.results import CheckResult, Trial
from evalpact_runner.stats.credit import credit_of

_CELL = 160
_DETAIL = 240
_QUESTIONS = 1_500_000
"""The characters that all of a page's questions share."""
_WHOLE = frozenset({None, 0, 1})


class Row(NamedTuple):
    task: str
    trial: int
    outcome: str
    cause: str | None
    component: str | None
    credit: str
    answer: str | None
    gold: str
    detail: str
    tags: tuple[str, ...]
    question: str

    def packed(self, pool: Pool) -> list[int]:
        """In the order that `trialOf` reads, in story.js."""
        said = (self.credit, self.answer, self.gold, self.detail, self.tags, self.question)
        return [self.trial, *map(pool.add, (self.task, self.kind, *said))]

    @property
    def kind(self) -> Json:
        return _kind(self.outcome, self.component, self.cause)


class Reading:
    """A bundle, with what its trials' rows and stories share."""

    def __init__(
        self,
        bundle: StoredBundle,
        gold: Mapping[str, Gold] | None = None,
        task: Callable[[str], Task] | None = None,
    ) -> None:
        """`task` gives a task by its id. What is not given is read from the bundle's task file."""
        self._given_gold, self._given_task = gold, task
        tasks = max(1, bundle.plan.planned // bundle.plan.trials)
        self._question_room = max(_CELL, _QUESTIONS // tasks)
        self.bundle = bundle
        self.why_no_gold = ""
        self._later = Later(bundle)

    def row(self, trial: Trial) -> Row:
        check = _reader(trial)
        return Row(
            trial.task,
            trial.trial,
            trial.outcome,
            trial.cause,
            trial.component,
            _credit(trial),
            None if check is None else _start(check.answer or "", _CELL),
            _start(self._gold(trial), _CELL),
            _start(trial.detail, _DETAIL),
            trial.tags,
            both_ends(self.question(trial), self._question_room),
        )

    def question(self, trial: Trial) -> str:
        """The task's prompt. Empty if the bundle does not hold it."""
        if self._given_task:
            return self._given_task(trial.task).prompt
        if self._contract:
            return (
                self._contract.task(trial.task).prompt if trial.task in self._contract.gold else ""
            )
        if not self.bundle.has_transcripts:
            return ""
        entries = transcript(self.bundle.records.trace_of(trial.task, trial.trial))
        return next((each.text for each in entries if each.kind == "user"), "")

    def story(self, trial: Trial) -> list[Entry]:
        """Whole, and with why it ended as it did at the start."""
        bundle, reader = self.bundle, _reader(trial)
        events = bundle.records.trace_of(trial.task, trial.trial) if bundle.has_transcripts else []
        entries = [Entry("ruling", "Afterwards", line) for line in self._later.about(trial)]
        if reader:
            entries.append(Entry("read", "Read as the answer", reader.answer or ""))
        if gold := self._gold(trial):
            entries.append(Entry("gold", "Gold", gold))
        if trial.detail and all(check.cause != trial.cause for check in trial.checks):
            entries.append(Entry("fault", "What happened", trial.detail))
        checks = (evolve(c, answer=None) if c is reader else c for c in trial.checks)
        return [*entries, *story(evolve(trial, checks=tuple(checks)), events), *_facts(trial)]

    def _gold(self, trial: Trial) -> str:
        if self.bundle.run["imported"]:
            return "\n".join(str(member(check.data, "gold") or "") for check in trial.checks)
        gold = self._golds.get(trial.task)
        return "\n".join(_gold_lines(gold)) if gold else ""

    @property
    def _golds(self) -> Mapping[str, Gold]:
        if self._given_gold is not None:
            return self._given_gold
        return self._contract.gold if self._contract else {}

    @cached_property
    def _contract(self) -> Contract | None:
        if not self.bundle.contract:
            return None
        try:
            return load_stored(self.bundle.contract, self.bundle.folder / layout.INPUTS)
        except InputError as error:  # As when the tasks need an extra that is not installed.
            self.why_no_gold = error.message if self._given_gold is None else ""
            return None


@cache
def _kind(outcome: str, component: str | None, cause: str | None) -> Json:
    advice = " ".join(explained(cause)) if cause else ""
    return {"outcome": outcome, "component": component, "cause": cause, "advice": advice}


def _reader(trial: Trial) -> CheckResult | None:
    """The check that read an answer. Of several, one that failed."""
    readers = [check for check in trial.checks if check.answer is not None]
    return min(readers, key=attrgetter("passed")) if readers else None


def _credit(trial: Trial) -> str:
    values = (trial.score, *credit_of(trial))
    if _WHOLE.issuperset(values):
        return ""
    given = zip(("score", "share", "reward"), values, strict=True)
    return ", ".join(f"{name} {share(value)}" for name, value in given if value and value != 1)


def _gold_lines(gold: Gold) -> Iterator[str]:
    if gold.answer is not None:
        yield answer_text(gold.answer)
    for call in gold.calls:
        yield f"{call.tool} {json.dumps(call.accepted or call.arguments, ensure_ascii=False)}"
    yield from filter(None, (gold.sql, *gold.rubric, gold.solution))
    if gold.gap:
        yield answer_text(gold.gap)
    if gold.no_change:
        yield "no change"


def _facts(trial: Trial) -> Iterator[Entry]:
    if trial.overridden:
        title = "The agent asked for these, and the contract's settings applied"
        yield Entry("fact", title, "\n".join(trial.overridden))
    if timed := [
        f"{name} {s.seconds:.2f} s" for name, s in trial.stages.items() if s.seconds >= 0.005
    ]:
        yield Entry("fact", "Time", ", ".join(timed))
    if (usage := trial.usage) and usage.requests:
        used = [plural(usage.requests, "request")]
        if usage.input_tokens and usage.output_tokens is not None:
            used.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
        if usage.throttled:
            used.append(f"{usage.throttled:,} more throttled, for {usage.throttled_s:.1f} s")
        yield Entry("fact", "Used", ", ".join(used))


def _start(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
