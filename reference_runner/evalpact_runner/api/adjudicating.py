"""Review that is blind by construction: a reviewer's files are built from traces, not records."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from textwrap import indent

from attrs import asdict, frozen

from evalpact.contract.tasks.sheets import Sheet, plain_name
from evalpact.contract.types import Contract, Gold
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact.rig.submit import SUBMIT
from evalpact_runner.bundle import layout, provenance
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.bundle.review import correction, item_name
from evalpact_runner.bundle.submitted_files import write_submitted
from evalpact_runner.bundle.verify import require_verified
from evalpact_runner.bundle.writer import Writer, open_writer, require_free
from evalpact_runner.report.page import run_page
from evalpact_runner.report.story import transcript
from evalpact_runner.results import Trial
from evalpact_runner.scaffolds.replies import RECORDED
from evalpact_runner.shapes import CorrectedScore, Event, Summary

SHEET = "rulings.csv"
_COLUMNS = ("item", "ruling", "reviewer", "reason")
_RULINGS = {"pass": "passed", "passed": "passed", "fail": "failed", "failed": "failed"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@frozen
class Selection:
    tasks: Sequence[str] = ()
    tags: Sequence[str] = ()
    sample: int | None = None


def export_review(bundles: Sequence[StoredBundle], selection: Selection, out: Path) -> int:
    """Write one text file for each chosen trial, and a sheet to fill in. Return how many."""
    require_free(out)
    for bundle in bundles:
        bundle.require_traces("review")
        require_verified(bundle)
    if unknown := [t for t in selection.tasks if not any(t in b.places for b in bundles)]:
        raise InputError(f"no bundle has a task {unknown[0]!r}", "correct --task")
    names = sorted({item_name(b, trial) for b in bundles for trial in _chosen(b, selection)})
    names = names[: selection.sample]
    if not names:
        raise InputError("no trial that was sent to a model matches", "widen --task or --tag")
    out.mkdir(parents=True, exist_ok=True)
    items = dict(item for bundle in bundles for item in _items(bundle, set(names)))
    # Every name goes from every page: one that stayed would show which model did not write it.
    models = _any_of({name for item in items.values() for name in item.models})
    for name in names:  # In shuffled order, so that the files' times say nothing either.
        item = items[name]
        (out / f"{name}.txt").write_text(models.sub("[model]", item.page), encoding="utf-8")
        write_submitted(item.bundle, item.handed_in, out / name)
    with (out / SHEET).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([_COLUMNS, *([name, "", "", ""] for name in names)])
    return len(names)


def _chosen(bundle: StoredBundle, selection: Selection) -> Iterator[Trial]:
    for trial in bundle.trials():
        named = not selection.tasks or trial.task in selection.tasks
        tagged = not selection.tags or any(tag in trial.tags for tag in selection.tags)
        if trial.steps and named and tagged:
            yield trial


@frozen
class _Item:
    bundle: StoredBundle
    page: str
    models: set[str]
    handed_in: list[Event]


def _items(bundle: StoredBundle, names: set[str]) -> Iterator[tuple[str, _Item]]:
    with bundle.loaded_contract() as contract:
        for trial, events in bundle.records.traced():
            if (name := item_name(bundle, trial)) in names:
                served = (e["model"] for e in events if e["event"] == "reply" and e["model"])
                handed_in = [event for event in events if event["event"] == "work"][-1:]
                page = _page(contract, contract.gold[trial.task], events)
                yield name, _Item(bundle, page, {contract.model.id, *served}, handed_in)


def _any_of(models: set[str]) -> re.Pattern[str]:
    """A model may give its name without its owner's."""
    names = sorted(models | {Path(name).name or name for name in models}, key=len, reverse=True)
    return re.compile(rf"(?i)(?<!\w)({'|'.join(map(re.escape, names))})(?!\w)")


def _page(contract: Contract, gold: Gold, events: list[Event]) -> str:
    # Errors and notes name the route, the system message names the scaffold, and what the
    # submit tool returns is a verdict, which later messages repeat.
    shown = [event for event in events if event["event"] not in ("error", "retry", "note")]
    submits = (event for event in shown if event.get("tool") == SUBMIT.name)
    graded = contract.budget.submissions > 1
    verdicts = [event["result"] for event in submits if graded and event["status"] == "ok"]
    entries = [("user", e["details"]["prompt"]) for e in events if e.get("kind") == RECORDED]
    for entry in transcript(shown):
        if entry.kind not in ("system", "reasoning"):
            text = entry.text
            for verdict in verdicts:
                text = text.replace(verdict, "(handed in)")
            entries.append((entry.title, text))
    reference = {
        key: value
        for key, value in asdict(gold).items()
        if value or (key == "answer" and value is not None)
    }
    sections = [
        ("goal", contract.spec.goal),
        *entries,
        ("reference", json.dumps(reference, indent=2, ensure_ascii=False)),
    ]
    page = "\n".join(f"{title}\n{indent(text, '    ')}\n" for title, text in sections)
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], page)


@frozen
class Applied:
    bundle: str
    rulings: int
    first_pass: Summary
    adjudicated: Summary | None
    corrected: CorrectedScore | None


def apply_rulings(folders: Sequence[Path], sheet: Path, reviewer: str | None) -> list[Applied]:
    """Add a filled-in sheet to the bundles that it was exported from, and seal them again."""
    rulings = _read_sheet(sheet / SHEET if sheet.is_dir() else sheet, reviewer)
    with ExitStack() as stack:
        matched = []
        for folder in {folder.resolve(): folder for folder in folders}.values():
            bundle = stack.enter_context(open_bundle(folder))
            writer = stack.enter_context(open_writer(folder, Encoder()))
            bundle.require_traces("review")
            bundle.require_intact()
            named = ((item_name(bundle, trial), trial) for trial in bundle.trials())
            matched.append((bundle, writer, {name: t for name, t in named if name in rulings}))
        if strays := [name for name in rulings if not any(name in each for *_, each in matched)]:
            raise InputError(
                f"item {strays[0]} is no current trial of these bundles",
                "name every bundle that the review was exported from. "
                "If a resume has mended the trial since, take out its row",
            )
        return [
            _add(bundle, writer, [(trial, rulings[name]) for name, trial in found.items()])
            for bundle, writer, found in matched
        ]


def _add(bundle: StoredBundle, writer: Writer, rulings: list[tuple[Trial, Json]]) -> Applied:
    """A ruling that already stands is left out, so a sheet can be applied as it fills up."""
    standing, added = bundle.latest_rulings(), []
    for trial, ruling in rulings:
        if not ruling.items() <= standing.get((trial.task, trial.trial, trial.attempt), {}).items():
            key = {"task": trial.task, "trial": trial.trial, "attempt": trial.attempt}
            added.append(key | ruling | {"at": provenance.now()})
    if added:
        previous = bundle.digest
        writer.unseal()
        writer.log("rulings", previous=previous, count=len(added))
        writer.append(layout.RULINGS, added)
        writer.seal(run_page)
    return Applied(
        str(bundle.path), len(added), bundle.summary(), bundle.adjudicated(), correction(bundle)
    )


def _read_sheet(path: Path, reviewer: str | None) -> dict[str, Json]:
    rulings: dict[str, Json] = {}
    for line, row in Sheet(path, wanted=["item", "ruling"]):
        if isinstance(row, InputError):
            raise row
        cells = {plain_name(column): text.strip() for column, text in row.items()}
        item, ruling, who, reason = (cells.get(column, "") for column in _COLUMNS)
        where = f"{path}, line {line}"
        if not (ruling or reason):
            continue  # Not reviewed.
        if ruling.lower() not in _RULINGS:
            raise InputError(f"{where}: the ruling is {ruling!r}", "write pass or fail")
        if not (who or reviewer):
            raise InputError(f"{where} has no reviewer", "fill in the column, or give --reviewer")
        if not reason:
            raise InputError(f"{where} has no reason", "say why, in a few words")
        if item.lower() in rulings:
            raise InputError(f"{where} rules on {item} a second time", "keep one row for it")
        rulings[item.lower()] = {
            "outcome": _RULINGS[ruling.lower()],
            "reviewer": who or reviewer,
            "reason": reason,
        }
    if not rulings:
        raise InputError(f"{path} holds no ruling", "write pass or fail in the ruling column")
    return rulings
