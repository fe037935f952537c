"""One conversation that uses every slot a contract needs, so that two counts test them all."""

from collections.abc import Collection

from attrs import evolve

from evalpact.preflight.needs import Needs
from evalpact.preflight.probes.schema_keywords import keyword_tool
from evalpact.preflight.rewriting import with_arguments
from evalpact.preflight.schemas import keywords_of
from evalpact.preflight.synthetic import CALL, NOTE, filler, first_message
from evalpact.rig import Message, Prompt, Tool

WORDS = 32
"""Of filler in each slot."""
SLOTS = frozenset(
    (
        *("token-counts", "context", "system-prompt", "later-system-prompt", "history"),
        *("tools", "schema-keywords", "earlier-calls", "tool-results", "long-tool-results"),
    )
)
"""The capabilities that filler can prove."""


class Pooled:
    """With `words` of 0 the slots are empty. `bulk` more words go into one of them."""

    def __init__(self, needs: Needs, slots: Collection[str], words: int, bulk: int = 0) -> None:
        self.filled = 0
        """The words of filler that have been put in."""
        self._needs, self._slots = needs, slots
        self._words, self._bulk = words, bulk

    def prompt(self, last: str, call: Message | None) -> Prompt:
        """It ends with the user, since some templates write the tools only into that message."""
        slots, messages = self._slots, []
        in_result = self._bulk if "long-tool-results" in slots else 0
        if "system-prompt" in slots:
            messages.append(Message("system", self._text("system-prompt", self._needs.system // 4)))
        opening = self._text("token-counts", self._bulk - in_result)
        if "history" in slots or "later-system-prompt" in slots:
            messages += [first_message(opening), Message("assistant", self._text("history"))]
            opening = self._text("history")
        if "later-system-prompt" in slots:
            messages.append(Message("system", self._text("later-system-prompt")))
        if call:
            messages += [first_message(f"{opening}\n{CALL}"), *self._loop(call, in_result)]
            opening = "Thanks."
        return Prompt((*messages, first_message(f"{opening}\n{last}")), self._tools())

    def _loop(self, said: Message, bulk: int) -> list[Message]:
        if "earlier-calls" in self._slots:
            said = with_arguments(said, self._text("earlier-calls", copies=len(said.calls)))
        sizes = [*[0] * (len(said.calls) - 1), bulk]
        results = [
            Message("tool", self._text("tool-results", more), call_id=call.id)
            for call, more in zip(said.calls, sizes, strict=True)
        ]
        return [said, *results, Message("assistant", "Done.")]

    def _tools(self) -> tuple[Tool, ...]:
        offered = self._needs.tools
        if "tools" not in self._slots:
            return ()
        tools = [
            evolve(tool, description=f"{tool.description} {self._text('tools')}")
            for tool in offered
            if tool.name != NOTE.name
        ]
        if "schema-keywords" in self._slots:
            keywords = sorted(set().union(*map(keywords_of, offered)))
            text = self._text("schema-keywords", copies=len(keywords))
            tools.append(evolve(keyword_tool(keywords, "enum", keywords, text), name="record_more"))
        return (NOTE, *tools)

    def _text(self, slot: str, more: int = 0, copies: int = 1) -> str:
        words = self._words + more if self._words and slot in self._slots else 0
        self.filled += words * copies
        return filler(words + 1)
