"""From findings to a verdict, and to the tasks that will not be sent."""

from collections.abc import Mapping, Sequence
from typing import Literal

from evalpact.contract.types import Endpoint
from evalpact.preflight.report import Exclusion
from evalpact.rig import Finding

_CAUSES = {"grader": "grader.unsound-task", "environment": "environment.setup-failed"}


def decide(
    findings: Sequence[Finding],
    endpoints: Mapping[str, Endpoint],
    known: Mapping[str, Exclusion],
    tasks: int,
) -> tuple[Literal["ready", "partial", "refused"], dict[str, Exclusion]]:
    """`known` holds tasks that already have a more exact reason than their finding's."""
    set_aside, refused = dict(known), False
    for finding in findings:
        if not finding.required or finding.verdict == "supported":
            continue
        policy = endpoints[finding.role or "model"].route
        cause = _CAUSES.get(finding.component, "route.unsupported")
        if finding.verdict == "inconclusive":
            refused |= policy.on_inconclusive == "refuse"
        elif finding.tasks is None:
            refused = True
        else:
            refused |= cause == "route.unsupported" and policy.on_unsupported == "refuse"
            reason = Exclusion(cause, f"{finding.capability}: {finding.evidence}")
            for task in finding.tasks:
                set_aside.setdefault(task, reason)
    if refused or 0 < tasks <= len(set_aside):
        return "refused", set_aside
    return "partial" if set_aside else "ready", set_aside
