"""Replies that exist already. Each trial hands in the one that was read with its task."""

from collections.abc import Mapping

from evalpact.contract.tasks.logs import LoggedReply
from evalpact.contract.types import Contract, ScaffoldSettings, Task
from evalpact.diagnostics import quoted
from evalpact.rig import Ask, Call, Episode, Failure, Finding, Prompt, Tool

RECORDED = "recorded"
"""The kind of note that holds the prompt, since no request does."""


class Replies:
    def __init__(self, column: str, replies: Mapping[str, LoggedReply]) -> None:
        self._column, self._replies = quoted(column), replies

    def opening(self, task: Task, tools: tuple[Tool, ...]) -> Prompt:
        return Prompt(task.messages)

    async def solve(self, episode: Episode) -> str:
        reply = self._replies[episode.task.id]
        episode.note(RECORDED, prompt=episode.task.prompt, **_system(reply))
        if reply.is_blank:
            raise Failure("answer.missing", f"the reply in the column {self._column} is blank")
        for call in reply.calls:
            made = (call.step, call.tool, call.arguments, call.result)
            if call.arguments is None:
                episode.record(Call(*made, "invalid", own=True))
            else:
                episode.record(Call(*made, "error" if call.is_error else "ok", own=True))
        return reply.text

    async def preflight(self, ask_judge: Ask | None) -> list[Finding]:
        blank = [name for name, reply in self._replies.items() if reply.is_blank]
        count = f"{len(blank):,} of {len(self._replies):,} replies in {self._column} are blank"
        if not blank:
            return [Finding("scaffold", "replies", "supported", f"none in {self._column} is blank")]
        evidence = f"{count} and will fail, the first to the task {quoted(blank[0])}"
        fix = "fill them in, or remove the rows that were never asked"
        is_all = len(blank) == len(self._replies)
        return [Finding("scaffold", "replies", "unsupported", evidence, fix, required=is_all)]


def _system(reply: LoggedReply) -> dict[str, str]:
    return {"system": reply.system} if reply.system else {}


def build(settings: ScaffoldSettings, contract: Contract) -> Replies:
    return Replies(settings.options["column"], settings.options["replies"])
