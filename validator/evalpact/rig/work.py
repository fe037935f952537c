"""What an agent did in a trial, and what a check made of it."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from attrs import define, field, frozen

from evalpact.resources import Json
from evalpact.rig.messages import Image, Message

_WORD = re.compile(r"\w+")

Found = Literal["alone", "marked", "prose"]
DecidedBy = Literal["rules", "judge", "wording"]


@frozen
class ToolResult:
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    wrote: bool | None = None
    """Whether the call changed the state. None where the environment cannot tell."""
    ends: bool = False
    """The trial is over, and the scaffold must stop."""
    is_last_reply: bool = False
    """The tool has no implementation, so the trial is over after this reply's other calls."""


@frozen(slots=False)
class Call:
    """One tool call, as it went."""

    step: int
    tool: str
    arguments: Json | None
    """None if they were not a JSON object."""
    result: str
    status: Literal["ok", "invalid", "error", "unanswered"]
    """`invalid` never reached the environment: an unknown tool, or arguments off their schema.

    `unanswered` was left to an outside agent, which never showed the model a result. It was made.
    """
    wrote: bool | None = None
    recoverable: bool = True
    injected: bool = False
    inside: str | None = None
    """The tool that made this call, if the model did not make it directly."""
    own: bool = False
    """An outside agent ran it by itself, and the runner only saw the result."""


@frozen
class Observation:
    """What an environment shows to the grader. The bundle keeps it, so it can be graded again."""

    state: Any = None
    """JSON."""
    files: Mapping[str, bytes | None] = field(factory=dict)
    """Changed files by path. None marks one that was removed."""


@frozen
class Work:
    """All that a check may look at."""

    answer: str = ""
    calls: tuple[Call, ...] = ()
    observed: Observation = field(factory=Observation)
    dialogue: tuple[Message, ...] = ()
    """What the user and the agent said to each other, without tool traffic."""
    is_reference: bool = False
    """Made from the gold, so the answer is bare and has no prose to extract it from."""

    def hands_in(self, call: Call) -> bool:
        """Whether the call only gives the answer, as many libraries have the model do."""
        if call.tool == "submit":
            return True
        if call.status != "unanswered" or call.step != self.calls[-1].step:
            return False
        said = set(_WORD.findall(self.answer))
        given = set(_WORD.findall(f"{call.tool} {call.arguments}"))
        return call.tool.startswith("final_") or 2 * len(said & given) > len(said)


@define
class Verdict:
    cause: str | None = None
    """A code from the cause table, or a name of your own. None means that the check holds."""
    detail: str = ""
    share: float | None = None
    """Partial credit from 0 to 1. It is reported, and never enters the score."""
    reward: float | None = None
    """From 0 to 1: the trial's score if every check holds, in place of 1."""
    label: str | None = None
    """The task's true class, for averages over classes."""
    predicted: str | None = None
    """The class that the agent chose, for Macro-F1."""
    data: Any = None
    """JSON evidence, such as a diff."""
    answer: str | None = None
    """The text that was read as the answer."""
    feedback: str = ""
    """What the agent may be told under `feedback = "detail"`. It is never told `detail`."""
    found: Found | None = None
    """How the answer stood in the reply."""
    decided_by: DecidedBy | None = None
    """For a check of text. `wording` is a failure that the rules are not sure of."""
    failure: str | None = None
    """The runner moves a cause of the check's own here. It then counts as `check.failed`."""

    @property
    def passed(self) -> bool:
        return self.cause is None
