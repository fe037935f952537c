"""The route's own tool calls, until the model replies without one."""

from collections.abc import Iterable

from attrs import frozen

from evalpact.contract.types import Contract, ScaffoldSettings, Task
from evalpact.resources import Json
from evalpact.rig import Episode, Message, Prompt, Tool, ToolCall, ToolResult
from evalpact_runner.scaffolds._agent_loop import AgentOptions, act
from evalpact_runner.scaffolds._prompting import Example, PromptBuilder, compact


@frozen(kw_only=True)
class _Keys(AgentOptions):
    output_schema: Json | None = None


class ToolLoop:
    def __init__(self, keys: _Keys, contract: Contract) -> None:
        self._keys = keys
        self._opener = PromptBuilder(keys, contract, self._turns)

    def opening(self, task: Task, tools: tuple[Tool, ...]) -> Prompt:
        return Prompt(self._opener.messages(task, tools), tools, self._keys.output_schema)

    async def solve(self, episode: Episode) -> str:
        return await act(episode, self.opening(episode.task, episode.tools), self._keys, self)

    def read(self, reply: Message) -> tuple[tuple[ToolCall, ...], str]:
        return reply.calls, reply.text

    def result(self, call: ToolCall, result: ToolResult) -> Message:
        text = f"Error: {result.text}" if result.is_error else result.text
        return Message("tool", text, result.images, call_id=call.id, is_error=result.is_error)

    def _turns(self, example: Example, number: int) -> Iterable[Message]:
        for place, shown in enumerate(example.calls):
            # Some servers accept only ids of nine letters and digits.
            call = ToolCall(f"e{number:04}c{place:03}", shown.tool, compact(shown.arguments))
            yield Message("assistant", calls=(call,))
            # The APIs reject a call that has no result.
            yield self.result(call, ToolResult(shown.result or ""))
        if example.answer is not None:
            yield Message("assistant", example.answer)


def build(settings: ScaffoldSettings, contract: Contract) -> ToolLoop:
    return ToolLoop(settings.options_as(_Keys), contract)
