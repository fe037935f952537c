"""The preflight's findings as lines of text."""

from collections.abc import Sequence

from evalpact.rig import Finding

_MARKS = {"supported": "✓", "inconclusive": "?", "unsupported": "✗"}
_TASKS_NAMED = 5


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
            more = len(finding.tasks) - _TASKS_NAMED
            rest = f" and {more:,} more" if more > 0 else ""
            lines.append(f"{margin}tasks: {', '.join(finding.tasks[:_TASKS_NAMED])}{rest}")
        if finding.fix and finding.verdict != "supported":
            lines.append(f"{margin}fix: {finding.fix}")
    return "\n".join(lines)


def _matters(finding: Finding) -> bool:
    return finding.verdict == "unsupported" or (
        finding.verdict == "inconclusive" and finding.required
    )


def _owner(finding: Finding) -> str:
    side = finding.role not in (None, "model")
    return f"{finding.role}'s route" if side and finding.component == "route" else finding.component
