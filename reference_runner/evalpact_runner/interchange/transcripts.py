"""Another tool's conversation, as the events of a trace."""

from collections.abc import Sequence
from typing import Any

from attrs import field, frozen

from evalpact.rig import Call, Message, Prompt, Reply, ToolCall, Usage
from evalpact_runner.routes.wire import as_object
from evalpact_runner.shapes import Event
from evalpact_runner.trial.trace import ModelTrace, Trace


@frozen
class LoggedTurn:
    message: Message
    is_reply: bool = False
    """The model wrote it in this trial. An example or a task's history is not a reply."""
    usage: Usage = field(factory=Usage)


def events_of(turns: Sequence[LoggedTurn]) -> list[Event]:
    trace = Trace()
    model, step = ModelTrace(trace, "model"), 0
    messages: list[Message] = []
    calls: dict[str | None, ToolCall] = {}
    for turn in turns:
        said = turn.message
        if turn.is_reply:
            model.request(Prompt(tuple(messages)), None, step)
            model.reply(Reply(said, "tool_calls" if said.calls else "unknown", turn.usage), 0.0)
            step, calls = step + 1, {call.id: call for call in said.calls}
        elif said.role == "tool" and (call := calls.pop(said.call_id, None)):
            status: Any = "error" if said.is_error else "ok"
            trace.call(Call(step, call.name, as_object(call.arguments), said.text, status))
        messages.append(said)
    if turns and not turns[-1].is_reply and turns[-1].message.role != "tool":
        model.request(Prompt(tuple(messages)), None, step)
    return trace.events


def text_of(content: Any) -> str:
    """A string, or a list of parts. One that is not text is named by its type."""
    if not isinstance(content, list):
        return "" if content is None else str(content)
    shown = (part for part in content if part.get("type") != "reasoning")
    return "\n".join(str(p["text"]) if "text" in p else f"[{p.get('type')}]" for p in shown)
