"""A bundle's trials as a table: a flat dict for each, with one type to a column."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property

from attrs import asdict

from evalpact.contract.load import load_stored
from evalpact.contract.schema.nodes import member
from evalpact.contract.types import Contract, Gold
from evalpact.errors import InputError
from evalpact.rig.reference import answer_text
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.story import transcript
from evalpact_runner.report.tags import CREDIT
from evalpact_runner.report.text import RERUN
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Event
from evalpact_runner.stats.credit import credit_of

Row = dict[str, str | int | float | bool | None]

_OF_TRIAL = ("task_id", "trial", "reward", "outcome", "component", "cause", "detail", "tags")
"""The first three are those that `import csv` reads."""
_OF_USAGE = ("requests", "retries", "input_tokens", "output_tokens", "cost", "seconds")
_ONLY_IF_REQUESTED = ("requests", "retries", "seconds")
_FRACTIONS = ("reward", "cost", "seconds")
_TYPED_BY = 100
"""polars takes each column's type from so many rows, and refuses a later value if it saw none."""


class Table:
    def __init__(self, bundle: StoredBundle, notice: Callable[[str], None]) -> None:
        self._bundle, self._notice = bundle, notice

    @cached_property
    def columns(self) -> list[str]:
        checks = member(self._bundle.contract, "grader", "checks") or ()
        of_checks = dict.fromkeys(f"check.{check['name']}" for check in checks)
        clustered = False
        for trial in self._bundle.trials():
            of_checks |= dict.fromkeys(_of_checks(trial))
            clustered = clustered or trial.cluster is not None
        columns = [*_OF_TRIAL, "steps", *_OF_USAGE, *CREDIT]
        if self._bundle.plan.rerun:
            columns.append("note")
        if clustered:
            columns.append("cluster")
        return [*columns, "prompt", "reply", "gold", "failure", *sorted(of_checks)]

    def rows(self) -> Iterator[Row]:
        """In the order in which the trials ended."""
        bundle = self._bundle
        untraced: Iterator[tuple[Trial, list[Event]]] = ((trial, []) for trial in bundle.trials())
        for trial, events in bundle.records.traced() if bundle.has_transcripts else untraced:
            found = of_record(trial) | self._texts(trial, events) | {"note": RERUN}
            yield {column: found.get(column) for column in self.columns}

    def for_frames(self) -> list[Row]:
        """In the order of the tasks, but a column's first value is never out of polars' sight."""
        places = self._bundle.places
        rows = sorted(self.rows(), key=lambda row: (places[str(row["task_id"])], row["trial"]))
        firsts = {
            next((n for n, row in enumerate(rows) if row[column] is not None), 0)
            for column in self.columns
        }
        if max(firsts) < _TYPED_BY:
            return rows
        return [rows[n] for n in sorted(range(len(rows)), key=lambda n: n not in firsts)]

    def _texts(self, trial: Trial, events: list[Event]) -> Row:
        if contract := self._contract:
            prompt, gold = contract.task(trial.task).prompt, _gold_text(contract.gold[trial.task])
            return {"prompt": prompt, "reply": _reply(events), "gold": gold}
        # Imported results have what the other tool kept, and a public export has none of these.
        opening = [e.text for e in transcript(events) if e.kind == "user" and e.step == 0]
        golds = (member(check.data, "gold") for check in trial.checks)
        return {
            "prompt": opening[-1] if opening else None,
            "reply": _reply(events),
            "gold": next((answer_text(gold) for gold in golds if gold is not None), None),
        }

    @cached_property
    def _contract(self) -> Contract | None:
        if (document := self._bundle.contract) is None or self._bundle.is_harness:
            return None
        try:
            return load_stored(document, self._bundle.folder / layout.INPUTS)
        except InputError as error:  # As when the tasks need an extra that is not installed.
            self._notice(f"the rows have no gold, since the tasks cannot be read here:\n{error}")
            return None


def of_record(trial: Trial) -> Row:
    """The cells that a trial's record gives."""
    row: Row = {
        "task_id": trial.task,
        "trial": trial.trial,
        "reward": trial.score,
        "outcome": trial.outcome,
        "component": trial.component,
        "cause": trial.cause,
        "detail": trial.detail,
        "tags": ", ".join(trial.tags),
        "steps": trial.steps,
        "cluster": trial.cluster,
        "failure": trial.failure,
    }
    if usage := trial.usage:
        known = (name for name in _OF_USAGE if usage.requests or name not in _ONLY_IF_REQUESTED)
        row |= {name: getattr(usage, name) for name in known}
    for name in _FRACTIONS:
        if isinstance(whole := row.get(name), int):
            row[name] = float(whole)
    return row | dict(zip(CREDIT, credit_of(trial), strict=True)) | _of_checks(trial)


def _of_checks(trial: Trial) -> Row:
    row: Row = {}
    for check in trial.checks:
        row[f"check.{check.name}"] = check.passed
        for name, value in (("share", check.share), ("reward", check.reward)):
            if value is not None:
                row[f"check.{check.name}.{name}"] = float(value)
    return row


def _reply(events: list[Event]) -> str | None:
    """The answer that was handed to the grader or, if there was none, the model's last words."""
    handed: list[str] = [event["answer"] for event in events if event["event"] == "work"]
    if handed and handed[-1]:
        return handed[-1]
    own = [event for event in events if event.get("to") == "model"]
    texts = {event["number"]: event["text"] for event in own if event["event"] == "message"}
    replies = [texts.get(event["message"], "") for event in own if event["event"] == "reply"]
    return next(reversed(replies or handed), None)


def _gold_text(gold: Gold) -> str | None:
    """A gold that is an answer alone is that answer. Any other is JSON."""
    given = asdict(gold, filter=lambda field, value: value not in (None, ()))
    if not gold.no_change:
        del given["no_change"]
    if list(given) == ["answer"]:
        return answer_text(gold.answer)
    return json.dumps(given, ensure_ascii=False) if given else None
