"""The replies that an agent has had, so that one sent back has its reasoning and signatures."""

from functools import reduce

import orjson
from attrs import evolve

from evalpact.rig import Message, Prompt, ToolCall
from evalpact_runner.routes.wire import as_object

_THINKING = ("thinking", "redacted_thinking")


class Replies:
    def __init__(self) -> None:
        self._by_gist: dict[object, dict[int, Message]] = {}
        self._bound: dict[tuple[int, object], Message] = {}
        """Those with Claude's thinking, by the conversation before them and their gist."""

    def remember(self, prompt: Prompt, reply: Message) -> None:
        """`prompt` is as `restored` gave it."""
        unbound = _without_thinking(reply)
        self._by_gist.setdefault(_gist(reply), {})[len(prompt.messages)] = unbound
        if unbound is not reply:
            before = reduce(_followed_by, prompt.messages, _start(prompt))
            self._bound[before, _gist(reply)] = reply

    def restored(self, prompt: Prompt) -> Prompt:
        """A reply that the agent edited goes as the agent wrote it.

        Claude rejects its thinking once the conversation before it has changed, so it is left out.
        """
        if not self._by_gist:
            return prompt
        messages, before = [], _start(prompt) if self._bound else 0
        for place, message in enumerate(prompt.messages):
            if message.role == "assistant" and (alike := self._by_gist.get(gist := _gist(message))):
                bound = self._bound.get((before, gist))
                messages.append(bound or alike.get(place) or next(reversed(alike.values())))
            else:
                messages.append(message)
            if self._bound:
                before = _followed_by(before, messages[-1])
        return evolve(prompt, messages=tuple(messages))


def _start(prompt: Prompt) -> int:
    return hash(repr(prompt.tools))


def _followed_by(before: int, message: Message) -> int:
    return hash((before, message, bool(message.wire)))


def _without_thinking(reply: Message) -> Message:
    """From the Messages API, or from LiteLLM in front of it."""
    match reply.wire:
        case list(blocks) if any(block.get("type") in _THINKING for block in blocks):
            return evolve(reply, reasoning="", wire=None)
        case {"message": {"thinking_blocks": [_, *_]}}:
            return evolve(reply, reasoning="", wire=None)
    return reply


def _gist(message: Message) -> object:
    if not message.calls:
        return message.text.strip()
    return message.text.strip(), tuple((c.id, c.name, arguments_of(c)) for c in message.calls)


def arguments_of(call: ToolCall) -> bytes:
    """The same for the same arguments, however an agent's library wrote them out."""
    return orjson.dumps(as_object(call.arguments), option=orjson.OPT_SORT_KEYS)
