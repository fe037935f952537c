"""Reading a bundle. It runs none of the bundle's code, and changes nothing."""

import os
import shlex
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from sys import intern
from typing import cast

import cattrs
from attrs import evolve

from evalpact.contract.compact import Numbering
from evalpact.contract.load import load_stored
from evalpact.contract.stored import migrated
from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.archive import unpack
from evalpact_runner.bundle.layout import DamagedBundle, json_lines, read_json, validated
from evalpact_runner.bundle.manifest import file_digest, mismatches
from evalpact_runner.bundle.records import Records
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Decision, Event, RunHeader, Summary
from evalpact_runner.stats.betting import Against
from evalpact_runner.stats.summary import Plan, summarise
from evalpact_runner.stats.system import system_of
from evalpact_runner.stats.verdict import planned_verdict


class StoredBundle:
    def __init__(self, folder: Path, path: Path | None = None) -> None:
        self.folder = folder
        self.path = path or folder
        """As the user named it, which may be a zip file."""
        self.name = self.path.stem if self.path.is_file() else folder.resolve().name
        self.run = cast(RunHeader, self._document(layout.RUN, "run"))
        self.plan = cattrs.structure(self.run["plan"], Plan)
        if self.plan.planned > layout.MOST_TRIALS:
            raise DamagedBundle(f"the run plans more than {layout.MOST_TRIALS:,} trials")

    @property
    def has_traces(self) -> bool:
        """False for a public export and for imported results."""
        return bool(self.run["kind"] == "run")

    @property
    def is_harness(self) -> bool:
        """Its results are imported from a harness that ran under its contract."""
        return self.run["kind"] == "imported" and self.run["digest"] is not None

    @property
    def has_transcripts(self) -> bool:
        """Imported results have them if the other tool kept them. They cannot be replayed."""
        is_imported = self.run["kind"] == "imported"
        return self.has_traces or (is_imported and (self.folder / layout.TRACES).is_file())

    @property
    def grading_rules(self) -> int:
        """The version of the rules that gave its verdicts."""
        return int(self.run.get("grading_rules", 1))

    @property
    def trace_rules(self) -> int:
        """The version under which its oldest trial ran. A regrade leaves that as it is."""
        return min(int(self.run.get("trace_rules", GRADING_RULES)), self.grading_rules)

    @cached_property
    def digest(self) -> str | None:
        """The SHA-256 of the manifest. None while the bundle is not sealed."""
        manifest = self.folder / layout.MANIFEST
        return file_digest(manifest) if manifest.is_file() else None

    @cached_property
    def contract(self) -> Json | None:
        if not (self.has_traces or self.is_harness):
            return None
        stored = read_json(self.folder, layout.CONTRACT)
        document = migrated(stored, self.grading_rules) if isinstance(stored, dict) else stored
        contract: Json = validated(document, "contract", layout.CONTRACT)
        return contract

    @cached_property
    def preflight(self) -> Json | None:
        if self.run["digest"] is None:
            return None
        report = self._document(layout.PREFLIGHT, "preflight")
        findings = [{"role": None, "fix": None} | each for each in report["findings"]]
        return {"set_aside": {}} | report | {"findings": findings}

    @cached_property
    def audit(self) -> Json | None:
        is_there = (self.folder / layout.AUDIT).exists()
        return self._document(layout.AUDIT, "audit") if is_there else None

    @cached_property
    def against(self) -> Against | None:
        """None unless it was run against a baseline."""
        if not (self.folder / layout.BASELINE).exists():
            return None
        against = cattrs.structure(self._document(layout.BASELINE, "baseline"), Against)
        scores, trials = against.baseline.scores, against.baseline.trials
        named = chain(*against.order, against.baseline.passing or (), against.baseline.route_failed)
        if scores.keys() != trials.keys() or any(task not in scores for task in named):
            raise DamagedBundle(f"{layout.BASELINE} lacks a task's score or trials")
        return against

    @cached_property
    def records(self) -> Records:
        return Records(self.folder, "", self.places, self.plan.trials)

    @cached_property
    def second_records(self) -> Records | None:
        if not (self.folder / layout.SECOND_PASS / layout.TRIALS).exists():
            return None
        return Records(self.folder, f"{layout.SECOND_PASS}/", self.places, self.plan.trials)

    @cached_property
    def places(self) -> Numbering:
        """The planned tasks, each with its place in the order."""
        places = Numbering()
        for n, line in enumerate(self.lines(layout.PLANNED, "planned")):
            if places.add(line["task"]) != n or (n + 1) * self.plan.trials > layout.MOST_TRIALS:
                raise DamagedBundle(f"{layout.PLANNED} repeats a task, or plans too many trials")
        return places

    def forget(self) -> None:
        """Let go of what was read of the records, which have changed or are needed no more."""
        for name in ("digest", "records", "second_records", "places"):
            vars(self).pop(name, None)

    def trials(self) -> Iterator[Trial]:
        """The current record of each trial that has ended."""
        return self.records.current()

    def route_failures(self) -> Iterator[Trial]:
        """The trials that a second pass may run again."""
        return (t for t in self.trials() if (t.outcome, t.component) == ("failed", "route"))

    def traces(self, wanted: set[tuple[str, int]]) -> Iterator[tuple[tuple[str, int], list[Event]]]:
        return self.records.traces(wanted) if self.has_transcripts else iter(())

    def blob(self, digest: str) -> bytes:
        path = self.folder / layout.BLOBS / digest
        if not (digest.isalnum() and path.is_file()):
            raise DamagedBundle(f"{layout.BLOBS}/{digest} is missing")
        return path.read_bytes()

    def summary(self) -> Summary:
        """The first pass, recomputed from the records."""
        return summarise(self.trials(), self.plan, self.places)

    @property
    def digests(self) -> dict[str, str]:
        """By component. Imported results have none."""
        return self.run["digests"] or {}

    def verdict(self) -> Decision | None:
        """Of the first pass against its baseline, if it has one."""
        if self.against is None:
            return None
        return planned_verdict(self.against, system_of(self.name, self.trials(), self.plan))

    def second_pass(self) -> Summary | None:
        """The summary with each trial that was run again in place of its first pass."""
        if self.second_records is None:
            return None
        again = {(trial.task, trial.trial): trial for trial in self.second_records.current()}
        return summarise((again.get((t.task, t.trial), t) for t in self.trials()), self.plan)

    def adjudicated(self) -> Summary | None:
        """The summary with the latest ruling on each trial in place of the grader's verdict."""
        if not (rulings := self.latest_rulings()):
            return None
        ruled = (_ruled(t, rulings.get((t.task, t.trial, t.attempt))) for t in self.trials())
        return summarise(ruled, self.plan)

    def latest_rulings(self) -> dict[tuple[str, int, int], Json]:
        """By task, trial and attempt."""
        return {(r["task"], r["trial"], r["attempt"]): r for r in self.rulings()}

    def rulings(self) -> Iterator[Json]:
        if (self.folder / layout.RULINGS).exists():
            yield from self.lines(layout.RULINGS, "ruling")

    def log(self) -> Iterator[Json]:
        return self.lines(layout.LOG, "log") if self.has_traces else iter(())

    def task_digests(self) -> dict[str, str]:
        planned = self.lines(layout.PLANNED, "planned")
        # Interned, so that bundles of the same tasks share them.
        return {intern(line["task"]): intern(line["digest"]) for line in planned if line["digest"]}

    def lines(self, name: str, schema: str) -> Iterator[Json]:
        for number, line in enumerate(json_lines(self.folder, name), 1):
            yield validated(line, schema, f"{name}, line {number},")

    def require_traces(self, purpose: str) -> Json:
        """The resolved contract, for a command that needs all that a run recorded."""
        if self.is_harness:
            raise InputError(
                f"{self.name} holds a harness's own results, with no tasks or grader to {purpose}",
                "see docs/harnesses.md for the commands that take such a bundle",
            )
        if self.contract is None:
            kind = "a public export" if self.run["kind"] == "public" else "imported results"
            raise InputError(
                f"{self.name} holds {kind}, with no contract or traces to {purpose}",
                "use the bundle that evalpact run wrote",
            )
        return self.contract

    def require_intact(self, *, allow_unsealed: bool = False) -> None:
        if self.digest:
            if problem := next(mismatches(self.folder, allow_torn=allow_unsealed), None):
                raise DamagedBundle(f"{self.name} does not match its manifest: {problem}")
        elif not allow_unsealed:
            raise InputError(
                f"{self.name} has no manifest: its run did not end",
                f"finish it with: evalpact resume {shlex.quote(str(self.path))}",
            )

    @contextmanager
    def loaded_contract(self, overrides: Sequence[str] = ()) -> Iterator[Contract]:
        """The contract over a copy of its inputs, since a program may write beside itself."""
        document = self.contract or self.require_traces("run")
        with tempfile.TemporaryDirectory(prefix="evalpact-") as scratch:
            root = Path(scratch) / layout.INPUTS
            if (self.folder / layout.INPUTS).is_dir():
                shutil.copytree(self.folder / layout.INPUTS, root)
            root.mkdir(exist_ok=True)
            contract = load_stored(document, root, overrides)
            # A launched server or a local model is named from where the contract first lay.
            source = Path(self.run["source"] or "").parent / layout.CONTRACT
            yield evolve(contract, source=source) if source.parent.is_dir() else contract

    def _document(self, name: str, schema: str) -> Json:
        document: Json = validated(read_json(self.folder, name), schema, name)
        return document


def _ruled(trial: Trial, ruling: Json | None) -> Trial:
    if ruling is None or ruling["outcome"] == trial.outcome:
        return trial
    if ruling["outcome"] == "passed":
        return evolve(trial, outcome="passed", score=1.0, cause=None, component=None, detail="")
    cause = {"cause": "review.rejected", "component": "model", "detail": ruling["reason"]}
    return evolve(trial, outcome="failed", score=0.0, **cause)


def is_bundle(path: Path) -> bool:
    if path.is_dir():
        if (path / "contract.toml").exists() and not (path / layout.PLANNED).exists():
            return False  # A contract's folder, whose data may have a manifest of its own.
        return (path / layout.RUN).exists() or (path / layout.MANIFEST).exists()
    return path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))


@contextmanager
def bundle_folder(path: Path) -> Iterator[Path]:
    """The folder of a bundle, unpacked if need be, once it is known to be safe to read."""
    with tempfile.TemporaryDirectory(prefix="evalpact-") as scratch:
        folder = unpack(path, Path(scratch)) if path.is_file() and is_bundle(path) else path
        if not (folder.is_dir() and is_bundle(folder)):
            what = "is not a bundle" if path.exists() else "does not exist"
            raise InputError(f"{path} {what}", _what_was_meant(path))
        layout.files_in(folder)
        _refuse_newer(folder)
        yield folder


def _what_was_meant(path: Path) -> str:
    if path.is_file() and is_bundle(path.parent):
        return f"name its folder, {path.parent}"
    if (path / "contract.toml").is_file() or (path.suffix == ".toml" and path.is_file()):
        return f"a run of this contract makes one: evalpact run {shlex.quote(str(path))}"
    if inside := sorted(path.glob(f"*/{layout.RUN}")):
        return f"name one of the bundles in it, such as {inside[-1].parent}"
    return (
        "name a folder that evalpact run wrote, its zip, or one arm of a sweep; "
        "evalpact import makes a bundle of other results"
    )


def _refuse_newer(folder: Path) -> None:
    for name in (layout.MANIFEST, layout.RUN):
        try:
            head = read_json(folder, name)
        except DamagedBundle:
            continue  # Whoever reads the file next reports it.
        for key, known in (("format", layout.FORMAT), ("grading_rules", GRADING_RULES)):
            version = head.get(key) if isinstance(head, dict) else None
            if isinstance(version, int | float) and version > known:
                raise InputError(
                    f"the bundle has {key} {version}, and this evalpact reads up to {known}",
                    "install a newer evalpact",
                )


@contextmanager
def open_bundle(path: str | os.PathLike[str]) -> Iterator[StoredBundle]:
    """Open a bundle's folder, or a zip file of it."""
    given = Path(path)
    with bundle_folder(given) as folder:
        yield StoredBundle(folder, given)
