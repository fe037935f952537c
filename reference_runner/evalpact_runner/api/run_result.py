"""How a run, a resume, a regrade or a rerun ended."""

from collections.abc import Sequence
from pathlib import Path

from attrs import field, frozen

from evalpact.errors import InputError
from evalpact.preflight import PreflightReport
from evalpact.resources import Json
from evalpact.rig import Failure
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.reading import Report, caveat_lines, layer_lines, open_bundle
from evalpact_runner.api.wording import typed
from evalpact_runner.bundle import reader
from evalpact_runner.interchange.rows import Row
from evalpact_runner.report.findings import doubts, findings_text, refusal_text, spent_text
from evalpact_runner.report.page import caveats
from evalpact_runner.run.options import Ended
from evalpact_runner.shapes import Decision, Summary

_SHOWN = 20


@frozen(kw_only=True, repr=False)
class RunResult(Printed):
    """How a run ended. It can stand for its bundle in `compare`, `verify` and the rest."""

    preflight: PreflightReport
    report: Report | None = None
    """None if the preflight refused."""
    folder: Path | None = None
    halted: Failure | None = None
    """Why the run stopped with trials still pending."""
    changes: tuple[Json, ...] = ()
    """The verdicts that grading stored trials again has changed."""
    preface: tuple[str, ...] = field(default=(), eq=False)
    """What is said of those, before the summary."""

    @property
    def summary(self) -> Summary | None:
        """As `spec/schemas/` describes it. None if the preflight refused."""
        return self.report.summary if self.report else None

    @property
    def score(self) -> float | None:
        """None if the preflight refused, or if the run is incomplete."""
        return self.summary["score"] if self.summary else None

    @property
    def verdict(self) -> Decision | None:
        """None unless it was run against a baseline."""
        return self.report.verdict if self.report else None

    def rows(self) -> list[Row]:
        """A flat dict for each trial. See `Bundle.rows`."""
        return open_bundle(self).rows()

    def bundle_path(self) -> Path:
        if self.folder is None:
            raise InputError(f"there is no bundle, since the {self.text()}")
        return self.folder

    def to_json(self) -> Json:
        return self.report.to_json() if self.report else self.preflight.to_json()

    def text(self) -> str:
        if self.report is None:
            return refusal_text(self.preflight)
        return "\n".join([*self.preface, self.report.text(), *self.halt_lines()])

    def halt_lines(self) -> list[str]:
        """Why it stopped, and the way on."""
        resume = typed("resume", self.folder)
        if self.verdict and self.verdict["reason"] == "stopped":
            return [f"stopped early. For the whole score: {resume}"]
        if not self.halted:
            return []
        fix = [] if self.halted.code == "run.interrupted" else [f"  fix: {self.halted.cause.fix}"]
        if self.halted.cause.component == "scaffold":  # To mend it is to start another run.
            return [f"halted: {self.halted}", *fix]
        return [f"halted: {self.halted}", *fix, f"next: {resume}"]


def result_of(
    ended: Ended,
    changes: Sequence[Json] = (),
    preface: Sequence[str] = (),
    spent: str | None = None,
) -> RunResult:
    if ended.summary is None or ended.folder is None:
        return RunResult(preflight=ended.preflight)
    bundle = reader.StoredBundle(ended.folder)
    notes = [
        *layer_lines(bundle),
        *caveat_lines([*caveats.provenance(bundle), *caveats.of_audit(bundle)]),
        *caveat_lines(list(caveats.of_cost(bundle, ended.summary))),
    ]
    if findings := findings_text(doubts(ended.preflight.findings)):
        notes.append(f"the preflight's doubts:\n{findings}")
    if unseen := (bundle.contract or {}).get("grader", {}).get("not_checked"):
        notes.append(f"not checked: {'; '.join(unseen)}")
    untied = (bundle.run["imported"] or {}).get("untied")
    notes.append(spent or spent_text(ended.preflight, ended.summary["usage"], untied))
    notes.append(f"bundle {ended.folder}")
    return RunResult(
        preflight=ended.preflight,
        report=Report(
            summary=ended.summary, verdict=bundle.verdict(), notes=tuple(notes), is_brief=True
        ),
        folder=ended.folder,
        halted=ended.halted,
        changes=tuple(changes),
        preface=tuple(preface),
    )


def change_lines(changes: Sequence[Json]) -> list[str]:
    lines = []
    for change in changes[:_SHOWN]:
        before, after = verdict_text(change["before"]), verdict_text(change["after"])
        lines.append(f"  {change['task']} #{change['trial']}: {before} → {after}")
    if len(changes) > _SHOWN:
        lines.append("  changes.jsonl lists them all")
    return lines


def verdict_text(verdict: Json) -> str:
    partly = f" with {verdict['score']:.3g}" if verdict["score"] not in (None, 0, 1) else ""
    return f"{verdict['cause'] or verdict['outcome']}{partly}"
