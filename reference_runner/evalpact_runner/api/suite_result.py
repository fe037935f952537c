"""How each contract of a suite ended."""

from collections import Counter
from pathlib import Path
from typing import Literal

from attrs import frozen

from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.api.printing import Printed
from evalpact_runner.shapes import Summary
from evalpact_runner.stats.summary import gates_missed

Status = Literal["ran", "resumed", "kept", "incomplete", "refused", "error", "not-run"]


@frozen
class SuiteRun:
    """One contract of a suite. A `kept` one was finished already, and sent nothing."""

    name: str
    contract: Path
    status: Status
    bundle: Path | None = None
    summary: Summary | None = None
    reason: str = ""
    """Why it has no score, with the fix."""

    @property
    def score(self) -> float | None:
        return self.summary["score"] if self.summary else None

    @property
    def gates_missed(self) -> bool:
        return bool(self.summary and gates_missed(self.summary))

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "contract": str(self.contract),
            "status": self.status,
            "bundle": str(self.bundle) if self.bundle else None,
            "score": self.score,
            "interval": self.summary["interval"] if self.summary else None,
            "gates_missed": self.gates_missed,
            "reason": self.reason or None,
        }

    def figures(self) -> str:
        if self.summary is None or self.score is None:
            return self.status
        counts, interval = self.summary["counts"], self.summary["interval"]
        parts = [f"{self.score:.3f}"]
        if interval:
            parts.append(f"[{interval[0]:.3f}, {interval[1]:.3f}]")
        parts.append(plural(counts["planned"], "trial"))
        if counts["unscored"]:
            parts.append(f"{counts['unscored']:,} unscored")
        if by_route := self.summary["components"].get("route"):
            parts.append(f"{by_route:,} lost to the route")
        if self.gates_missed:
            parts.append("a gate is missed")
        if self.status != "ran":
            parts.append(self.status)
        return "  ".join(parts)


@frozen(repr=False)
class SuiteResult(Printed):
    """How a suite ended. `folder` holds its bundles, and goes into `table`."""

    folder: Path
    runs: tuple[SuiteRun, ...]
    bases: tuple[Path, ...] = ()
    """The files that others extend, and that are no whole contract."""

    def to_json(self) -> Json:
        return {
            "folder": str(self.folder),
            "runs": [run.to_json() for run in self.runs],
            "bases": list(map(str, self.bases)),
        }

    def text(self) -> str:
        width = max(len(run.name) for run in self.runs)
        lines = [f"{run.name:<{width}}  {run.figures()}" for run in self.runs]
        # Contracts that share a route or a base fail alike, so each reason is given once.
        names_by_reason: dict[str, list[str]] = {}
        for run in self.runs:
            if run.reason:
                names_by_reason.setdefault(run.reason, []).append(run.name)
        for reason, names in names_by_reason.items():
            lines += ["", f"{', '.join(names)}:", reason]
        counts = Counter(run.status for run in self.runs)
        ended = ", ".join(f"{count} {status}" for status, count in counts.items())
        lines += ["", f"{plural(len(self.runs), 'contract')}: {ended}. Bundles in {self.folder}"]
        if self.bases:
            lines.append(f"only bases, so not run: {', '.join(map(str, self.bases))}")
        return "\n".join(lines)
