"""The whole preflight of a rig."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from attrs import evolve

from evalpact.causes import Component, causes
from evalpact.contract.agent_files import is_harness
from evalpact.contract.compact import where
from evalpact.contract.observed import observed
from evalpact.contract.types import Model, Task
from evalpact.errors import InputError
from evalpact.preflight.decision import decide
from evalpact.preflight.host import host_findings
from evalpact.preflight.judging import JudgeBaseline, judged_checks, known_cases, planned_questions
from evalpact.preflight.needs import Needs, needs_of
from evalpact.preflight.probing import RouteProbes
from evalpact.preflight.proof import Proofs
from evalpact.preflight.rehearsal import CAPABILITY as OF_AGENT
from evalpact.preflight.rehearsal import AgentRequests, Rehearsal, SendsOwnRequests, probed_endpoint
from evalpact.preflight.report import Exchange, Exclusion, PreflightReport, Tell
from evalpact.preflight.sending import Rejected, RouteDown, Unanswered
from evalpact.preflight.service import service_finding
from evalpact.preflight.soundness import Soundness
from evalpact.preflight.stand_in import stand_in
from evalpact.preflight.warned import warned_findings
from evalpact.rig import Ask, Failure, Finding, Prompt, Reply, Rig, SelfChecking
from evalpact.rig.failure import fail_as

_NO_MODEL = Finding(
    "route",
    "answers",
    "inconclusive",
    "the route was not probed, since neither the agent nor the contract named a model",
    role="model",
)


async def preflight(
    rig: Rig,
    tasks: Sequence[Task] | None = None,
    *,
    probe_routes: bool = True,
    proofs: Proofs | None = None,
    tell: Tell = lambda doing, done, total: None,
) -> PreflightReport:
    """Check the rig for `tasks`, which are all of the contract's unless given.

    Without `probe_routes`, only the evaluator's side is checked, of which the judge is part.
    """
    contract, settled = rig.contract, settled_tasks(rig, tasks)
    exchanges: list[Exchange] = []
    probings: dict[str, RouteProbes] = {}
    findings: list[Finding] = []
    own = [*host_findings(contract.environment.requires), *await _lists_tools(rig)]
    own += warned_findings(contract, settled)
    if probe_routes and observed(contract.resolved).is_remote:
        findings.append(await service_finding(rig, exchanges))
    requests = AgentRequests(rig.routes["model"], contract.endpoints["model"], exchanges)
    rehearsal = Rehearsal(())
    tried = [Task("", "")] if is_harness(contract.resolved) else settled
    if isinstance(rig.scaffold, SendsOwnRequests) and tried and not _refuses(own):
        route = requests if probe_routes else None
        rehearsal = await rig.scaffold.try_out(tried[0], rig.tools_for(tried[0]), route)
    # Without its tools, a contract's needs are not known.
    wanted = (probe_routes and rehearsal.converses) or judged_checks(rig) or known_cases(rig)
    if wanted and not any(finding.capability == "tool-list" for finding in own):
        for role, needs in needs_of_rig(rig, settled, rehearsal.model).items():
            if not needs.endpoint.model.id:
                findings += [_NO_MODEL] if probe_routes else []
            elif probe_routes or role == "judge":
                probings[role] = RouteProbes(rig.routes[role], needs, role, exchanges, proofs)
                findings += await probings[role].findings(tell)
    # A route that answers nothing has said nothing of the agent's request.
    is_down = "model" in probings and "answers" in probings["model"].prober.lacks
    findings += [] if is_down else [f for f in rehearsal.findings if f.capability == OF_AGENT]
    own += [finding for finding in rehearsal.findings if finding.capability != OF_AGENT]
    soundness = Soundness(rig, tell)
    is_unfit = _refuses([finding for finding in findings if finding.role == "judge"])
    if not _refuses(own):
        own += await _evaluator_findings(rig, settled, soundness, probings.get("judge"), is_unfit)
    chosen = contract.tasks if tasks is None else tasks
    unsupported = {
        task.id: Exclusion("environment.unsupported", task.unsupported)
        for task in (chosen if len(chosen) > len(settled) else ())
        if task.unsupported
    }
    findings += [*own, *_unsupported_findings(unsupported)]
    known = soundness.set_aside | unsupported
    verdict, set_aside = decide(findings, contract.endpoints, known, len(tried) + len(unsupported))
    return PreflightReport(
        verdict=verdict,
        findings=tuple(findings),
        set_aside=set_aside,
        routes={
            role: probing.record(requests.spent if role == "model" else ())
            for role, probing in probings.items()
        },
        fingerprint=probings["model"].prober.fingerprint if "model" in probings else None,
        tools=rig.tools,
        exchanges=tuple(exchanges),
    )


async def _evaluator_findings(
    rig: Rig,
    tasks: Sequence[Task],
    soundness: Soundness,
    judge: RouteProbes | None,
    is_judge_unfit: bool,
) -> list[Finding]:
    """What the parts find of themselves and, if that refuses nothing, whether tasks are sound."""

    def asking(capability: str) -> Ask | None:
        return partial(_ask, judge, capability) if judge and judge.usable else None

    found = await self_checks(rig, asking("self-check"))
    if _refuses(found):
        return found
    ask = None if is_judge_unfit else asking("doing-nothing")
    return found + await soundness.check(tasks, ask and JudgeBaseline(rig, ask))


def settled_tasks(rig: Rig, tasks: Sequence[Task] | None) -> Sequence[Task]:
    chosen = rig.contract.tasks if tasks is None else tasks
    return where(chosen, lambda task: not (task.open_questions or task.unsupported))


def _unsupported_findings(unsupported: dict[str, Exclusion]) -> list[Finding]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for name, why in unsupported.items():
        by_reason[why.detail].append(name)
    fix = causes()["environment.unsupported"].fix
    return [
        Finding("environment", "task-needs", "unsupported", reason, fix, tasks=tuple(names))
        for reason, names in by_reason.items()
    ]


def needs_of_rig(rig: Rig, tasks: Sequence[Task], first: Model | None = None) -> dict[str, Needs]:
    """By role. `first` is the model that an outside agent was seen to ask for."""
    shaped = stand_in(where(tasks, lambda task: task.history or task.progress or task.tools))
    if shaped.tools:
        shaped = evolve(shaped, tools=tuple({t.name: t for t in shaped.tools + rig.tools}.values()))
    try:
        blank = rig.scaffold.opening(Task("", ""), rig.tools)
        fullest = rig.scaffold.opening(shaped, rig.tools_for(shaped))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the scaffold could not open a task with an empty prompt: {error!r}",
            "mend its opening(), from which the preflight learns what the route must carry",
        ) from error
    found = needs_of(rig.contract, blank, fullest, tasks, acts=bool(rig.tools))
    if "model" in found:
        stated = found["model"].endpoint
        found["model"] = evolve(
            found["model"],
            endpoint=probed_endpoint(stated, first),
            states_cap=bool(stated.model.max_output_tokens),
            fingerprinted=True,
        )
    if "judge" in found:
        found["judge"] = evolve(found["judge"], questions=planned_questions(rig, tasks))
    return found


async def _lists_tools(rig: Rig) -> list[Finding]:
    if rig.tools:
        return []
    try:
        with fail_as("environment.setup-failed"):
            await rig.environment.tools()
    except Failure as failure:
        return [_broken("environment", "tool-list", failure)]
    return []


async def self_checks(rig: Rig, ask_judge: Ask | None) -> list[Finding]:
    parts: list[tuple[Component, object]] = [("environment", rig.environment)]
    parts += [("environment", tool) for tool in rig.extra_tools.values()]
    parts += [("scaffold", rig.scaffold), *(("grader", check) for check in rig.checks.values())]
    findings: list[Finding] = []
    for component, part in parts:
        if isinstance(part, SelfChecking):
            try:
                with fail_as("grader.crashed"):
                    findings += await part.preflight(ask_judge)
            except Failure as failure:
                findings.append(_broken(component, "self-check", failure))
    # Parts that share a sandbox each report on it.
    return list(dict.fromkeys(findings))


async def _ask(judge: RouteProbes, capability: str, prompt: Prompt) -> Reply:
    try:
        return await judge.ask(capability, prompt)
    except (Rejected, Unanswered, RouteDown) as error:
        raise Failure("grader.judge-failed", str(error)) from error


def _broken(component: Component, capability: str, failure: Failure) -> Finding:
    fix = f"mend the {component}, or its settings in the contract"
    return Finding(component, capability, "unsupported", failure.detail, fix)


def _refuses(findings: Sequence[Finding]) -> bool:
    return any(f.required and f.verdict == "unsupported" and f.tasks is None for f in findings)
