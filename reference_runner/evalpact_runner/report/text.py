"""A run's summary as text for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from evalpact.diagnostics import quoted
from evalpact.phrases import listed, plural
from evalpact.resources import Json, metrics
from evalpact_runner.report.score_caveats import score_caveats
from evalpact_runner.report.shares import share as share
from evalpact_runner.report.tags import CREDIT, tags_shown
from evalpact_runner.shapes import (
    CorrectedScore,
    FailureCount,
    FailureExample,
    Figures,
    JudgedGate,
    ModelSpent,
    RoleSpent,
    Summary,
)
from evalpact_runner.stats.correction import FEWEST_LABELS
from evalpact_runner.stats.models import settings_of

MODEL_MEANS = 'component "model" means that no other cause was found'
RERUN = "a rerun of failed tasks, and no estimate of the score"
ID_LENGTH = 300
_SHOWN = 12
_DETAIL = 110


def summary_text(summary: Summary, *, brief: bool = False) -> str:
    """If `brief`, what a success took and how long the model took are left out."""
    lines = [_headline(summary), *_failures(summary)]
    details = [
        *((label, [tasks]) for label, tasks in rerun_rows(summary)),
        ("partial credit", _named(summary["metrics"], **CREDIT)),
        *_caveats(summary),
        *_trouble(summary),
        *_repeats(summary),
        *_calls(summary),
        *_checks(summary),
        *_cost(summary["usage"]),
        *(() if brief else _effort(summary["metrics"])),
        *_models(summary),
    ]
    rows = [(label, "; ".join(parts)) for label, parts in details if parts]
    lines += table(rows, indent="")
    lines += _tags(summary)
    lines += table([[_gate(gate)] for gate in summary["gates"]], indent="")
    if summary["counts"]["unscored"] and any(gate["met"] is False for gate in summary["gates"]):
        lines.append("  (an unscored trial counts against a gate)")
    return "\n".join(lines)


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    """Line up columns. A cell stays on its line, whatever text it holds."""
    cells = [[cell.replace("\n", " ").replace("\t", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def with_interval(value: float | None, interval: Sequence[float] | None, sign: str = "") -> str:
    if value is None or interval is None:
        return "none"
    return f"{share(value, sign)} [{share(interval[0], sign)}, {share(interval[1], sign)}]"


def shortened(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 3] + "..."


def both_ends(text: str, length: int) -> str:
    """Shortened in the middle, since names often differ at their ends."""
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length // 2]}…{line[-(length // 2) :]}"


def contrasted(texts: Sequence[str], length: int) -> list[str]:
    """Shortened, each from just before the word at which they part."""
    lines = [" ".join(text.split()) for text in texts]
    if len(set(lines)) < 2 or max(map(len, lines)) <= length:
        return [shortened(line, length) for line in lines]
    same = next(n for n, signs in enumerate(zip_longest(*lines)) if len(set(signs)) > 1)
    start = max(lines[0].rfind(" ", 0, max(same - 8, 0)) + 1, same - length // 2)
    return [shortened(f"...{line[start:]}" if start > 3 else line, length) for line in lines]


def gate_rule(gate: JudgedGate) -> tuple[str, str]:
    """The figure that a gate watches, and what it must be."""
    name = gate["metric"] + (f" at k = {gate['k']}" if gate["k"] else "")
    name += f" for tag {gate['tag']}" if gate["tag"] else ""
    limits = {"at least": gate["min"], "at most": gate["max"]}
    return name, " and ".join(f"{how} {n}" for how, n in limits.items() if n is not None)


def correction_text(found: CorrectedScore) -> str:
    labels, unused = plural(found["labels"], "ruling"), found["unused_rulings"]
    gap = f" Rule on item {found['next_item']} to bring in more of the other {unused:,}."
    if not (unused and found["labels"]):
        gap = ""
    if found["score"] is None:
        return (
            f"No corrected score: it needs {FEWEST_LABELS} rulings on a random sample, as "
            f"adjudicate export --sample makes, and has {found['labels']:,}."
        ) + gap
    return (
        f"Corrected for the grader's errors, the score is "
        f"{with_interval(found['score'], found['interval'])}, from {labels} on a random sample, "
        f"of which {found['disagreements']:,} went against the grader.{gap}"
    )


def tasks_counted(figures: Figures) -> str:
    clusters = f" in {plural(figures['clusters'], 'cluster')}" if "clusters" in figures else ""
    return plural(figures["tasks"], "task") + clusters


def credit_text(figures: Figures) -> str:
    """The partial credit of a run or of a tag. Empty if no check gave any."""
    return ", ".join(_named(figures["metrics"], **CREDIT))


def tag_score(tag: Figures) -> str:
    if tag["score"] is not None:
        return with_interval(tag["score"], tag["interval"])
    counts = {"unscored": tag["counts"]["unscored"], "unsupported": tag["counts"]["unsupported"]}
    bounds = ", so {} to {}".format(*map(share, tag["bounds"])) if tag["bounds"] else ""
    return f"no score: {''.join(_counted(counts))}{bounds}"


def rerun_rows(summary: Summary) -> list[tuple[str, str]]:
    """Which tasks of a rerun now pass, and which still fail."""
    if "rerun" not in summary:
        return []
    rerun = summary["rerun"]
    return [
        (label, listed([shortened(task, 80) for task in tasks], _SHOWN))
        for label, tasks in (("now pass", rerun["now_pass"]), ("still fail", rerun["still_fail"]))
        if tasks
    ]


def failure_names(failure: FailureCount) -> str:
    """The check's own names for these failures, each with its count."""
    names = failure.get("names", {})
    return ", ".join(f"{shortened(name, 60)} ({count:,})" for name, count in names.items())


def _headline(summary: Summary) -> str:
    counts, trials = summary["counts"], summary["trials_per_task"]
    scored = plural(counts["passed"] + counts["failed"], "trial")
    others = {outcome: counts[outcome] for outcome in ("unsupported", "unscored")}
    tally = ", ".join([f"{counts['passed']:,} of {scored} passed", *_counted(others)])
    if rerun := summary.get("rerun"):
        fixed = f"{len(rerun['now_pass']):,} of {plural(counts['planned'] // trials, 'task')}"
        tally = ", ".join([tally, *_counted({"pending": counts["pending"]})])
        return f"no score for a rerun: {fixed} now pass   {tally}"
    if counts["pending"]:
        pending = f"{counts['pending']:,} of {plural(counts['planned'], 'trial')} pending"
        return f"no score: {pending}   so far {tally}"
    if not counts["passed"] + counts["failed"]:
        return f"no score: no trial was scored   {tally}"
    if summary["score"] is None:
        coverage, needed = share(summary["coverage"] or 0), summary["min_coverage"]
        return f"no score: coverage {coverage} is below grader.min_coverage = {needed}   {tally}"
    line = f"score {with_interval(summary['score'], summary['interval'])}   {tally}"
    if "clusters" in summary:
        line += f"   {tasks_counted(summary)}"
    if trials == 1:
        return line
    short = summary["metrics"]["tasks_short_of_k"][str(trials)]
    which = "every scored trial" if short else f"all {trials:,} trials"
    always = summary["metrics"]["tasks_always_passed"]
    return f"{line}   {which}: {always:,} of {plural(summary['tasks'], 'task')}"


def _failures(summary: Summary) -> list[str]:
    failures = summary["failures"]
    width = max((len(f"{each['count']:,}") for each in failures), default=0)
    rows = [
        (
            f"{each['count']:>{width},}",
            each["component"],
            each["cause"] + ("" if each["outcome"] == "failed" else f" ({each['outcome']})"),
            _example(each["example"]),
        )
        for each in failures
    ]
    lines = []
    for line, failure in zip(table(rows), failures, strict=True):
        lines.append(line)
        if names := failure_names(failure):
            lines.append(f"  {'':{width}}  the check calls them: {names}")
    return lines + ([f"  ({MODEL_MEANS})"] if "model" in summary["components"] else [])


def _example(example: FailureExample) -> str:
    where = f"{shortened(example['task'], ID_LENGTH)} #{example['trial']}"
    return f"{where}: {shortened(example['detail'], _DETAIL)}" if example["detail"] else where


Rows = Iterator[tuple[str, list[str]]]


def _caveats(summary: Summary) -> Rows:
    rows: defaultdict[str, list[str]] = defaultdict(list)
    for each in score_caveats(summary):
        if each.label:
            rows[each.label].append(f"{each.claim} {each.quote}".strip())
    return ((label, [" ".join(sentences)]) for label, sentences in rows.items())


def _trouble(summary: Summary) -> Rows:
    metrics = summary["metrics"]
    rates = {
        "of trials had a reply cut off": metrics["truncation_rate"],
        "of requests ended in a route error": metrics["route_error_rate"],
    }
    yield "trouble", [f"{100 * rate:.3g}% {what}" for what, rate in rates.items() if rate]
    if curve := metrics["submission_curve"]:
        ends = f"first {share(curve[0])}, final {share(summary['score'] or 0)}"
        yield "submissions", [ends, f"after each {shortened(' '.join(map(share, curve)), 80)}"]


def _repeats(summary: Summary) -> Rows:
    metrics = summary["metrics"]
    ks = [k for k, value in metrics["pass_at_k"].items() if value is not None]
    if len(ks) < 2:
        return
    if len(ks) > 5:
        ks = [k for k in ks[:-1] if k in ("1", "2", "5", "10", "100", "1000")] + ks[-1:]
    yield "any of k", ["  ".join(f"pass@{k} {share(metrics['pass_at_k'][k])}" for k in ks)]
    yield "all of k", ["  ".join(f"pass^{k} {share(metrics['pass_all_k'][k])}" for k in ks)]
    passes = metrics["score_by_pass"]
    parts = [
        f"from {share(min(passes))} to {share(max(passes))}",
        f"{plural(metrics['tasks_never_passed'], 'task')} never passed",
    ]
    if short := metrics["tasks_short_of_k"][ks[-1]]:
        parts.append(f"{plural(short, 'task')} had fewer than {ks[-1]} scored trials")
    yield "passes", parts


def _calls(summary: Summary) -> Rows:
    if not (diagnosis := summary["diagnosis"]):
        return
    rates = _named(summary["metrics"], tool_call_precision="precision")
    rates += _named(summary["metrics"], argument_accuracy="argument accuracy")
    yield "tool calls", _counted(diagnosis["calls"]) + rates
    parts = _counted(diagnosis["signatures"])
    if clean := diagnosis["ended_cleanly"]:
        failures = plural(diagnosis["failures"], "failure")
        parts.append(f"{clean:,} of {failures} ended cleanly, and so looked like success")
    yield "signatures", parts


def _checks(summary: Summary) -> Rows:
    for name, check in summary["checks"].items():
        parts = _named(
            check,
            mean_share="mean share",
            mean_reward="mean reward",
            macro_pass_rate="mean over classes",
            macro_f1="Macro-F1",
        )
        if parts or len(summary["checks"]) > 1:
            held = f"held in {share(check['pass_rate'])} of {check['graded']:,} graded"
            yield f"check {name}", [held, *parts]


def _effort(figures: Json) -> Rows:
    rows: defaultdict[str, list[str]] = defaultdict(list)
    for key, metric in metrics().items():
        if "x-line" in metric and figures.get(key) is not None:
            row, form = metric["x-line"]
            rows[row].append(form.format(figures[key]))
    yield from rows.items()


def _cost(usage: dict[str, RoleSpent]) -> Rows:
    if any(spend["cost"] is not None for spend in usage.values()):
        costs = {role: spend["cost"] for role, spend in usage.items()}
        yield "cost", [f"{r} {'unknown' if c is None else f'{c:.6g}'}" for r, c in costs.items()]


def _models(summary: Summary) -> Rows:
    models = list(summary.get("models", {}).items())
    for name, used in models[:_SHOWN]:
        yield f"model {shortened(name, 60)}", model_use(used)
    if len(models) > _SHOWN:
        yield "models", [f"and {len(models) - _SHOWN:,} more: see --json"]


def model_use(used: ModelSpent) -> list[str]:
    """What one of an outside agent's models took, and the settings that it was sent."""
    parts = [plural(used["requests"] or 0, "request")]
    if used["input_tokens"] is not None and used["output_tokens"] is not None:
        parts.append(f"{used['input_tokens']:,} tokens in, {used['output_tokens']:,} out")
    if used["cost"] is not None:
        parts.append(f"cost {used['cost']:.6g}")
    settings = [f"{key} = {quoted(value)}" for key, value in settings_of(used).items()]
    return [*parts, shortened(", ".join(settings), _DETAIL)] if settings else parts


def _tags(summary: Summary) -> list[str]:
    tags = tags_shown(summary)
    rows = [
        (both_ends(tag, 40), tag_score(each), tasks_counted(each), credit_text(each))
        for tag, each in tags[:_SHOWN]
    ]
    more = [f"  and {len(tags) - _SHOWN:,} more: see --json"] if len(tags) > _SHOWN else []
    return ["by tag, lowest first", *table(rows), *more] if rows else []


def _gate(gate: JudgedGate) -> str:
    name, needs = gate_rule(gate)
    if gate["met"] is None:
        return f"gate not judged, as the run has no score: {name} must be {needs}"
    value = "unknown" if gate["value"] is None else f"{gate['value']:.6g}"
    return f"gate {'met' if gate['met'] else 'MISSED'}: {name} is {value}, and must be {needs}"


def _named(figures: Mapping[str, Any], **labels: str) -> list[str]:
    known = {label: figures[k] for k, label in labels.items() if figures.get(k) is not None}
    return [f"{label} {share(value)}" for label, value in known.items()]


def _counted(counts: dict[str, int]) -> list[str]:
    parts = [f"{count:,} {name}" for name, count in counts.items() if count]
    return [", ".join(parts)] if parts else []
