"""What the gold and doing nothing show about one task, before anything is altered."""

import re

from attrs import evolve

from evalpact.contract.types import CheckSettings
from evalpact.preflight.judging import judged_checks
from evalpact.rig import Work
from evalpact_runner.audit.subject import Graded, Sample, Subject, call_text

_FEWEST_REPEATS, _REPEATS_IN_ALL = 2, 120
_REPLAYS_IN_ALL = 16
_IDLE = "no reply and no call"
_CHEAP = ("exact", "contains", "number", "choice", "regex", "json-schema", "math", "tool-calls")


def check_gold_calls(subject: Subject, done: Work) -> None:
    for call in done.calls:
        if call.status != "ok":
            example = f"{call_text(call)}\n→ {call.result}"
            subject.found("audit.gold-call-fails", "a gold call gives an error", example)
    diffs = any(check.kind == "state-diff" for check in subject.checks)
    if diffs and done.observed == subject.idle.observed:
        subject.findings.note("the gold leaves the state as it was", subject.task.id)


async def check_idle(subject: Subject) -> None:
    gold, graded = subject.gold, await subject.grade(subject.idle)
    subject.findings.tried["baselines"] += 1
    # Where a task asks for nothing but restraint, doing nothing is right.
    has_work = not gold.no_change or gold.calls or gold.answer is not None or subject.task.user
    if graded.cause == "grader.crashed" and await subject.is_steady(subject.idle, graded, _IDLE, 1):
        what = "a check breaks on wrong work, which then leaves the score"
        subject.misjudged("audit.check-breaks", what, _IDLE, graded)
    elif graded.passes and graded.grade.score and has_work and not subject.criteria:
        code, what = "audit.nothing-passes", "doing nothing passes"
        sample = Sample(code, what, subject.idle, _IDLE, is_unrelated=True)
        await subject.test("baselines", sample)


async def check_steadiness(subject: Subject, work: Work, graded: Graded, tasks: int) -> bool:
    """A check of the user's own is tried more often, so that a rare flake shows."""
    kinds = {check.kind for check in subject.checks}
    if kinds <= {*_CHEAP, "state-diff", "files"}:
        return await subject.is_steady(work, graded, "the gold's work", 1)
    in_sandbox = subject.starts_sandbox
    times = max(
        _FEWEST_REPEATS, (_REPEATS_IN_ALL // 15 if in_sandbox else _REPEATS_IN_ALL) // tasks
    )
    if not await subject.is_steady(work, graded, "the gold's work", times):
        return False
    wrong = evolve(subject.saying(subject.idle, "Quux."), calls=())
    return in_sandbox or await subject.is_steady(
        wrong, await subject.grade(wrong), "wrong work", times
    )


async def replayed(subject: Subject, done: Work, tasks: int) -> Work | None:
    """The gold's work in another fresh world. None if chance in the world decides the verdict."""
    gold, again = subject.gold, done
    if not (gold.calls or gold.sql):
        return done
    for _ in range(max(1, _REPLAYS_IN_ALL // tasks)):
        if (again := await subject.play(gold.calls, gold)).observed == done.observed:
            continue
        reply = subject.right.answer if subject.right else "Done."
        first, then = [await subject.grade(subject.saying(each, reply)) for each in (done, again)]
        if first.passes != then.passes:
            example = f"the gold's calls, made twice\n→ first {first}\n→ then {then}"
            subject.found("audit.flaky", "the same calls get two verdicts", example)
            return None
    return again


def _is_vacuous(check: CheckSettings) -> bool:
    keys = check.options
    if check.kind == "regex":
        return bool(re.fullmatch(r"(?:\(\?s\))?\^?(?:\.\*)?\$?", keys.get("pattern", "?")))
    return check.kind == "json-schema" and not keys.get("schema", True)


def silent_checks(subject: Subject, *graded: Graded) -> set[str]:
    """The checks that apply to the task and have nothing to say on any of these."""
    if any(each.error for each in graded):
        return set()
    judged = judged_checks(subject.rig, subject.task)
    spoke = {check.name for each in graded for check in each.grade.checks}
    spoke |= {name for name, check in judged.items() if check.criteria(subject.gold)}
    spoke -= {check.name for check in subject.checks if _is_vacuous(check)}
    # Without a judge, another check that needs one is silent through no fault of the task.
    may_judge = subject.rig.contract.grader.judge is not None
    unsure = {
        c.name
        for c in subject.checks
        if may_judge and c.kind not in ("rubric", *_CHEAP, "state-diff")
    }
    return {check.name for check in subject.checks} - spoke - unsure
