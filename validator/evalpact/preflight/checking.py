"""The whole preflight of a rig."""

from collections.abc import Sequence
from functools import partial

from evalpact.contract.types import Task
from evalpact.preflight.decision import decide
from evalpact.preflight.host import host_findings
from evalpact.preflight.report import PreflightReport
from evalpact.preflight.soundness import Soundness
from evalpact.preflight.synthetic import alive_request
from evalpact.rig import Failure, Finding, Rig, SelfChecking
from evalpact.rig.retry import retrying


async def preflight(rig: Rig, tasks: Sequence[Task] | None = None) -> PreflightReport:
    """Check the rig for `tasks`, which are all of the contract's unless given."""
    contract = rig.contract
    settled = [t for t in (contract.tasks if tasks is None else tasks) if not t.open_questions]
    findings = list(host_findings(contract.environment.requires))
    for part in (rig.environment, rig.scaffold, *rig.checks.values(), *rig.extra_tools.values()):
        if isinstance(part, SelfChecking):
            findings += await part.preflight(None)
    soundness = Soundness(rig)
    findings += await soundness.check(settled)
    for role, endpoint in contract.endpoints.items():
        about = partial(Finding, component="route", capability="answers", role=role)
        try:
            await retrying(partial(rig.routes[role].send, alive_request(endpoint)), 3)
            findings.append(about(verdict="supported", evidence="a small request was answered"))
        except Failure as failure:
            findings.append(about(verdict="unsupported", evidence=str(failure)))
    verdict, set_aside = decide(findings, contract.endpoints, soundness.set_aside, len(settled))
    return PreflightReport(
        verdict=verdict, findings=tuple(findings), set_aside=set_aside, tools=rig.tools
    )
