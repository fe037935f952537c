"""What a replay compares: fixed lists of fields, which `spec/bundle.md` repeats."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import orjson

from evalpact.resources import Json
from evalpact.rig.submit import SUBMIT
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Event

_EVENTS = {
    "message": ("to", "role", "text", "images", "calls", "call_id", "is_error", "reasoning"),
    "request": ("to", "keep", "add", "tools", "schema", "controls", "seed"),
    "reply": ("to", "message", "stop", "model"),
    "call": (
        *("step", "tool", "arguments", "status", "result"),
        *("wrote", "recoverable", "injected", "inside"),
    ),
    "said": ("role", "text"),
    "work": ("state", "files", "answer"),
}
_TOKENS = tuple(
    f"{kind}_tokens" for kind in ("input", "output", "cached", "cache_write", "reasoning")
)
_ATTEMPTS = ("requests", "retries", "errors")
_OUTCOME = ("outcome", "score", "cause", "component")
_CHECK = ("name", "passed", "cause", "share", "reward", "label", "predicted")
_DIAGNOSIS = (
    *("calls", "precision", "argument_accuracy"),
    *("first_bad_step", "signature", "ended_cleanly"),
)
_END: Json = {"event": "nothing more"}
_SHOWN = 200


class Mismatch(NamedTuple):
    step: int
    what: str
    recorded: Any
    replayed: Any
    by_rules: bool = False
    """The grading rules decide this field, so two versions of them may disagree on it."""

    def excerpts(self) -> tuple[str, str]:
        """The two values as JSON. Long ones are cut to where they begin to differ."""
        old, new = (orjson.dumps(value).decode() for value in (self.recorded, self.replayed))
        same = next((n for n, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
        start = max(0, same - _SHOWN // 4) if max(len(old), len(new)) > _SHOWN else 0
        lead = "…" if start else ""
        return lead + old[start : start + _SHOWN], lead + new[start : start + _SHOWN]


def verdict_of(trial: Trial) -> Json:
    return {"outcome": trial.outcome, "score": trial.score, "cause": trial.cause}


def in_events(old: list[Event], new: list[Event]) -> Mismatch | None:
    """The first event that differs. The judge's are left out: its verdicts are in the record."""
    step = 0
    for recorded, replayed in zip_longest(_compared(old), _compared(new), fillvalue=_END):
        kind = recorded["event"]
        step += kind == "reply" and recorded["to"] == "model"
        if kind != replayed["event"]:
            by_rules = _END in (recorded, replayed) or recorded.get("role") == "assistant"
            return Mismatch(step, "the next event", kind, replayed["event"], by_rules)
        if found := first_difference(recorded, replayed, kind):
            return Mismatch(step, *found, _by_rules(recorded, found[0]))
    return None


def in_effects(old: list[Event], new: list[Event]) -> Mismatch | None:
    """For as long as both made the same calls, the environment must have done the same."""
    sides = ([e for e in _compared(each) if e["event"] in ("call", "work")] for each in (old, new))
    step = 0
    for recorded, replayed in zip(*sides, strict=False):
        if any(recorded.get(k) != replayed.get(k) for k in ("event", "step", "tool", "arguments")):
            break
        step = recorded.get("step", step)
        found = first_difference(recorded, replayed, recorded["event"])
        if found and not _by_rules(recorded, found[0]):
            return Mismatch(step, *found)
    return None


def _compared(events: list[Event]) -> Iterator[Json]:
    for event in events:
        if (fields := _EVENTS.get(event["event"])) and event.get("to") != "judge":
            usage = {"usage": _only(event["usage"], _TOKENS)} if event["event"] == "reply" else {}
            yield _only(event, ("event", *fields)) | usage


def _by_rules(event: Json, what: str) -> bool:
    """How a reply is read, what the simulated user is shown, and what the runner says back."""
    match event:
        case {"event": "reply" | "said"} | {"to": "user"} | {"role": "assistant"}:
            return True
        case {"event": "call"}:
            ours = event["tool"] == SUBMIT.name or event["status"] == "invalid"
            return ours and what in ("call.result", "call.status", "call.recoverable")
    return what == "work.answer"


def in_records(old: Json, new: Json, part: str) -> Mismatch | None:
    """The first field that differs in one part of two records."""
    found = first_difference(_parts(old)[part], _parts(new)[part], "")
    return found and Mismatch(old["steps"] or 0, *found)


def _parts(line: Json) -> Json:
    spends = {"model": line["usage"], **line["side_usage"]}
    judge = spends.pop("judge", None)
    return {
        "task": _only(line, ("tags",)),
        "outcome": _only(line, _OUTCOME),
        "grades": {
            "submissions": line["submissions"],
            "checks": [_only(check, _CHECK) for check in line["checks"]],
            "diagnosis": line["diagnosis"] and _only(line["diagnosis"], _DIAGNOSIS),
        },
        "effort": _only(line, ("steps", "truncated")) | _usage(spends, (*_TOKENS, "cost")),
        "attempts": _usage(spends, _ATTEMPTS),
        "judge": _usage({"judge": judge}, (*_ATTEMPTS, *_TOKENS, "cost")),
    }


def _usage(spends: Json, fields: Iterable[str]) -> Json:
    return {"usage": {role: spend and _only(spend, fields) for role, spend in spends.items()}}


def _only(table: Mapping[str, Any], fields: Iterable[str]) -> Json:
    return {name: table.get(name) for name in fields}


def first_difference(old: Any, new: Any, path: str) -> tuple[str, Any, Any] | None:
    """The first place at which two JSON values differ, and the two values there."""
    if old == new:
        return None
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(key, old.get(key), new.get(key)) for key in old | new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = list(zip(range(len(old)), old, new, strict=True))
    else:
        return path, old, new
    inner = (first_difference(a, b, f"{path}.{key}".lstrip(".")) for key, a, b in pairs)
    return next(filter(None, inner), (path, old, new))
