"""Step-level scoring, by the mechanical rules of `spec/agents.md`. It changes no outcome."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from evalpact.contract.types import Gold, GoldCall
from evalpact.resources import Json
from evalpact.rig import Call
from evalpact_runner.graders.arguments import Matcher
from evalpact_runner.graders.values import CallKey, call_key, comparable
from evalpact_runner.results import CheckResult, Diagnosis

Grade = Literal["valid", "redundant", "invalid", "errored", "recovered"]
GRADES: tuple[Grade, ...] = ("valid", "redundant", "invalid", "errored", "recovered")
LOOP_REPEATS = 3


class _Signature(NamedTuple):
    signature: str
    step: int | None
    reason: str
    """It names tools and arguments, and quotes no value."""


def diagnose(
    calls: Sequence[Call],
    gold: Gold,
    cause: str | None,
    ended_cleanly: bool,
    check: CheckResult | None = None,
) -> Diagnosis:
    """`check` is the one that gave the cause, if any did."""
    calls = [call for call in calls if call.status != "unanswered"]
    keys = [call_key(call) for call in calls]
    grades = _grades(calls, keys)
    if any(call.accepted for call in gold.calls):
        for n, place in Matcher().pairs(gold.calls, calls).items():
            keys[n] = call_key(gold.calls[place])
    partners = _partners(calls, keys, gold.calls)
    precision = accuracy = None
    if gold.calls and (issued := sum(not call.injected for call in calls)):
        precision = len(partners) / issued
    if partners:
        exact = sum(keys[n] == call_key(gold.calls[place]) for n, place in partners.items())
        accuracy = exact / len(partners)
    counts: dict[str, int] = {grade: grades.count(grade) for grade in GRADES}
    if cause is None or cause.startswith("route."):
        signature = None if cause is None else "other"
        return Diagnosis(counts, precision, accuracy, None, signature, ended_cleanly)
    signs = [*_errors(calls, grades), *_loops(calls, keys)]
    if cause.startswith("budget."):
        signs.reverse()
    if cause.startswith("state."):
        only_missing = cause == "state.missing-change" and not _has_extra(check)
        signs += _early_writes(calls, keys, gold.calls)
        signs.append(_of_writes(calls, partners, gold, only_missing))
    # If no rule points to a call, the fault lies in the reply that came after the last one.
    after_last = calls[-1].step + 1 if calls else 1
    first = min((sign.step for sign in signs if sign.step is not None), default=after_last)
    reasons = tuple(s.reason if s.step is None else f"step {s.step}: {s.reason}" for s in signs)
    signature = signs[0].signature if signs else "other"
    return Diagnosis(counts, precision, accuracy, first, signature, ended_cleanly, reasons)


def _grades(calls: Sequence[Call], keys: Sequence[CallKey]) -> list[Grade]:
    last_success = {call.tool: n for n, call in enumerate(calls) if call.status == "ok"}
    grades: list[Grade] = []
    known: set[tuple[CallKey, str]] = set()
    for n, (call, key) in enumerate(zip(calls, keys, strict=True)):
        if call.status == "invalid":
            grades.append("invalid")
        elif call.status == "error":
            later = last_success.get(call.tool, n)
            mended = call.recoverable and later > n and _knew_of(calls[later], call)
            grades.append("recovered" if mended else "errored")
        elif (key, call.result) in known:
            grades.append("redundant")
        else:
            grades.append("valid")
            if call.wrote:
                known.clear()
            known.add((key, call.result))
    return grades


def _knew_of(later: Call, earlier: Call) -> bool:
    """The calls of one reply are written before any of their results is seen."""
    return later.step > earlier.step or later.inside is not None


def _partners(
    calls: Sequence[Call], keys: Sequence[CallKey], gold: Sequence[GoldCall]
) -> dict[int, int]:
    """Give each reference call to one call: an equal one first, then any to the same tool."""
    partners: dict[int, int] = {}
    free = dict(enumerate(map(call_key, gold)))
    for width in (2, 1):
        places: dict[Any, list[int]] = {}
        for place in reversed(free):
            places.setdefault(free[place][:width], []).append(place)
        for n in sorted(range(len(calls)), key=lambda n: calls[n].status != "ok"):
            if n in partners or calls[n].injected:
                continue
            if same := places.get(keys[n][:width]):
                partners[n] = same.pop()
                del free[partners[n]]
    return partners


def _errors(calls: Sequence[Call], grades: Sequence[Grade]) -> Iterator[_Signature]:
    """The first error that was not mended, or a call that was invalid when the agent gave up."""
    last_success = max((call.step for call in calls if call.status == "ok"), default=0)
    for call, grade in zip(calls, grades, strict=True):
        if grade == "errored":
            reason = f"{call.tool} gave an error, and no later call to it went through"
        elif grade == "invalid" and call.step >= last_success:
            reason = "a call was invalid, and no later call went through"
        else:
            continue
        yield _Signature("unrecovered-tool-error", call.step, reason)
        return


def _loops(calls: Sequence[Call], keys: Sequence[CallKey]) -> Iterator[_Signature]:
    """The first repeat of a call that got the same result three times."""
    made = [(key, call.result) for key, call in zip(keys, calls, strict=True)]
    counts, seen = Counter(made), set()
    for call, each in zip(calls, made, strict=True):
        if each in seen and counts[each] >= LOOP_REPEATS and not call.injected:
            reason = f"the first repeat of a call that got the same result {counts[each]} times"
            yield _Signature("loop", call.step, reason)
            return
        seen.add(each)


def _early_writes(
    calls: Sequence[Call], keys: Sequence[CallKey], gold: Sequence[GoldCall]
) -> Iterator[_Signature]:
    """The first write, if the reference reads more than the agent had by then."""
    first = next((n for n, call in enumerate(calls) if call.wrote), None)
    if first is None:
        return
    write, writers = calls[first], {call.tool for call in calls if call.wrote}
    reads = next((gold[:n] for n, call in enumerate(gold) if call.tool in writers), ())
    seen = {keys[n] for n in range(first) if calls[n].status == "ok" and _knew_of(write, calls[n])}
    wanted, made = Counter(call.tool for call in reads), Counter(tool for tool, _ in seen)
    if tool := next(iter(wanted - made), None):
        share = f"{made[tool]} of the reference's {wanted[tool]}"
        reason = f"{write.tool} wrote after {share} calls to {tool}"
        yield _Signature("wrote-before-reading", write.step, reason)


def _has_extra(check: CheckResult | None) -> bool:
    match check and check.data:
        case {"counts": {"extra": count}}:
            return bool(count)
    return False


def _of_writes(
    calls: Sequence[Call], partners: dict[int, int], gold: Gold, only_missing: bool
) -> _Signature:
    # Where an environment cannot tell, a call that went through may have written.
    writes = [n for n, call in enumerate(calls) if call.status == "ok" and call.wrote is not False]
    if not writes:
        return _Signature("no-write", None, "no call changed the state")
    if only_missing:
        paired = set(partners.values())
        left = Counter(call.tool for n, call in enumerate(gold.calls) if n not in paired)
        listed = ", ".join(f"{count} to {tool}" for tool, count in left.items())
        more = f"; the reference makes more calls: {listed}" if left else ""
        return _Signature("incomplete", None, f"no change was wrong, but some were not made{more}")
    for n in writes:
        call = calls[n]
        if not (gold.calls or gold.no_change):
            reason = f"{call.tool} wrote first; without gold.calls, any write may be at fault"
        elif n not in partners:
            reason = f"the reference has no call to match this one to {call.tool}"
        elif names := [*_differing(call.arguments or {}, gold.calls[partners[n]].arguments)]:
            reason = f"{call.tool} differs from the reference's call in {', '.join(names)}"
        else:
            continue
        return _Signature("wrong-update", call.step, reason)
    return _Signature("wrong-update", None, "each write is also one of the reference's")


def _differing(given: Json, right: Json, path: str = "") -> Iterator[str]:
    for name, wanted in right.items():
        if comparable(value := given.get(name)) != comparable(wanted):
            inner = []
            if isinstance(value, dict) and isinstance(wanted, dict):
                inner = [*_differing(value, wanted, f"{path}{name}.")]
            yield from inner or [path + name]
    if not path and any(given[name] is not None for name in given.keys() - right.keys()):
        yield "an argument that it leaves out"
