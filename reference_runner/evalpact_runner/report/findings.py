"""The preflight's findings as lines of text."""

from collections.abc import Mapping, Sequence

from evalpact.phrases import listed, plural
from evalpact.preflight import PreflightReport
from evalpact.preflight.plan import Planned
from evalpact.rig import Finding
from evalpact_runner.shapes import RoleSpent

_MARKS = {"supported": "✓", "inconclusive": "?", "unsupported": "✗"}


def findings_text(findings: Sequence[Finding], *, everything: bool) -> str:
    """One line for each finding, with its fix. Without `everything`, what is fine is left out."""
    shown = [f for f in findings if everything or _matters(f)]
    owners = [_owner(finding) for finding in shown]
    owner_width = max(map(len, owners), default=0)
    name_width = max((len(finding.capability) for finding in shown), default=0)
    margin = " " * (owner_width + 6)
    lines = []
    for owner, finding in zip(owners, shown, strict=True):
        optional = finding.verdict == "unsupported" and not finding.required
        mark = "!" if optional else _MARKS[finding.verdict]
        evidence = " ".join(finding.evidence.split())
        lines.append(
            f"  {mark} {owner:{owner_width}}  {finding.capability:{name_width}}  {evidence}"
        )
        if finding.tasks and finding.verdict == "unsupported":
            lines.append(f"{margin}tasks: {listed(finding.tasks, 5)}")
        if finding.fix and finding.verdict != "supported":
            lines.append(f"{margin}fix: {finding.fix}")
    return "\n".join(lines)


def verdict_text(report: PreflightReport, tasks: int) -> str:
    if report.verdict == "refused":
        lacking = any(f.required and f.verdict == "unsupported" for f in report.findings)
        why = "" if lacking else ', as route.on_inconclusive is "refuse"'
        return f"preflight refused: no task was sent{why}"
    open_ = sum(f.required and f.verdict == "inconclusive" for f in report.findings)
    aside = f": {len(report.set_aside):,} of {plural(tasks, 'task')} set aside"
    doubts = f", with {plural(open_, 'finding')} inconclusive" if open_ else ""
    return f"preflight {report.verdict}{aside if report.set_aside else ''}{doubts}"


def spend_text(report: PreflightReport) -> str:
    """What the probes themselves used, on each route."""
    lines = []
    for role, spent in report.routes.items():
        parts = [plural(spent.requests, "request")]
        if spent.input_tokens and spent.output_tokens is not None:
            parts.append(f"{spent.input_tokens:,} input and {spent.output_tokens:,} output tokens")
        if spent.cost is not None:
            parts.append(f"cost {spent.cost:.4f}")
        if spent.proven:
            parts.append(f"confirming a proof of {spent.proven}")
        whose = "" if role == "model" else f" of the {role}'s route"
        lines.append(f"probes{whose}: {', '.join(parts)}")
    return "\n".join(lines)


def spent_text(report: PreflightReport, usage: Mapping[str, RoleSpent]) -> str:
    """The requests and tokens of the trials, by role, and of the preflight."""
    parts = [
        _spent(role, used["requests"] or 0, [used["input_tokens"], used["output_tokens"]])
        for role, used in usage.items()
    ]
    return _with_preflight(parts, report)


def regrade_spent_text(report: PreflightReport, sent: Mapping[str, tuple[int, int | None]]) -> str:
    """`sent` has the requests and tokens of each role that a regrade could ask."""
    parts = [_spent(role, requests, [tokens]) for role, (requests, tokens) in sent.items()]
    return _with_preflight(parts or ["no request"], report)


def _with_preflight(parts: list[str], report: PreflightReport) -> str:
    if probed := report.routes.values():
        tokens = [count for each in probed for count in (each.input_tokens, each.output_tokens)]
        parts.append(_spent("preflight", sum(each.requests for each in probed), tokens))
        if proven := [each.proven for each in probed if each.proven]:
            parts[-1] += f", with a proof of {min(proven)[:16].replace('T', ' ')} UTC"
    return f"spent: {'; '.join(parts)}"


def _spent(who: str, requests: int, tokens: Sequence[int | None]) -> str:
    counted = "" if None in tokens else f" and {plural(sum(filter(None, tokens)), 'token')}"
    return f"{who} {plural(requests, 'request')}{counted}"


def plan_text(planned: Sequence[Planned]) -> str:
    rows = [("route", "probe", "requests", "input, about", "output, at most")]
    figures = [(each.requests, each.input_tokens, each.output_tokens) for each in planned]
    names = [*((each.role, each.capability) for each in planned), ("total", "")]
    totals = tuple(map(sum, zip(*figures, strict=True)))
    for (role, name), (requests, read, written) in zip(names, [*figures, totals], strict=True):
        rows.append((role, name, f"{requests:,}", f"{read:,}", f"{written:,}"))
    width = max(len(row[1]) for row in rows)
    lines = [f"  {a:5}  {b:{width}}  {c:>8}  {d:>12}  {e:>15}" for a, b, c, d, e in rows]
    costs = [each.cost for each in planned]
    cost = (
        "set route.price to see the cost"
        if None in costs
        else f"cost at most about {sum(filter(None, costs)):.4f}"
    )
    heading = "preflight plan: nothing was sent. A fault or a retry takes more requests"
    return "\n".join([heading, *lines, cost])


def _matters(finding: Finding) -> bool:
    return finding.verdict == "unsupported" or (
        finding.verdict == "inconclusive" and finding.required
    )


def _owner(finding: Finding) -> str:
    side = finding.role not in (None, "model")
    return f"{finding.role}'s route" if side and finding.component == "route" else finding.component
