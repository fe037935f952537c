"""Step-level scoring, by the mechanical rules of `spec/agents.md`. It changes no outcome."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from evalpact.contract.types import Gold, GoldCall
from evalpact.rig import Call
from evalpact_runner.graders._values import CallKey, call_key
from evalpact_runner.results import Diagnosis

Grade = Literal["valid", "redundant", "invalid", "errored", "recovered"]
GRADES: tuple[Grade, ...] = ("valid", "redundant", "invalid", "errored", "recovered")
LOOP_REPEATS = 3

_Signature = tuple[str, int | None]


def diagnose(
    calls: Sequence[Call], gold: Gold, cause: str | None, ended_cleanly: bool
) -> Diagnosis:
    keys = [call_key(call) for call in calls]
    grades = _grades(calls, keys)
    partners = _partners(calls, keys, gold.calls)
    precision = accuracy = None
    if gold.calls and (issued := sum(not call.injected for call in calls)):
        precision = len(partners) / issued
    if partners:
        exact = sum(keys[n] == call_key(gold.calls[place]) for n, place in partners.items())
        accuracy = exact / len(partners)
    signature = first_bad_step = None
    if cause is not None:
        signature, first_bad_step = _explain(calls, keys, grades, partners, gold, cause)
    counts: dict[str, int] = {grade: grades.count(grade) for grade in GRADES}
    return Diagnosis(counts, precision, accuracy, first_bad_step, signature, ended_cleanly)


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


def _explain(
    calls: Sequence[Call],
    keys: Sequence[CallKey],
    grades: Sequence[Grade],
    partners: dict[int, int],
    gold: Gold,
    cause: str,
) -> _Signature:
    """The first signature whose rule holds, and the earliest step that any rule points to."""
    if cause.startswith("route."):
        return "other", None
    found: list[_Signature] = []
    if (error := _unrecovered(calls, grades)) is not None:
        found.append(("unrecovered-tool-error", error.step))
    if (step := _loop(calls, keys)) is not None:
        found.insert(0 if cause.startswith("budget.") else len(found), ("loop", step))
    if cause.startswith("state."):
        found += _state_signatures(calls, keys, partners, gold)
    # If no rule points to a call, the fault lies in the reply that came after the last one.
    after_last = calls[-1].step + 1 if calls else 1
    first = min((step for _, step in found if step is not None), default=after_last)
    return found[0][0] if found else "other", first


def _unrecovered(calls: Sequence[Call], grades: Sequence[Grade]) -> Call | None:
    """The first error that was not mended, or a call that was invalid when the agent gave up."""
    last_success = max((call.step for call in calls if call.status == "ok"), default=0)
    for call, grade in zip(calls, grades, strict=True):
        if grade == "errored" or (grade == "invalid" and call.step >= last_success):
            return call
    return None


def _loop(calls: Sequence[Call], keys: Sequence[CallKey]) -> int | None:
    """The step of the first repeat of a call that got the same result three times."""
    made = [(key, call.result) for key, call in zip(keys, calls, strict=True)]
    counts, seen = Counter(made), set()
    for call, each in zip(calls, made, strict=True):
        if each in seen and counts[each] >= LOOP_REPEATS and not call.injected:
            return call.step
        seen.add(each)
    return None


def _state_signatures(
    calls: Sequence[Call], keys: Sequence[CallKey], partners: dict[int, int], gold: Gold
) -> list[_Signature]:
    # Where an environment cannot tell, a call that went through may have written.
    writes = [n for n, call in enumerate(calls) if call.status == "ok" and call.wrote is not False]
    if not writes:
        return [("no-write", None)]
    wanted = [call_key(call) for call in gold.calls]
    strays = [
        calls[n].step
        for n in writes
        if gold.no_change or (wanted and (n not in partners or wanted[partners[n]] != keys[n]))
    ]
    found: list[_Signature] = [("wrong-update", strays[0] if strays else None)]
    if not wanted and not gold.no_change:
        found = [("wrong-update", calls[writes[0]].step)]
    if (step := _early_write(calls, keys, gold.calls)) is not None:
        found.insert(0, ("wrote-before-reading", step))
    return found


def _early_write(
    calls: Sequence[Call], keys: Sequence[CallKey], gold: Sequence[GoldCall]
) -> int | None:
    """The step of the first write, if the reference reads more than the agent had by then."""
    first = next((n for n, call in enumerate(calls) if call.wrote), None)
    if first is None:
        return None
    writers = {call.tool for call in calls if call.wrote}
    reads = next((gold[:n] for n, call in enumerate(gold) if call.tool in writers), ())
    seen = {
        keys[n]
        for n in range(first)
        if calls[n].status == "ok" and _knew_of(calls[first], calls[n])
    }
    unread = Counter(call.tool for call in reads) - Counter(tool for tool, _ in seen)
    return calls[first].step if unread else None
