"""A function of the user's own, which takes an Episode and returns the answer."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from attrs import frozen

from evalpact.contract.messages import joined
from evalpact.contract.types import Contract, ScaffoldSettings, Task
from evalpact.errors import InputError
from evalpact.rig import Episode, Failure, Message, Prompt, Tool
from evalpact_runner import references
from evalpact_runner.scaffolds._blocking import solve_in_thread
from evalpact_runner.scaffolds._prompting import conversation
from evalpact_runner.user_code import is_async


@frozen
class PythonScaffold:
    function: Callable[[Episode], Awaitable[object]]
    needs: Sequence[str]
    contract: Contract

    def opening(self, task: Task, tools: tuple[Tool, ...]) -> Prompt:
        """The function writes its own prompts. This stands in for them, with what it needs."""
        system = [Message("system", "You are an agent.")] if "system-prompt" in self.needs else []
        messages = joined(system, conversation(task, self.contract))
        return Prompt(messages, tools if "tools" in self.needs else ())

    async def solve(self, episode: Episode) -> str:
        answer = await self.function(episode)
        if not isinstance(answer, str):
            raise Failure("scaffold.crashed", f"it returned {type(answer).__name__}, not text")
        return answer


def build(settings: ScaffoldSettings, contract: Contract) -> PythonScaffold:
    reference = settings.options["function"]
    function = references.resolve(contract, reference)
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise InputError(
            f"{reference} is not a function of one argument",
            "write it as `def solve(episode) -> str`, with or without `async`",
        ) from None
    if not is_async(function):
        function = partial(solve_in_thread, function)
    return PythonScaffold(function, settings.options["needs"], contract)
