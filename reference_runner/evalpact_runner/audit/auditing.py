"""A whole audit. Nothing is sent to the model under test."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence

from attrs import evolve, frozen

from evalpact.contract.agent_files import is_harness
from evalpact.contract.types import Contract, Task
from evalpact.diagnostics import ContractError
from evalpact.errors import InputError
from evalpact.preflight import PreflightReport
from evalpact.preflight.checking import self_checks
from evalpact.resources import Json
from evalpact.rig import Failure, Rig, Work
from evalpact.rig.reference import idle_work, reference_work
from evalpact_runner.assemble import assemble
from evalpact_runner.audit import baselines, code, judges, replacing
from evalpact_runner.audit.answers import Answers
from evalpact_runner.audit.calls import Calls
from evalpact_runner.audit.duplicates import find_duplicates
from evalpact_runner.audit.findings import Findings
from evalpact_runner.audit.floor import Floor
from evalpact_runner.audit.leaks import Leaks
from evalpact_runner.audit.subject import Subject
from evalpact_runner.bundle.plan import chosen_tasks
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.run.executor import in_parallel
from evalpact_runner.run.recorded import offline_routes
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.runner import TrialRunner
from evalpact_runner.trial.toolbox import Toolbox

AUDITED = ("spec", "environment", "grader")
"""The components on which an audit depends."""
_TASKS_FOR_A_REPLACEMENT = 20


@frozen(kw_only=True)
class AuditOptions:
    seed: int = 0
    judge: bool = False
    limit: int | None = None
    tasks: tuple[str, ...] = ()
    concurrency: int = 4


async def audit(
    contract: Contract, options: AuditOptions, advance: Callable[[int], None] = lambda total: None
) -> Json:
    """Audit a contract. `advance` is called after each task, with the number of tasks."""
    if is_harness(contract.resolved):
        raise InputError("a harness has its own tasks and grader, which an audit cannot reach")
    found = await _audited(contract, options, advance)
    for fault in found["faults"]:
        table = replacing.proposal(contract, fault, found["findings"])
        if table and await _mends(contract, options, fault, table):
            fault["replacement"] = table
            fault["fix"] = f"Replace the keys of {fault['checks'][0]['key']} with these."
    return found


async def _mends(contract: Contract, options: AuditOptions, fault: Json, table: Json) -> bool:
    """Whether some of the fault's tasks are graded rightly with that table in its check's place."""
    name, tasks = fault["checks"][0]["name"], tuple(fault["tasks"][:_TASKS_FOR_A_REPLACEMENT])
    try:
        changed = replacing.with_check(contract, name, table)
        few = evolve(options, judge=False, limit=None, tasks=tasks)
        found = await _audited(changed, few, lambda total: None)
    except (InputError, ContractError):  # That kind of check does not take these tasks.
        return False
    return not any(
        name in each.get("checks", ()) or each["code"] == "audit.reference-fails"
        for each in (*found["findings"], *found["waived"])
    )


async def _audited(
    contract: Contract, options: AuditOptions, advance: Callable[[int], None]
) -> Json:
    if options.judge and contract.grader.judge is None:
        raise InputError("the contract has no judge to try", "leave out --judge")
    tasks = chosen_tasks(contract, options.limit, options.tasks)
    offline = {
        r: v for r, v in offline_routes(contract).items() if r != "judge" or not options.judge
    }
    async with assemble(contract, offline) as rig:
        await _require_working(rig)
        whole = _Audit(rig, tasks, options)
        alone = any(getattr(check, "exclusive", False) for check in rig.checks.values())
        async for _ in in_parallel(iter(tasks), 1 if alone else options.concurrency, whole.task):
            advance(len(tasks))
        figures = await whole.finish()
    return {
        "name": contract.name,
        "digests": {name: contract.digests[name] for name in AUDITED},
        "grading_rules": GRADING_RULES,
        "seed": options.seed,
        "tasks": len(tasks),
        **figures,
        **whole.findings.to_json(contract),
    }


async def _require_working(rig: Rig) -> None:
    """A sandbox that does not start would fail all work, and so hide every fault."""
    for finding in await self_checks(rig, None):
        if finding.required and finding.verdict == "unsupported" and finding.tasks is None:
            raise InputError(
                f"the contract cannot be audited: {finding.evidence}", finding.fix or ""
            )


class _Audit:
    def __init__(self, rig: Rig, tasks: Sequence[Task], options: AuditOptions) -> None:
        self.findings = Findings(tasks)
        self._rig, self._tasks, self._options = rig, tasks, options
        self._toolbox, contract = Toolbox(rig), rig.contract
        self._answers, self._calls = Answers(contract), Calls(contract)
        self._leaks, self._floor = Leaks(contract, self._calls.arguments), Floor(contract)
        self._subjects: dict[str, Subject] = {}
        self._silent: dict[str, list[Subject]] = defaultdict(list)
        self._broken: list[str] = []

    async def task(self, task: Task) -> list[None]:
        subject = Subject(self._rig, task, self.findings, self._toolbox, self._options.seed)
        if task.open_questions or task.unsupported:
            subject.untried("anything, since the task is not run")
            return [None]
        try:
            subject.idle = await idle_work(self._rig.environment, task)
        except Failure as failure:
            self._broken.append(failure.detail)
            subject.found("audit.reference-fails", "the environment does not start", failure.detail)
            return [None]
        self._leaks.in_prompt(subject)
        try:
            await self._try(subject)
        except Failure as failure:
            subject.found("audit.reference-fails", "the gold cannot be carried out", failure.detail)
        await self._floor.add(subject, self._answers.forms.get(task.id, "%s"))
        subject.forget_work()
        self._subjects[task.id] = subject
        await asyncio.sleep(0)
        return [None]

    async def _try(self, subject: Subject) -> None:
        gold = subject.gold
        acts = gold.calls or gold.sql or gold.solution or gold.solution_files
        done = await subject.play(gold.calls, gold) if acts else subject.idle
        baselines.check_gold_calls(subject, done)
        await baselines.check_idle(subject)
        programs = await self._find_right(subject, done)
        if (again := await baselines.replayed(subject, done, len(self._tasks))) is None:
            return
        base = subject.right or await self._reference(subject, done)
        graded = await subject.grade(base or done)
        subject.reward = graded.grade.score
        for name in baselines.silent_checks(subject, graded, await subject.grade(subject.idle)):
            self._silent[name].append(subject)
        await self._leaks.in_replies(subject, done)
        await self._leaks.in_files(subject, programs)
        if not await baselines.check_steadiness(subject, base or done, graded, len(self._tasks)):
            return
        if gold.answer is not None or not (acts or gold.no_change or gold.gap or self._rig.tools):
            await self._answers.try_on(subject, done)
        if base and (gold.calls or gold.sql or gold.no_change):
            await self._calls.try_on(subject, base, again)
        if done.observed.files and not (programs and subject.right):
            subject.untried("faults in the files that the gold delivers")
        if subject.right:
            await code.try_code(subject, programs)

    async def _find_right(self, subject: Subject, done: Work) -> list[code.Program]:
        """Set `subject.right`, and return the code that it holds."""
        gold = subject.gold
        if gold.answer is not None:
            subject.right = await self._answers.right_reply(subject, done)
        elif gold.solution and done.observed == subject.idle.observed:
            if program := await code.right_code(subject):
                subject.right = program.work(program.source)
            return [program] if program else []
        elif (await subject.grade(said := subject.saying(done, "Done."))).passes:
            subject.right = said
        return (
            await code.changed_files(subject, subject.right or done) if done.observed.files else []
        )

    async def _reference(self, subject: Subject, done: Work) -> Work | None:
        """The preflight's form of the gold, for when no ordinary reply was found that passes."""
        raised = any(call.status != "ok" for call in done.calls)
        work = (
            None
            if raised
            else await reference_work(self._rig.environment, subject.task, subject.gold)
        )
        if work is None:
            subject.untried("the gold's own work, for want of a gold that can be carried out")
            return None
        graded = await subject.grade(work)
        if graded.passes:
            if subject.gold.answer is not None or subject.gold.solution:
                subject.untried(
                    "altered answers, since no reply in the form that is asked for was found"
                )
            return evolve(work, calls=done.calls)
        lacks_words = not work.answer and str(graded.cause).startswith("answer.")
        if graded.cause is None or lacks_words:
            subject.untried(
                "altered work, since no check passes the gold without a judge or a reply"
            )
        elif await subject.is_steady(work, graded, "the gold's work", 4):
            subject.found("audit.reference-fails", "the gold does not pass", str(graded))
        return None

    async def finish(self) -> Json:
        if self._broken and not self._subjects:
            message = f"the environment does not start: {self._broken[0]}"
            raise InputError(message, "mend it, or its settings in the contract")
        subjects = [self._subjects[task.id] for task in self._tasks if task.id in self._subjects]
        find_duplicates(self._rig.contract, self._tasks, self.findings)
        self._report_silent(subjects)
        self._calls.finish()
        self._leaks.finish()
        await self._try_judge([each for each in subjects if each.criteria])
        return self._floor.finish()

    def _report_silent(self, subjects: Sequence[Subject]) -> None:
        """A check may be meant for some tasks only, unless it picks them by their tags."""
        for check in self._rig.contract.grader.checks:
            silent = self._silent[check.name]
            everywhere = len(silent) == len(subjects) == len(self._rig.contract.tasks)
            for subject in silent if check.tags or everywhere else ():
                example = f"{check.name} applies to the task, and no work can fail it"
                what = f"check {check.name} has nothing to check"
                subject.found("audit.empty-check", what, example, (check.name,))

    async def _try_judge(self, subjects: list[Subject]) -> None:
        if not (self._options.judge and subjects):
            for subject in subjects:
                subject.untried("the judge, which costs tokens: add --judge")
            return
        budget = RunBudget(self._rig.contract.budget)
        runner = TrialRunner(self._rig, PreflightReport(verdict="ready"), budget)
        chosen = subjects[0].random.sample(subjects, min(len(subjects), judges.MOST_TASKS))
        for subject in (each for each in subjects if each not in chosen):
            subject.untried(f"tricks on the judge, beyond {judges.MOST_TASKS} tasks")

        async def tricks(subject: Subject) -> list[None]:
            await judges.try_tricks(subject, runner.judge_for(Job(subject.task, 0)))
            return []

        try:
            async for _ in in_parallel(iter(chosen), self._options.concurrency, tricks):
                pass
            await judges.try_labelled(subjects, runner.judge_for(Job(subjects[0].task, 0)))
        except Failure as failure:
            raise InputError(f"the judge failed: {failure}", failure.cause.fix) from failure
