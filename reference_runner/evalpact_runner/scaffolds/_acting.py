"""The loop of an agent that calls tools, whatever form its calls take."""

from typing import Literal, Protocol

from attrs import evolve, frozen

from evalpact.rig import Episode, Failure, Message, Prompt, Reply, ToolCall, ToolResult
from evalpact_runner.scaffolds._prompting import Prompting

DROPPED = ToolResult("[This tool result was dropped to save space.]")


@frozen(kw_only=True)
class Acting(Prompting):
    on_overflow: Literal["fail", "drop-tool-results"]
    stop_on_tools: tuple[str, ...] = ()


class CallForm(Protocol):
    def read(self, reply: Message) -> tuple[tuple[ToolCall, ...], str]:
        """The calls in a reply, and what it says to the user."""

    def result(self, call: ToolCall, result: ToolResult) -> Message: ...


async def act(episode: Episode, opening: Prompt, keys: Acting, form: CallForm) -> str:
    conversation = _Conversation(opening, form)
    while True:
        reply = await conversation.ask(episode, may_drop=keys.on_overflow == "drop-tool-results")
        calls, text = form.read(reply.message)
        if not calls:
            if (said := await episode.tell_user(text)) is None:
                return text
            conversation.messages.append(Message("user", said))
        done = False
        for call in calls:
            result = await episode.call(call)
            if result.ends:
                return text
            conversation.add_result(call, result)
            done = done or (call.name in keys.stop_on_tools and not result.is_error)
        if done:
            return text


class _Conversation:
    def __init__(self, opening: Prompt, form: CallForm) -> None:
        self.messages = list(opening.messages)
        self._opening = opening
        self._form = form
        self._results: list[tuple[int, ToolCall]] = []

    def add_result(self, call: ToolCall, result: ToolResult) -> None:
        self._results.append((len(self.messages), call))
        self.messages.append(self._form.result(call, result))

    async def ask(self, episode: Episode, may_drop: bool) -> Reply:
        while True:
            try:
                reply = await episode.ask(evolve(self._opening, messages=tuple(self.messages)))
            except Failure as failure:
                if not (may_drop and self._results and failure.code == "route.context-overflow"):
                    raise
                self._drop_older_half(episode)
            else:
                self.messages.append(reply.message)
                return reply

    def _drop_older_half(self, episode: Episode) -> None:
        count = (len(self._results) + 1) // 2
        for place, call in self._results[:count]:
            self.messages[place] = self._form.result(call, DROPPED)
        del self._results[:count]
        episode.note("context", dropped_tool_results=count)
