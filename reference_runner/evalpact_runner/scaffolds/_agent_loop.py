"""The loop of an agent that calls tools, whatever form its calls take."""

from typing import Literal, Protocol

from attrs import frozen

from evalpact.rig import Episode, Failure, Message, Prompt, Reply, ToolCall, ToolResult
from evalpact.rig.signed import is_signed, unsigned
from evalpact_runner.scaffolds._prompting import PromptOptions

DROPPED = ToolResult("[This tool result was dropped to save space.]")
UNREADABLE = Message("assistant", "[A tool call that the server could not read.]")


@frozen(kw_only=True)
class AgentOptions(PromptOptions):
    on_overflow: Literal["fail", "drop-tool-results"]
    stop_on_tools: tuple[str, ...] = ()


class CallForm(Protocol):
    def read(self, reply: Message) -> tuple[tuple[ToolCall, ...], str]:
        """The calls in a reply, and what it says to the user."""

    def result(self, call: ToolCall, result: ToolResult) -> Message: ...


async def act(episode: Episode, opening: Prompt, keys: AgentOptions, form: CallForm) -> str:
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
            stops = call.name in keys.stop_on_tools and not result.is_error
            done = done or stops or result.is_last_reply
        if done:
            return text


class _Conversation:
    def __init__(self, opening: Prompt, form: CallForm) -> None:
        self.messages = list(opening.messages)
        self._rest = opening.tools, opening.schema, opening.controls
        self._form = form
        self._results: list[tuple[int, ToolCall]] = []

    def add_result(self, call: ToolCall, result: ToolResult) -> None:
        self._results.append((len(self.messages), call))
        self.messages.append(self._form.result(call, result))

    async def ask(self, episode: Episode, may_drop: bool) -> Reply:
        while True:
            try:
                reply = await episode.ask(Prompt(tuple(self.messages), *self._rest))
            except Failure as failure:
                if failure.code == "tool.unreadable-call":
                    told = f"Error: your tool call could not be read. {failure.detail}"
                    self.messages += [UNREADABLE, Message("user", told)]
                elif may_drop and self._results and failure.code == "route.context-overflow":
                    self._drop_older_half(episode)
                else:
                    raise
            else:
                self.messages.append(reply.message)
                return reply

    def _drop_older_half(self, episode: Episode) -> None:
        count = (len(self._results) + 1) // 2
        for place, call in self._results[:count]:
            self.messages[place] = self._form.result(call, DROPPED)
        first, notes = self._results[0][0], {"dropped_tool_results": count}
        del self._results[:count]
        for place, message in enumerate(self.messages[first:], first):
            if is_signed(message):
                self.messages[place] = unsigned(message)
                notes["dropped_thinking"] = notes.get("dropped_thinking", 0) + 1
        episode.note("context", **notes)
