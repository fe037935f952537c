"""The preflight's findings as lines of text."""

from collections.abc import Mapping, Sequence

from evalpact.phrases import listed, plural
from evalpact.preflight import PreflightReport
from evalpact.preflight.plan import Planned
from evalpact.rig import Finding
from evalpact_runner.shapes import RoleSpent

_MARKS = {"supported": "✓", "inconclusive": "?", "unsupported": "✗"}


def findings_text(findings: Sequence[Finding]) -> str:
    """One line for each finding, with its fix."""
    owners = [_owner(finding) for finding in findings]
    owner_width = max(map(len, owners), default=0)
    name_width = max((len(finding.capability) for finding in findings), default=0)
    margin = " " * (owner_width + 6)
    lines = []
    for owner, finding in zip(owners, findings, strict=True):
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


def doubts(findings: Sequence[Finding]) -> list[Finding]:
    """What failed, and what the contract needs but could not be confirmed."""
    return [
        each
        for each in findings
        if each.verdict == "unsupported" or (each.verdict == "inconclusive" and each.required)
    ]


def preflight_text(report: PreflightReport, tasks: int) -> str:
    """The verdict and every finding. The probes that a route passed share one line."""
    passed: dict[str | None, list[str]] = {}
    rest = []
    for each in report.findings:
        if (each.component, each.verdict) == ("route", "supported"):
            passed.setdefault(each.role, []).append(each.capability)
        else:
            rest.append(each)
    routes = [
        Finding("route", "passed", "supported", ", ".join(dict.fromkeys(names)), role=role)
        for role, names in passed.items()
    ]
    return f"{_verdict(report, tasks)}\n{findings_text([*routes, *rest])}"


def refusal_text(report: PreflightReport) -> str:
    """Why a run was refused. The findings that had no part in it are only counted."""
    shown = doubts(report.findings)
    lines = [_refused(report), findings_text(shown)]
    if others := len(report.findings) - len(shown):
        lines.append(f"  (evalpact preflight also lists {plural(others, 'other finding')})")
    return "\n".join(lines)


def _refused(report: PreflightReport) -> str:
    lacking = any(f.required and f.verdict == "unsupported" for f in report.findings)
    why = "" if lacking else ', as route.on_inconclusive is "refuse"'
    return f"preflight refused: no task was sent{why}"


def _verdict(report: PreflightReport, tasks: int) -> str:
    if report.verdict == "refused":
        return _refused(report)
    aside = f": {len(report.set_aside):,} of {plural(tasks, 'task')} set aside"
    needed = [f.capability for f in doubts(report.findings) if f.verdict == "inconclusive"]
    unsure = f", but could not confirm {listed(list(dict.fromkeys(needed)))}" if needed else ""
    return f"preflight {report.verdict}{aside if report.set_aside else ''}{unsure}"


def spent_text(
    report: PreflightReport, usage: Mapping[str, RoleSpent], untied: Mapping[str, int] | None = None
) -> str:
    """The requests and tokens of the trials, by role, and of the preflight.

    `untied` has those of a harness that belong to no trial.
    """
    parts = [
        _spent(role, used["requests"] or 0, [used["input_tokens"], used["output_tokens"]])
        for role, used in usage.items()
        if used["requests"] or not untied
    ]
    if untied:
        parts.append(_spent("outside any sample", untied["requests"], [untied["tokens"]]))
    return _with_preflight(parts, report)


def regrade_spent_text(report: PreflightReport, sent: Mapping[str, tuple[int, int | None]]) -> str:
    """`sent` has the requests and tokens of each role that a regrade could ask."""
    parts = [_spent(role, requests, [tokens]) for role, (requests, tokens) in sent.items()]
    return _with_preflight(parts or ["no request"], report)


def _with_preflight(parts: list[str], report: PreflightReport) -> str:
    if probed := report.routes.values():
        tokens = [count for each in probed for count in (each.input_tokens, each.output_tokens)]
        parts.append(_spent("preflight", sum(each.requests for each in probed), tokens))
        if cost := sum(each.cost or 0 for each in probed):
            is_whole = all(each.cost is not None for each in probed)
            parts[-1] += f", cost {'' if is_whole else 'at least '}{cost:.4f}"
        if proven := [each.proven for each in probed if each.proven]:
            parts[-1] += f", reusing a proof of {min(proven)[:16].replace('T', ' ')} UTC"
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


def _owner(finding: Finding) -> str:
    side = finding.role not in (None, "model")
    return f"{finding.role}'s route" if side and finding.component == "route" else finding.component
