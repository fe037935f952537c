"""One trial as a story: what was said, called and found, in order."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, Literal

from attrs import evolve, frozen

from evalpact.resources import Json
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.results import CheckResult, Trial
from evalpact_runner.shapes import Event

Spoken = Literal[
    "system", "user", "assistant", "reasoning", "call", "own", "error", "note", "files", "answer"
]
About = Literal["ruling", "read", "gold", "fault", "diagnosis", "check", "fact", "gap"]


@frozen
class Entry:
    kind: Spoken | About
    title: str
    text: str
    step: int | None = None
    """In a transcript, the step that it belongs to. The prompt is step 0."""
    calls: str = ""
    """A digest of the calls that it makes, the same however their JSON was laid out."""


class Later:
    """What stands beside the first pass of a bundle's trials."""

    def __init__(self, bundle: StoredBundle) -> None:
        self._rulings, self._again = bundle.latest_rulings(), bundle.second_records

    def about(self, trial: Trial) -> Iterator[str]:
        if ruling := self._rulings.get((trial.task, trial.trial, trial.attempt)):
            yield f"{ruling['reviewer']} ruled it {ruling['outcome']}: {ruling['reason']}"
        if self._again and (again := self._again.find(trial.task, trial.trial)):
            yield f"second pass: {', '.join(filter(None, (again.outcome, again.cause)))}"


def story(trial: Trial, events: list[Event]) -> list[Entry]:
    """Why it failed comes first, and the checks that hold come last."""
    why = [_check(check) for check in trial.checks if not check.passed]
    if (found := trial.diagnosis) and found.reasons:
        why.append(Entry("diagnosis", f"diagnosis: {found.signature}", "\n".join(found.reasons)))
    return [*why, *transcript(events), *(_check(check) for check in trial.checks if check.passed)]


def transcript(events: list[Event]) -> Iterator[Entry]:
    """The agent's side of a trial. The judge's and the user model's own prompts are left out."""
    messages: dict[int, Event] = {}
    step = length = 0
    sent: set[int] = set()
    told: set[str] = set()  # Results and the user's words, which a later message only repeats.
    replied = ""
    for event in events:
        own = event.get("to", "model") == "model"
        match event["event"]:
            case "message" if own:
                messages[event["number"]] = event
            case "request" if own:
                again = sent if event["keep"] < length else ()
                added = [messages.get(n, {}) for n in event["add"] if n not in again]
                entries = [e for m in added if not _repeats(m, told) for e in _message(m, step)]
                yield from entries if length else _opening(entries)
                sent.update(event["add"])
                told, length = set(), event["keep"] + len(event["add"])
            case "reply" if own:
                step, length = step + 1, length + 1
                sent.add(event["message"])
                reply = messages.get(event["message"], {})
                replied = reply.get("text", "")
                yield from _message(reply, step, f", step {step}")
            case "call":
                told.add(event["result"])
                made = _digest([(event["tool"], _text(event["arguments"]))])
                yield evolve(_call(event, step), calls=made)
            case "said" if event["role"] == "user":
                told.add(event["text"])
                yield Entry("user", "user", event["text"], step)
            case "said" if event["text"].strip() != replied.strip():
                replied = event["text"]
                yield Entry("answer", "said to the user", replied, step)
            case "work":
                yield from _work(event, replied, step)
            case "error" | "retry" | "note":
                yield _aside(event, own, step)


def _work(event: Event, replied: str, step: int) -> Iterator[Entry]:
    """An outside agent or a scaffold may hand in other words than the model's last."""
    if files := event.get("files"):
        names = (path if blob else f"{path} (removed)" for path, blob in files.items())
        yield Entry("files", "changed files", "\n".join(names), step)
    answer = event["answer"].strip()
    if answer != replied.strip() and (answer or not (files or event.get("state"))):
        yield Entry("answer", "final answer, as handed to the grader", event["answer"], step)


def _aside(event: Event, own: bool, step: int) -> Entry:
    """An error of the model's route belongs to the step that it kept from happening."""
    match event:
        case {"event": "error"}:
            whose = "" if own else f"{event['to']}'s route: "
            return Entry("error", f"{whose}{event['cause']}", event["detail"], step + own)
        case {"event": "retry"}:
            return Entry("note", "retry", f"sent again after {event['seconds']:g} s", step + own)
        case {"kind": "recorded", "details": {"prompt": prompt}}:
            return Entry("user", "user", str(prompt), step)
        case {"kind": "agent-ended", "details": ended}:
            title = f"the agent's output, exit status {ended.get('status')}"
            return Entry("note", title, str(ended.get("output", "")), step)
    return Entry("note", event["kind"], _text(event["details"]), step)


def _opening(entries: list[Entry]) -> list[Entry]:
    """Worked examples and a task's history must not be taken for the model's work."""
    if all(entry.kind != "assistant" for entry in entries):
        return entries
    prompt = max((n for n, entry in enumerate(entries) if entry.kind == "user"), default=None)
    return [
        entry
        if n == prompt or entry.kind == "system"
        else evolve(entry, title=f"{entry.title}, given")
        for n, entry in enumerate(entries)
    ]


def _repeats(message: Event, told: set[str]) -> bool:
    """A scaffold may put a label first, as in `Result: ...`."""
    text = message.get("text", "")
    return text in told or (": " in text and text.partition(": ")[2] in told)


def _message(message: Event, step: int, when: str = "") -> Iterator[Entry]:
    role: Any = message.get("role", "user")
    if message.get("reasoning"):
        yield Entry("reasoning", f"reasoning{when}", message["reasoning"], step)
    lines = [message.get("text", "")]
    lines += [f"[{image['media_type']}]" for image in message.get("images", ())]
    lines += [f"→ {call['name']} {call['arguments']}" for call in message.get("calls", ())]
    calls = _digest([(call["name"], call["arguments"]) for call in message.get("calls", ())])
    text = "\n".join(filter(None, lines))
    yield Entry("call" if role == "tool" else role, role + when, text, step, calls)


def _digest(calls: list[tuple[str, str]]) -> str:
    """Of each call's tool and its arguments, which are given as JSON."""
    if not calls:
        return ""
    parsed = json.dumps([(tool, _parsed(arguments)) for tool, arguments in calls], sort_keys=True)
    return hashlib.blake2b(parsed.encode(), digest_size=6).hexdigest()


def _parsed(arguments: str) -> object:
    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    try:
        return json.loads(arguments or "{}", parse_float=number)
    except (ValueError, RecursionError):
        return arguments


def _call(event: Event, step: int) -> Entry:
    title = f"{event['tool']} {_text(event['arguments'])}"
    if event["inside"]:
        title += f" (inside {event['inside']})"
    if event.get("own"):
        title += " (the agent's own)"
    if event["status"] == "ok":
        return Entry("own" if event.get("own") else "call", title, event["result"], step)
    if event["status"] == "unanswered":
        return Entry("note", title, "the agent showed the model no result of this call", step)
    status = "injected error" if event["injected"] else event["status"]
    return Entry("error", f"{title}: {status}", event["result"], step)


def _check(check: CheckResult) -> Entry:
    """Evidence that lists entries, each with a line of `text`, is shown whole."""
    parts = check.data.values() if isinstance(check.data, dict) else [check.data]
    listed = (each for part in parts if isinstance(part, list) for each in part)
    lines = [_evidence(each) for each in listed if isinstance(each, dict) and "text" in each]
    if lines and (rest := _counted(check.data) - len(lines)) > 0:
        lines.append(f"and {rest:,} more, which the check did not list")
    read = [] if check.answer is None else [f"read as the answer: {_text(check.answer)}"]
    given = {"share": check.share, "reward": check.reward}
    read += [f"{name} {value:.4g}" for name, value in given.items() if value is not None]
    text = "\n".join(filter(None, [*read, *(lines or [check.detail])]))
    return Entry(
        "check" if check.passed else "fault", f"{check.name}: {check.cause or 'holds'}", text
    )


def _evidence(entry: Json) -> str:
    """Its line shortens long values, which then follow whole."""
    line = str(entry["text"])
    values = (key for key in ("actual", "expected") if "…" in line and entry.get(key) is not None)
    return "\n".join([line, *(f"    {key}: {_text(entry[key])}" for key in values)])


def _counted(data: object) -> int:
    counts = data.get("counts") if isinstance(data, dict) and "differences" in data else None
    return sum(n for n in counts.values() if isinstance(n, int)) if isinstance(counts, dict) else 0


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
