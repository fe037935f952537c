"""The events of one trial, as the JSON that a bundle keeps, and back again."""

import hashlib
from collections.abc import Callable
from typing import cast

import cattrs
import orjson
from attrs import evolve, frozen

from evalpact.resources import Json
from evalpact.rig import (
    Call,
    Chosen,
    Controls,
    Failure,
    Image,
    Message,
    Model,
    Observation,
    Prompt,
    Received,
    Reply,
    Tool,
    ToolCall,
    Usage,
    Work,
)
from evalpact_runner.shapes import Event
from evalpact_runner.trial.sent import SentReader, SentWriter

USER_OPENS = "user-opens"
"""The kind of note that holds the user's first message, in place of the task's prompt."""
ReadBlob = Callable[[str], bytes]

_NO_PROMPT = Prompt(())


class Trace:
    """What is large, or the same in every trial, is a blob that an event names by its SHA-256."""

    def __init__(self, events: list[Event] | None = None) -> None:
        self.events: list[Event] = events or []
        self.blobs: dict[str, bytes] = {}

    def keep(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        self.blobs[digest] = data
        return digest

    def images(self, images: tuple[Image, ...]) -> list[Json]:
        return [{"media_type": each.media_type, "blob": self.keep(each.data)} for each in images]

    def note(self, kind: str, details: Json) -> None:
        self.events.append({"event": "note", "kind": kind, "details": details})

    def call(self, call: Call) -> None:
        event = cast(Event, {"event": "call", **vars(call)})
        self.events.append(event)
        if not call.own:
            del event["own"]

    def work(self, work: Work) -> None:
        event: Event = {"event": "work", "answer": work.answer}
        if work.observed.state is not None:
            event["state"] = work.observed.state
        if files := work.observed.files:
            event["files"] = {
                path: None if data is None else self.keep(data) for path, data in files.items()
            }
        self.events.append(event)


class ModelTrace:
    """One model's side of a trace. Each message is written once, and named by number after."""

    def __init__(self, trace: Trace, role: str) -> None:
        self._trace = trace
        self._role = role
        self._numbers: dict[Message, int] = {}
        self._conversation: tuple[Message, ...] = ()
        self._last = _NO_PROMPT
        self._order = -1
        self._sent = SentWriter(trace.keep)
        self._is_side = False

    def request(self, prompt: Prompt, seed: int | None, order: int) -> None:
        """Write the request as the first `keep` messages of the conversation so far, and `add`.

        It is written when an attempt ends, so that its answer follows it though requests overlap.
        """
        if order == self._order:
            return
        event: Event = (
            {"event": "side-call", "to": self._role} if prompt.is_side else self._turn(prompt)
        )
        if seed is not None:
            event["seed"] = seed
        if order != self._order + 1:
            event["order"] = order
        if chosen := prompt.chosen:
            event |= {"model": chosen.model.id, "settings": chosen.settings}
            if not (chosen.under_test and prompt.asks_for_reply):
                event["under_test"] = False
        if prompt.forwarded:
            event["sent"] = self._sent.written(prompt.forwarded, event.get("model", ""))
        self._trace.events.append(event)
        self._order, self._is_side = order, prompt.is_side

    def _turn(self, prompt: Prompt) -> Event:
        messages, keep = prompt.messages, len(self._conversation)
        if messages[:keep] != self._conversation:
            pairs = zip(messages, self._conversation, strict=False)
            keep = next((n for n, (a, b) in enumerate(pairs) if a != b), len(messages))
        add = list(map(self._number, messages[keep:]))
        event: Event = {"event": "request", "to": self._role, "keep": keep, "add": add}
        if prompt.tools != self._last.tools:
            tools = [[tool.name, tool.description, tool.parameters] for tool in prompt.tools]
            event["tools"] = self._trace.keep(orjson.dumps(tools))
        if prompt.schema != self._last.schema:
            event["schema"] = self._trace.keep(orjson.dumps(prompt.schema))
        if prompt.controls:
            event["controls"] = prompt.controls.given()
        self._conversation, self._last = messages, prompt
        return event

    def reply(self, reply: Reply, seconds: float) -> None:
        if self._is_side and reply.received:
            self._side_reply(reply, reply.received, seconds)
            return
        number = self._number(reply.message)
        self._conversation = (*self._conversation, reply.message)
        self._trace.events.append(
            {
                "event": "reply",
                "to": self._role,
                "message": number,
                "stop": reply.stop,
                "usage": vars(reply.usage),
                "model": reply.model,
                "id": reply.id,
                "provider": reply.provider,
                "defects": list(reply.defects),
                "raw": reply.raw,
                "seconds": round(seconds, 4),
            }
        )

    def _side_reply(self, reply: Reply, received: Received, seconds: float) -> None:
        self._trace.events.append(
            {
                "event": "side-reply",
                "to": self._role,
                "usage": vars(reply.usage),
                "content_type": received.content_type,
                "blob": self._trace.keep(received.data),
                "seconds": round(seconds, 4),
            }
        )

    def error(self, failure: Failure, seconds: float) -> None:
        self._trace.events.append(
            {
                "event": "error",
                "to": self._role,
                "cause": failure.code,
                "detail": failure.detail,
                "status": failure.status,
                "lasting": failure.lasting,
                "raw": failure.raw,
                "seconds": round(seconds, 4),
            }
        )

    def retry(self, failure: Failure, wait: float) -> None:
        event: Event = {"event": "retry", "to": self._role, "cause": failure.code, "seconds": wait}
        self._trace.events.append(event)

    def _number(self, message: Message) -> int:
        fresh = len(self._numbers)
        number = self._numbers.setdefault(message, fresh)
        if number == fresh:
            self._trace.events.append(self._message(message, number))
        return number

    def _message(self, message: Message, number: int) -> Event:
        event: Event = {
            "event": "message",
            "to": self._role,
            "number": number,
            "role": message.role,
            "text": message.text,
        }
        if message.images:
            event["images"] = self._trace.images(message.images)
        if message.image_places:
            event["image_places"] = list(message.image_places)
        if message.calls:
            event["calls"] = [
                {"id": call.id, "name": call.name, "arguments": call.arguments}
                for call in message.calls
            ]
        if message.call_id:
            event["call_id"] = message.call_id
        if message.is_error:
            event["is_error"] = message.is_error
        if message.reasoning:
            event["reasoning"] = message.reasoning
        if message.wire:
            event["wire"] = message.wire
        return event


@frozen
class TracedExchange:
    """One request of a trace, with what came back from each attempt at it."""

    prompt: Prompt
    answers: list[Reply | Failure]


def exchanges(events: list[Event], role: str, blob: ReadBlob) -> list[TracedExchange]:
    """Those with one role's route, in the order in which they were asked."""
    messages: dict[int, Message] = {}
    found: dict[int, TracedExchange] = {}
    prompt, order, sent = _NO_PROMPT, -1, SentReader(blob)
    conversation: tuple[Message, ...] = ()
    for event in (each for each in events if each.get("to") == role):
        if event["event"] == "message":
            messages[event["number"]] = _message(event, blob)
        elif event["event"] == "request":
            conversation = (*conversation[: event["keep"]], *(messages[n] for n in event["add"]))
            prompt, order = (
                _prompt(event, conversation, prompt, blob),
                event.get("order", order + 1),
            )
            found.setdefault(order, TracedExchange(_as_sent(prompt, event, sent), []))
        elif event["event"] == "side-call":
            order = event.get("order", order + 1)
            found.setdefault(order, TracedExchange(_as_sent(_NO_PROMPT, event, sent), []))
        elif event["event"] == "side-reply":
            received = Received(blob(event["blob"]), event["content_type"])
            found[order].answers.append(Reply(Message("assistant"), received=received))
        elif event["event"] == "reply":
            reply = _reply(event, messages[event["message"]])
            found[order].answers.append(reply)
            conversation += (reply.message,)
        elif event["event"] == "error":
            found[order].answers.append(_failure(event))
    return [found[each] for each in sorted(found)]


def answers(events: list[Event], role: str, blob: ReadBlob) -> list[Reply | Failure]:
    return [answer for each in exchanges(events, role, blob) for answer in each.answers]


def _reply(event: Event, message: Message) -> Reply:
    return Reply(
        message,
        event["stop"],
        Usage(**event["usage"]),
        model=event["model"],
        id=event["id"],
        provider=event["provider"],
        defects=tuple(event["defects"]),
        raw=event["raw"],
    )


def _failure(event: Event) -> Failure:
    status, lasting = event["status"], event["lasting"]
    return Failure(
        event["cause"], event["detail"], status=status, lasting=lasting, raw=event["raw"]
    )


def _as_sent(prompt: Prompt, event: Event, sent: SentReader) -> Prompt:
    if "model" in event:
        chosen = Chosen(model=Model(event["model"]), settings=event["settings"])
        prompt = evolve(prompt, chosen=chosen)
    if "sent" in event:
        is_side = event["event"] == "side-call"
        forwarded = sent.read(event["sent"], event.get("model", ""), is_side=is_side)
        prompt = evolve(prompt, forwarded=forwarded)
    return prompt


def _prompt(event: Event, messages: tuple[Message, ...], last: Prompt, blob: ReadBlob) -> Prompt:
    tools, schema = last.tools, last.schema
    if "tools" in event:
        tools = tuple(Tool(*each) for each in orjson.loads(blob(event["tools"])))
    if "schema" in event:
        schema = orjson.loads(blob(event["schema"]))
    controls = cattrs.structure(event["controls"], Controls) if "controls" in event else None
    return Prompt(messages, tools, schema, controls)


def _message(event: Event, blob: ReadBlob) -> Message:
    return Message(
        event["role"],
        event["text"],
        tuple(Image(each["media_type"], blob(each["blob"])) for each in event.get("images", ())),
        tuple(ToolCall(**each) for each in event.get("calls", ())),
        event.get("call_id"),
        event.get("is_error", False),
        event.get("reasoning", ""),
        event.get("wire"),
        tuple(event.get("image_places", ())),
    )


def calls_in(events: list[Event]) -> list[Call]:
    return [_call(event) for event in events if event["event"] == "call"]


def _call(event: Event) -> Call:
    fields: Json = {key: value for key, value in event.items() if key != "event"}
    return Call(**fields)


def works_in(events: list[Event], prompt: str, blob: ReadBlob) -> list[Work]:
    """Each submission, as the grader saw it."""
    works = []
    said = [Message("user", prompt)]
    for place, event in enumerate(events):
        if event["event"] == "said":
            said.append(Message(event["role"], event["text"]))
        elif event["event"] == "note" and event["kind"] == USER_OPENS:
            said = [Message("user", event["details"]["text"])]
        elif event["event"] == "work":
            named = event.get("files", {})
            files = {path: blob(name) if name else None for path, name in named.items()}
            observed = Observation(event.get("state"), files)
            works.append(work_of(event["answer"], calls_in(events[:place]), observed, said))
    return works


def work_of(answer: str, calls: list[Call], observed: Observation, said: list[Message]) -> Work:
    spoken = len(said) > 1 and answer in (m.text for m in said[-2:] if m.role == "assistant")
    dialogue = (*said, Message("assistant", answer)) if answer and not spoken else tuple(said)
    return Work(answer, tuple(calls), observed, dialogue)
