"""Trajectories in Harbor's Agent Trajectory Interchange Format, both ways."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import orjson

from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact.rig import Message, ToolCall, Usage
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.interchange.transcripts import LoggedTurn, text_of
from evalpact_runner.results import Trial
from evalpact_runner.routes.wire import as_object
from evalpact_runner.shapes import Event

VERSION = "ATIF-v1.8"
_IMAGES = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}
_TOKENS = {"prompt": "input_tokens", "completion": "output_tokens", "cached": "cached_tokens"}


def turns_of(trajectory: Json) -> Iterator[LoggedTurn]:
    for step in trajectory["steps"]:
        text, by_agent = text_of(step["message"]), step["source"] == "agent"
        calls = tuple(
            ToolCall(c["tool_call_id"], c["function_name"], orjson.dumps(c["arguments"]).decode())
            for c in step.get("tool_calls") or ()
        )
        if by_agent:
            said = Message(
                "assistant", text, (), calls, reasoning=step.get("reasoning_content") or ""
            )
            counts = ((step.get("metrics") or {}).get(f"{kind}_tokens") for kind in _TOKENS)
            yield LoggedTurn(said, not step.get("is_copied_context"), Usage(*counts))
        else:
            yield LoggedTurn(Message("system" if step["source"] == "system" else "user", text))
        for result in (step.get("observation") or {}).get("results", ()):
            # A terminal's one screen may answer all of a step's calls.
            call_id = result.get("source_call_id") or (calls[-1].id if calls else None)
            shown = text_of(result.get("content"))
            yield LoggedTurn(
                Message("tool", shown, call_id=call_id) if call_id else Message("user", shown)
            )


def atif_files(bundle: StoredBundle) -> Iterator[tuple[Path, bytes]]:
    """A file for each trial, and the images that they name."""
    if not bundle.has_transcripts:
        raise InputError(f"{bundle.name} holds no transcripts", "export a bundle that has them")
    for trial, events in bundle.records.traced():
        steps = _Steps(events)
        plain = re.sub(r"[^\w.-]", "_", trial.task, flags=re.ASCII)[:80].lstrip(".-")
        # Some file systems ignore letter case.
        if (plain != trial.task or not plain.islower()) and not plain.isdigit():
            plain += f"-{hashlib.sha256(trial.task.encode()).hexdigest()[:8]}"
        document = _trajectory(bundle, trial, steps, events)
        yield (
            Path(f"{plain}__{trial.trial}.json"),
            orjson.dumps(document, option=orjson.OPT_INDENT_2),
        )
        yield from ((Path(path), bundle.blob(blob)) for path, blob in steps.images.items())


def _trajectory(bundle: StoredBundle, trial: Trial, steps: "_Steps", events: list[Event]) -> Json:
    source = bundle.run["imported"] or {}
    agent = {
        "name": f"evalpact {bundle.contract['scaffold']['kind']}"
        if bundle.contract
        else source["tool"],
        "version": bundle.run["versions"]["evalpact"] if bundle.contract else "unknown",
        "model_name": bundle.run["model"] or source.get("model"),
    }
    if blob := next((e["tools"] for e in events if e.get("to") == "model" and "tools" in e), None):
        names = ("name", "description", "parameters")
        functions = (
            dict(zip(names, each, strict=True)) for each in orjson.loads(bundle.blob(blob))
        )
        agent["tool_definitions"] = [{"type": "function", "function": each} for each in functions]
    totals = {f"total_{k}_tokens": getattr(trial.usage, name, None) for k, name in _TOKENS.items()}
    listed = steps.listed or [{"source": "system", "message": "The trial has no transcript."}]
    return {
        "schema_version": VERSION,
        "session_id": f"{bundle.run['id']}/{trial.task}/{trial.trial}",
        "agent": agent,
        "steps": [{"step_id": n, **step} for n, step in enumerate(listed, 1)],
        "final_metrics": totals | {"total_cost_usd": None, "total_steps": len(listed)},
        "extra": {
            name: getattr(trial, name) for name in ("task", "trial", "outcome", "score", "cause")
        },
    }


class _Steps:
    def __init__(self, events: list[Event]) -> None:
        self.listed: list[Json] = []
        self.images: dict[str, str] = {}
        self._replies: list[Json] = []
        self._unwritten: dict[int, Event] = {}
        self._messages: dict[int, Event] = {}
        for event in (each for each in events if each.get("to", "model") == "model"):
            match event["event"]:
                case "message":
                    self._unwritten[event["number"]] = self._messages[event["number"]] = event
                case "request":
                    self._request(event)
                case "reply":
                    self._reply(event)
                case "call":
                    self._call(event)
                case "work":
                    self._answer(event["answer"])

    def _request(self, event: Event) -> None:
        """What the user said is written each time that it is added, though it is stored once."""
        for place, number in enumerate(event["add"]):
            message, is_new = self._messages[number], self._unwritten.pop(number, None)
            if message["role"] == "tool":
                self._given_result(message)
            elif is_new or (message["role"] == "user" and place == len(event["add"]) - 1):
                copied = {"is_copied_context": True} if message["role"] == "assistant" else {}
                self.listed.append(self._step(message) | copied)

    def _reply(self, event: Event) -> None:
        self._unwritten.pop(event["message"], None)
        counts = {f"{kind}_tokens": event["usage"][name] for kind, name in _TOKENS.items()}
        step = self._step(self._messages[event["message"]]) | {"metrics": counts}
        self.listed.append(step)
        self._replies.append(step)

    def _call(self, event: Event) -> None:
        if event["status"] == "unanswered":
            return
        if not 0 < event["step"] <= len(self._replies):
            step: Json = {"source": "agent", "message": "", "llm_call_count": 0}
            self.listed.append(step)
        else:
            step = self._replies[event["step"] - 1]
        same = [call for call in _unanswered(step) if call["function_name"] == event["tool"]]
        equal = [call for call in same if call["arguments"] == event["arguments"]]
        if not same:  # It was written as text, or made by code.
            calls = step.setdefault("tool_calls", [])
            named = {
                "tool_call_id": f"call_{event['step']}_{len(calls)}",
                "function_name": event["tool"],
            }
            calls += (same := [named | {"arguments": event["arguments"] or {}}])
        _observe(step, (equal or same)[0], event["result"], {"status": event["status"]})

    def _given_result(self, message: Event) -> None:
        """One that no `call` event has, as in a task's history."""
        for step in self.listed[-1:]:
            for call in _unanswered(step):
                if call["tool_call_id"] == message.get("call_id"):
                    _observe(step, call, message["text"], None)

    def _answer(self, answer: str) -> None:
        """An outside agent's answer need not be the model's last reply."""
        if answer and not (self._replies and self._replies[-1]["message"] == answer):
            self.listed.append({"source": "agent", "message": answer, "llm_call_count": 0})

    def _step(self, message: Event) -> Json:
        role, text = message["role"], message["text"]
        step = {"source": "agent" if role == "assistant" else role, "message": text}
        if shown := [each for each in message.get("images", ()) if each["media_type"] in _IMAGES]:
            step["message"] = [{"type": "text", "text": text}, *map(self._image, shown)]
        if message.get("reasoning"):
            step["reasoning_content"] = message["reasoning"]
        if calls := message.get("calls"):
            step["tool_calls"] = [
                {
                    "tool_call_id": c["id"],
                    "function_name": c["name"],
                    "arguments": as_object(c["arguments"]),
                }
                for c in calls
            ]
        return step

    def _image(self, image: Json) -> Json:
        path = f"images/{image['blob']}.{_IMAGES[image['media_type']]}"
        self.images[path] = image["blob"]
        return {"type": "image", "source": {"media_type": image["media_type"], "path": path}}


def _unanswered(step: Json) -> list[Json]:
    answered = {each["source_call_id"] for each in step.get("observation", {}).get("results", ())}
    return [call for call in step.get("tool_calls", ()) if call["tool_call_id"] not in answered]


def _observe(step: Json, call: Json, content: str, extra: Json | None) -> None:
    result = {"source_call_id": call["tool_call_id"], "content": content, "extra": extra}
    step.setdefault("observation", {"results": []})["results"].append(result)
