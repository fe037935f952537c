"""A run as Markdown for a pull request.

Text from a bundle appears only as code, where no markup, link or mention takes effect.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from evalpact.phrases import plural
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.report.page import caveats
from evalpact_runner.report.page.figures import figure_groups
from evalpact_runner.report.printable import printable
from evalpact_runner.report.tags import tags_shown
from evalpact_runner.report.text import (
    MODEL_MEANS,
    credit_text,
    rerun_rows,
    share,
    shortened,
    tag_score,
    tasks_counted,
    with_interval,
)
from evalpact_runner.report.verdict_text import shown_diff, verdict_lines
from evalpact_runner.shapes import Comparison, Decision, Edit, Pair, Summary
from evalpact_runner.stats.verdict_words import sentence

# With these, the whole stays far below the 65,536 characters that a comment on GitHub may have.
_ROWS = 15
_IN_VIEW = 3
_DOUBTS = ("bad", "doubt")
_FIGURES = 30
_TEXT = 200
_ANSWER = 800


def markdown_lines(bundle: StoredBundle, summary: Summary) -> Iterator[str]:
    """With a verdict, only what bears on it is in view, so that it fits on one screen."""
    verdict, doubts = bundle.verdict(), caveats.caveats(bundle, summary)
    if verdict:
        beside = caveats.beside_verdict(verdict, summary)
        blocks = [
            *_against_baseline([verdict]),
            f"**{beside}**" if beside else "",
            *_headline(bundle, summary),
            _bullets([_caveat(each) for each in doubts if each.level in _DOUBTS], _IN_VIEW),
            _folded("How far to trust it", _bullets([_caveat(each) for each in doubts])),
            _folded("What changed", _diffs(verdict.get("edits", []))),
            _folded("What to fix", "\n\n".join(_failures(summary))),
            _folded("By tag", _tags(summary)),
        ]
    else:
        blocks = [
            *_headline(bundle, summary),
            "**How far to trust it**",
            _bullets([_caveat(each) for each in doubts]),
            *_failures(summary),
            _folded("By tag", _tags(summary)),
            _folded("Figures", _figures(summary)),
            _folded("Six questions", _questions(bundle)),
        ]
    if digest := bundle.run["digest"]:
        blocks.append(f"Contract {_code(digest[:12])}")
    yield "\n\n".join(filter(None, blocks)) + "\n"


def comparison_markdown(comparison: Comparison) -> Iterator[str]:
    rows = [
        (_code(each["name"]), with_interval(each["score"], each["interval"]), f"{each['tasks']:,}")
        for each in comparison["systems"]
    ]
    notes = [each["message"] for each in (*comparison["warnings"], *comparison["clues"])]
    pairs = comparison["pairs"][: min(len(rows) - 1, _IN_VIEW)]
    blocks = [
        *_against_baseline(comparison["verdicts"]),
        _table(("Run", "Score", "Tasks"), rows),
        _bullets([*map(_gap, pairs), *(_code(note, _ANSWER) for note in notes)], 2 * _IN_VIEW),
        *(_folded("What changed", _diffs(pair["edits"], pair["second"])) for pair in pairs),
        _folded("By tag", _tag_differences(pairs)),
    ]
    yield "\n\n".join(filter(None, blocks)) + "\n"


def _against_baseline(verdicts: list[Decision]) -> Iterator[str]:
    yield f"### Verdict: {verdicts[0]['verdict']}"
    for each in verdicts[:_ROWS]:
        names = {"baseline": _code(each["baseline"]), "candidate": _code(each["candidate"])}
        yield sentence({**each, **names})
        yield _bullets(verdict_lines(each, lambda text: _code(text, 60)))


def _gap(pair: Pair) -> str:
    gap = with_interval(pair["difference"], pair["interval"], "+")
    names = f"{_code(pair['second'])} − {_code(pair['first'])}"
    return f"{names}: {gap}. {_code(pair['attribution'], _ANSWER)}"


def _tag_differences(pairs: Sequence[Pair]) -> str:
    rows = [
        (
            _code(each["tag"], 60),
            _code(pair["second"]),
            f"{share(each['first'])} → {share(each['second'])}",
            with_interval(each["difference"], each["interval"], "+"),
            f"{each['tasks']:,}",
        )
        for pair in pairs
        for each in pair["tags"]
    ]
    return _table(("Tag", "Run", "Score", "Difference", "Tasks"), rows)


def _diffs(edits: Sequence[Edit], run: str = "") -> str:
    blocks = []
    for edit in edits[:_IN_VIEW]:
        diff = "\n".join(line[:_TEXT] for line in shown_diff(edit, _ROWS))
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", diff)), default=0))
        where = f" in {_code(run)}" if run else ""
        blocks.append(f"{_code(edit['name'])} was {edit['change']}{where}")
        blocks.append(f"{fence}diff\n{diff}\n{fence}")
    rest = [f"{_code(edit['name'])} was {edit['change']}" for edit in edits[_IN_VIEW:]]
    return "\n\n".join(filter(None, [*blocks, _bullets(rest)]))


def _code(text: object, length: int = _TEXT) -> str:
    # Renderers disagree on an escaped bar in a table, so one that only looks like it stands in.
    line = shortened(printable(str(text)), length).replace("|", "\u2502")
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    pad = " " if "`" in line or line.endswith("\\") else ""
    return f"{fence}{pad}{line}{pad}{fence}" if line else ""


def _headline(bundle: StoredBundle, summary: Summary) -> Iterator[str]:
    counts, withheld = summary["counts"], caveats.withheld_because(summary)
    score = with_interval(summary["score"], summary["interval"])
    yield f"### {_code(bundle.run['name'])}: {'no score' if withheld else f'score {score}'}"
    scored = plural(counts["passed"] + counts["failed"], "trial")
    reach = withheld or f"The 95% interval is over {tasks_counted(summary)}."
    yield f"{counts['passed']:,} of {scored} passed. {reach}"
    lines = [
        f"{label}, beside that first pass: {with_interval(later['score'], later['interval'])}"
        for label, later in caveats.layers(bundle)
    ]
    lines += [
        f"{label.capitalize()}: {_code(tasks, _ANSWER)}" for label, tasks in rerun_rows(summary)
    ]
    if credit := credit_text(summary):
        lines.append(f"Partial credit: {credit}")
    for gate in sorted(summary["gates"], key=lambda gate: bool(gate["met"])):
        rule, value = caveats.gate_words(gate)
        state = {True: "Gate met", False: "**Gate missed**", None: "Gate"}[gate["met"]]
        lines.append(f"{state}: {_code(rule)}; {value}")
    yield _bullets(lines)


def _caveat(caveat: caveats.Caveat) -> str:
    return f"{caveat.claim} {_code(caveat.quote)}".strip()


def _failures(summary: Summary) -> Iterator[str]:
    if not (blame := caveats.component_shares(summary)):
        return
    part = f"{blame.count:,} of {blame.among}"
    yield f"**What to fix**: {_code(blame.component)} ({part}). {blame.fix}"
    rows = [
        (
            f"{each['count']:,}" + ("" if each["outcome"] == "failed" else f" {each['outcome']}"),
            _code(each["component"], 40),
            _code(each["cause"], 60),
            _code("{task} #{trial}".format_map(each["example"]), 80)
            + f" {_code(each['example']['detail'])}",
        )
        for each in summary["failures"]
    ]
    yield _table(("Trials", "Component", "Cause", "Example"), rows)
    if "model" in summary["components"]:
        yield f"The {MODEL_MEANS}."


def _tags(summary: Summary) -> str:
    rows = [
        (_code(tag, 60), tag_score(each), f"{each['tasks']:,}", credit_text(each))
        for tag, each in tags_shown(summary)
    ]
    width = 4 if any(row[3] for row in rows) else 3
    head = ("Tag", "Score, lowest first", "Tasks", "Partial credit")
    return _table(head[:width], [row[:width] for row in rows])


def _figures(summary: Summary) -> str:
    metrics, k = summary["metrics"], str(summary["trials_per_task"])
    repeats = {f"pass@{k}": metrics["pass_at_k"].get(k), f"pass^{k}": metrics["pass_all_k"].get(k)}
    rows = [(name, share(value)) for name, value in repeats.items() if value is not None]
    rows += [row for group in figure_groups(summary).values() for row in group]
    return _table(("Figure", "Value"), [(_code(name, 80), v) for name, v in rows], _FIGURES)


def _questions(bundle: StoredBundle) -> str:
    return _bullets([f"{q} {_code(answer, _ANSWER)}" for q, answer in caveats.questions(bundle)])


def _bullets(lines: Sequence[str], most: int = _ROWS) -> str:
    more = [f"and {len(lines) - most:,} more"] if len(lines) > most else []
    return "\n".join(f"- {line}" for line in [*lines[:most], *more])


def _table(head: Sequence[str], rows: Sequence[Sequence[str]], most: int = _ROWS) -> str:
    lines: Iterable[Sequence[str]] = [head, ["---"] * len(head), *rows[:most]]
    more = f"\n\nand {len(rows) - most:,} more" if len(rows) > most else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + more if rows else ""


def _folded(title: str, body: str) -> str:
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
