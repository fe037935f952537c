"""Seeing from a conversation's input counts that the route cuts it."""

from attrs import define

from evalpact.answers.reasoning import without_reasoning
from evalpact.preflight.report import Counts
from evalpact.rig import Failure, Message, Prompt, Reply

_KEPT = 16
"""Conversations that one trial may hold side by side."""
_SEALED = ("reasoning", "thinking", "signature")


@define
class _Conversation:
    prompt: Prompt
    provider: str | None
    read: int | None
    floor: float
    """The fewest tokens that the prompt can be, without what a route may leave out."""
    loop_floor: float
    """The same until the user speaks again. Till then a route drops one reasoning at most."""
    optional: tuple[int, ...]
    """The most tokens of reasoning in each reply so far, which honest routes leave out later."""


class HistoryMonitor:
    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._conversations: list[_Conversation] = []

    def check(self, prompt: Prompt, reply: Reply) -> None:
        if prompt.forwarded and not prompt.forwarded.is_countable:
            return
        read, floor, least = reply.usage.input_tokens, 0.0, 0.0
        optional: tuple[int, ...] = ()
        added, slack = prompt.messages, self._counts.slack
        if before := self._continued_by(prompt, reply):
            added = prompt.messages[len(before.prompt.messages) :]
            floor, least = self._floors(before, added)
            optional = (*before.optional, sum(map(_most_in_thought, added[1:])))
            if read and read == before.read and added[-1].role == "tool" and not slack:
                least = max(least, read + 1)
        elif read and 6 * read < 0.8 * sum(len(each.text) for each in added):
            # Only a count this low can be under the floor, so other texts are never split.
            least = sum(map(_fewest_tokens, added))
        if read and read + slack < least and not _is_only_fresh(reply, added, least - slack):
            detail = f"the route counted {read} input tokens, of {least:.0f} or more"
            raise Failure("route.history-cut", detail)
        floor = max(floor, (read or 0) - sum(optional))
        least = max(least if before else 0, floor, (read or 0) - max(optional, default=0))
        optional = (*optional, _optional_in(reply))
        latest = _Conversation(prompt, reply.provider, read, floor, least, optional)
        self._conversations = [latest, *self._conversations[: _KEPT - 1]]

    def _floors(self, before: _Conversation, added: tuple[Message, ...]) -> tuple[float, float]:
        """Both floors of a conversation, with these messages."""
        more, in_loop = sum(map(_fewest_tokens, added)), added[-1].role == "tool"
        if in_loop and self._counts.tools_leave and before.prompt.messages[-1].role != "tool":
            return 0.0, 0.0
        return before.floor + more, (before.loop_floor if in_loop else before.floor) + more

    def _continued_by(self, prompt: Prompt, reply: Reply) -> _Conversation | None:
        for each in self._conversations:
            old, size = each.prompt, len(each.prompt.messages)
            longer = len(prompt.messages) > size and prompt.messages[:size] == old.messages
            if longer and _frame(old) == _frame(prompt) and each.provider == reply.provider:
                return each
        return None


def _frame(prompt: Prompt) -> object:
    """What must stay the same for two counts to be compared. Each model counts in its own way."""
    return prompt.tools, prompt.schema, prompt.chosen and prompt.chosen.model.id


def _fewest_tokens(message: Message) -> float:
    """Below what any way of counting gives. Templates may drop the text beside a call."""
    if message.calls or _thinks_aloud(message):
        return 0
    text = message.text
    words = len(text.split())
    # Compact JSON and Chinese have no spaces, and still count for something.
    return max(0.8 * min(words, len(text) / 6), bool(words))


def _optional_in(reply: Reply) -> int:
    said, usage = reply.message, reply.usage
    shown = len(said.text)
    for call in said.calls:
        shown += len(call.name) + len(call.arguments) + 40
    unexplained = (usage.output_tokens or 0) > shown + 16
    sealed = said.wire and any(word in str(said.wire) for word in _SEALED)
    thought = _most_in_thought(said)
    if not (thought or usage.reasoning_tokens or unexplained or sealed):
        return 0
    # With the markup around it, and in case the output count leaves it out.
    return 16 + max(usage.output_tokens or 0, usage.reasoning_tokens or 0, thought)


def _most_in_thought(message: Message) -> int:
    aside = message.role == "assistant" and (message.calls or _thinks_aloud(message))
    return len(message.reasoning.encode()) + (len(message.text.encode()) if aside else 0)


def _thinks_aloud(message: Message) -> bool:
    return message.role == "assistant" and without_reasoning(message.text) != message.text


def _is_only_fresh(reply: Reply, added: tuple[Message, ...], least: float) -> bool:
    """A route that reports a cache may count only what it did not find there."""
    read, cached = reply.usage.input_tokens or 0, reply.usage.cached_tokens or 0
    most = sum(len(each.text) + sum(len(c.arguments) for c in each.calls) for each in added) / 2
    return cached > read or (read + cached >= least and read <= most + 32 * len(added))
