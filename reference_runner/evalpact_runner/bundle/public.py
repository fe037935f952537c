"""A copy of a bundle that can be published when the tasks cannot."""

from pathlib import Path

from attrs import asdict, evolve

from evalpact.contract.digests import digest
from evalpact.resources import Json
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.writer import Page, Writer, new_bundle
from evalpact_runner.results import CheckResult, Trial
from evalpact_runner.shapes import Summary
from evalpact_runner.stats.betting import Against

WITHHELD = ("contract", "inputs", "gold", "traces", "diffs", "evidence", "host")
_WITHHELD = "withheld"


def export_public(bundle: StoredBundle, out: Path, page: Page) -> Summary:
    """Keep outcomes, counts and digests, and no free text."""
    bundle.require_intact()
    bundle.require_traces("withhold")

    def begin(writer: Writer) -> None:
        for prefix, records in (("", bundle.records), (layout.SECOND_PASS, bundle.second_records)):
            if records:
                trial_writer = writer.trial_writer(prefix, traced=False)
                for trial in records.current():
                    trial_writer.add(_public_trial(trial), [], {})
        if rulings := [each | {"reason": _WITHHELD} for each in bundle.rulings()]:
            writer.append(layout.RULINGS, rulings)
        writer.append(layout.PLANNED, bundle.lines(layout.PLANNED, "planned"))
        writer.write(layout.PREFLIGHT, _public_preflight(bundle.preflight or {}))
        if bundle.against:
            writer.write(layout.BASELINE, asdict(_public_against(bundle.against)))
        writer.write(layout.RUN, _public_head(bundle))

    with new_bundle(out, Encoder(), begin) as writer:
        return writer.seal(page)


def _public_trial(trial: Trial) -> Trial:
    checks = (
        CheckResult(
            c.name, c.passed, c.cause, share=c.share, reward=c.reward, decided_by=c.decided_by
        )
        for c in trial.checks
    )
    # The reasons name the calls and arguments of the reference solution.
    diagnosis = trial.diagnosis and evolve(trial.diagnosis, reasons=())
    names = tuple(sorted({each.partition(" = ")[0] for each in trial.overridden}))
    return evolve(
        trial,
        cluster=trial.cluster and _unnamed(trial.cluster),
        detail="",
        checks=tuple(checks),
        diagnosis=diagnosis,
        overridden=names,
    )


def _unnamed(cluster: str) -> str:
    """A cluster's name may be a task's text."""
    return digest(cluster)[:16]


def _public_against(against: Against) -> Against:
    old = against.baseline
    baseline = evolve(
        old,
        clusters={task: _unnamed(name) for task, name in old.clusters.items()},
        gone=[evolve(each, cluster=each.cluster and _unnamed(each.cluster)) for each in old.gone],
    )
    return evolve(against, baseline=baseline, edits=())


def _public_preflight(report: Json) -> Json:
    hidden: Json = {"evidence": _WITHHELD, "fix": None, "exchanges": []}
    aside = report["set_aside"].items()
    return {
        "verdict": report["verdict"],
        "findings": [finding | hidden for finding in report["findings"]],
        "set_aside": {task: why | {"detail": _WITHHELD} for task, why in aside},
        "routes": {},
        "fingerprint": report.get("fingerprint"),
        "tools": [],
        "exchanges": [],
    }


def _public_head(bundle: StoredBundle) -> Json:
    run: Json = {**bundle.run}
    kept = ("format", "id", "name", "digest", "digests", "plan", "started")
    optional = ("grading_rules", "trace_rules", "aggregates", "subset")
    return {
        **dict.fromkeys(run),
        **{key: run[key] for key in (*kept, *optional) if key in run},
        "kind": "public",
        # A local model is named by its folder.
        "model": Path(run["model"]).name
        if run["model"].startswith(("/", ".", "~"))
        else run["model"],
        "options": {key: run["options"][key] for key in ("limit", "tasks", "concurrency")},
        "versions": {"evalpact": run["versions"]["evalpact"]},
        "parent": bundle.digest,
        "withheld": WITHHELD,
    }
