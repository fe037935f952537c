"""Filling the templates, under a policy that lets a page run its own script and nothing else."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from attrs import frozen

from evalpact.diagnostics import audit_findings
from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.bundle import layout
from evalpact_runner.bundle.activity import is_being_written
from evalpact_runner.bundle.reader import StoredBundle, open_bundle
from evalpact_runner.bundle.review import correction
from evalpact_runner.report import audit_text, comparison_text, text, verdict_text
from evalpact_runner.report.page import caveats, figures, standings, trials
from evalpact_runner.report.page.flips import Flips
from evalpact_runner.report.page.reading import Reading
from evalpact_runner.report.page.templating import asset, new_environment, source_hash
from evalpact_runner.report.printable import printable
from evalpact_runner.report.tags import tags_shown
from evalpact_runner.shapes import Comparison, Summary

if TYPE_CHECKING:
    import jinja2

_SHARED_SCRIPTS = ("elements.js", "address.js", "story.js", "list.js")
_MOST_ROWS = 40


@frozen
class Served:
    """What a page must know to get its trials from `evalpact view`."""

    path: str
    version: str
    """It changes when a run goes on."""
    pages: list[tuple[str, str]]
    """Each with its path and its name."""


def run_page(bundle: StoredBundle, summary: Summary) -> str:
    return reported(Reading(bundle), summary)


def reported(
    reading: Reading,
    summary: Summary,
    served: Served | None = None,
    ranking: trials.Ranking | None = None,
) -> str:
    """A `ranking` has been given every trial already."""
    bundle, counts = reading.bundle, summary["counts"]
    if ranking is None:
        ranking = trials.Ranking(reading)
        for trial in bundle.trials():
            ranking.add(trial)
    examples = (failure["example"] for failure in summary["failures"])
    first = (bundle.records.find(each["task"], each["trial"]) for each in examples)
    rows = ranking.ranked(filter(None, first))
    data, listed = trials.table_of(
        rows,
        total=counts["planned"] - counts["pending"],
        trials=summary["trials_per_task"],
        pending=counts["pending"] > 0,
    )
    verdict = bundle.verdict()
    return _page(
        "run.html",
        script="run.js",
        served=served,
        data=data,
        listed=listed,
        stories=None if served else trials.stories_of(reading, rows),
        why_no_gold=reading.why_no_gold,
        has_transcripts=bundle.has_transcripts,
        verdict=verdict,
        beside_verdict=verdict and caveats.beside_verdict(verdict, summary),
        name=bundle.run["name"],
        run=bundle.run,
        contract=bundle.contract,
        audit=bundle.audit,
        findings=bundle.preflight["findings"] if bundle.preflight else None,
        questions=caveats.questions(bundle),
        summary=summary,
        facets=trials.facets(summary),
        tags=tags_shown(summary),
        withheld=caveats.withheld_because(summary),
        caveats=[each for each in caveats.caveats(bundle, summary) if not each.beside_score],
        corrected=correction(bundle),
        blamed=caveats.blamed(summary),
        is_running=bool(served and counts["pending"] and is_being_written(bundle.folder)),
        warning=caveats.suspect(bundle),
        components=caveats.by_component(summary["failures"]),
        layers=caveats.layers(bundle),
        groups=figures.figure_groups(summary),
    )


def comparison_page(comparison: Comparison, paths: Sequence[Path], at: Path | None = None) -> str:
    """`paths` are the systems' bundles, in their order. `at` is where the page will be written."""
    with ExitStack() as stack:
        readings = [Reading(stack.enter_context(open_bundle(path))) for path in paths]
        return compared(comparison, readings, reports=[_report_of(path, at) for path in paths])


def _report_of(bundle: Path, page: Path | None) -> str | None:
    """The address of a bundle's report, as seen from the page. A zip has none."""
    report = (bundle / layout.PAGE).resolve()
    if not report.is_file():
        return None
    if page is None:
        return report.as_uri()
    return quote(os.fsencode(os.path.relpath(report, page.resolve().parent)))


def compared(
    comparison: Comparison,
    readings: Sequence[Reading],
    served: Served | None = None,
    reports: Sequence[str | None] = (),
) -> str:
    if served:
        reports = [path for path, _ in served.pages[-len(readings) :]]
    flips = Flips(comparison, readings)
    data, listed = flips.table(reports)
    stories, told = (None, listed) if served else flips.stories()
    return _page(
        "comparison.html",
        script="comparison.js",
        served=served,
        data=data,
        listed=listed,
        flipped=sum(len(pair["lost"]) + len(pair["gained"]) for pair in comparison["pairs"]),
        stories=stories,
        told=told,
        has_transcripts=any(each.bundle.has_transcripts for each in readings),
        floors=[each.bundle.audit and each.bundle.audit["floor"] for each in readings],
        facets=flips.facets(),
        best=standings.best(comparison),
        pair_key=flips.pair_key,
        **comparison,
    )


def audit_page(audit: Json) -> str:
    return _page("audit.html", script="", audit=audit, words=audit_text, meanings=audit_findings())


def _page(template: str, script: str, served: Served | None = None, **values: Any) -> str:
    style = asset("page.css") + (asset("list.css") + asset("story.css") if script else "")
    script = script and "\n".join(map(asset, (*_SHARED_SCRIPTS, script)))
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; style-src {source_hash(style)}"
    )
    policy += f"; script-src {source_hash(script)}" if script else ""
    policy += "; connect-src 'self'; img-src data:" if served else ""
    values |= {"style": style, "script": script, "policy": policy, "served": served}
    html = _environment().get_template(template).render(values, most_rows=_MOST_ROWS)
    # A name that came from a file name may hold bytes that are not UTF-8.
    return html.encode(errors="backslashreplace").decode()


@cache
def _environment() -> "jinja2.Environment":
    environment = new_environment()
    environment.filters |= {
        "share": text.share,
        "with_interval": text.with_interval,
        "plural": plural,
        "credit": text.credit_text,
        "tag_score": text.tag_score,
        "rerun_rows": text.rerun_rows,
        "short": lambda words, length: printable(text.shortened(words, length)),
        "amount": figures.amount,
        "curve": figures.curve,
        "shown_values": comparison_text.shown_values,
        "cause_counts": comparison_text.cause_counts,
        "losses": comparison_text.losses,
        "if_open": comparison_text.if_open,
        "sentence": lambda words: words and f"{words[0].upper()}{words[1:]}.",
        "ceiling": figures.ceiling,
        "minus": lambda figures: figures.replace("-", "−"),
        "count": "{:,}".format,
        "percent": lambda part: f"{100 * part:.2f}%",
        "explained": caveats.explained,
        "ends": lambda words, length: printable(text.both_ends(words, length)),
        "clipped": lambda line, length: printable(line[:length] + ("…" if line[length:] else "")),
        "shown_diff": verdict_text.shown_diff,
        "verdict_lines": verdict_text.verdict_lines,
        "failure_names": text.failure_names,
        "route_failures": standings.route_failures,
        "is_moved_by_routes": standings.is_moved_by_routes,
        "linked_losses": standings.linked_losses,
        "gate_words": caveats.gate_words,
    }
    return environment
