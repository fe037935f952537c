"""One conversation that uses every slot a contract needs, so that two counts test them all."""

from collections.abc import Collection, Mapping, Sequence

from attrs import evolve

from evalpact.preflight.needs import Needs
from evalpact.preflight.probes.schema_keywords import keyword_tool
from evalpact.preflight.rewriting import with_arguments
from evalpact.preflight.schemas import keywords_of
from evalpact.preflight.synthetic import CALL, NOTE, filler, first_message, new_canary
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
_SPOKEN = {
    "token-counts": 3,
    "tool-results": 3,
    "system-prompt": 1,
    "later-system-prompt": 1,
    "history": 1,
}
"""The codes in each slot that is a message. A long one has them at its start, middle and end."""

Codes = Mapping[str, Sequence[str]]


def new_codes(slots: Collection[str]) -> Codes:
    """By slot, for a model to repeat. A gateway may count an input first and cut it afterwards."""
    return {slot: [new_canary() for _ in range(n)] for slot, n in _SPOKEN.items() if slot in slots}


class Pooled:
    """With `words` of 0 the slots are empty. `bulk` has the further words of a slot."""

    def __init__(
        self,
        needs: Needs,
        slots: Collection[str],
        codes: Codes,
        words: int,
        bulk: Mapping[str, int] | None = None,
    ) -> None:
        self.filled = 0
        """The words of filler that have been put in."""
        self._needs, self._slots, self._codes = needs, slots, codes
        self._words, self._bulk = words, {"system-prompt": needs.system // 4, **(bulk or {})}

    def prompt(self, last: str, call: Message | None) -> Prompt:
        """It ends with the user, since some templates write the tools only into that message."""
        slots, messages = self._slots, []
        if "system-prompt" in slots:
            messages.append(Message("system", self._message("system-prompt")))
        opening = self._message("token-counts")
        if "history" in slots or "later-system-prompt" in slots:
            messages += [first_message(opening), Message("assistant", self._message("history"))]
            opening = self._text("history")
        if "later-system-prompt" in slots:
            messages.append(Message("system", self._message("later-system-prompt")))
        if call:
            messages += [first_message(f"{opening}\n{CALL}"), *self._loop(call)]
            opening = "Thanks."
        return Prompt((*messages, first_message(f"{opening}\n{last}")), self._tools())

    def _loop(self, said: Message) -> list[Message]:
        if "earlier-calls" in self._slots:
            said = with_arguments(said, self._text("earlier-calls", copies=len(said.calls)))
        texts = [self._text("tool-results") for _ in said.calls[1:]]
        texts.append(self._message("tool-results"))
        results = [
            Message("tool", text, call_id=call.id)
            for call, text in zip(said.calls, texts, strict=True)
        ]
        return [said, *results, Message("assistant", "Done.")]

    def _message(self, slot: str) -> str:
        """The slot's filler with its bulk, and its codes spread through that."""
        words = self._text(slot, self._bulk.get(slot, 0)).split()
        places = (len(words), len(words) // 2, 0)
        for place, code in zip(places, self._codes.get(slot, ()), strict=False):
            words.insert(place, f"(Your code is {code}.)")
        return " ".join(words)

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
