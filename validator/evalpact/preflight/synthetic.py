"""The made-up material of probes. None of it comes from a task."""

import json
import random
from collections.abc import Iterator
from typing import Any

from attrs import evolve

from evalpact.contract.types import Endpoint
from evalpact.rig import Message, Prompt, Request, Tool, ToolCall

SMALL_CAP = 16
"""The least that every API accepts."""

GREETING = "Reply with the word hello."
CODES = "Reply with every code that you were given, and nothing else."
CALL = 'Call the tool record_note with the arguments {"note": {"text": "Zürich"}}.'
CALL_FIRST = f"{CALL} Then: "
CALLS = (
    "Call the tool record_note three times in parallel, in one reply: "
    'once for each of the texts "Zürich", "Kraków" and "Malmö".'
)
NOTE = Tool(
    "record_note",
    "Record a note.",
    {
        "type": "object",
        "properties": {
            "note": {
                "type": "object",
                "properties": {"text": {"type": "string"}},
                "required": ["text"],
            }
        },
        "required": ["note"],
    },
)

# With its space each is four characters and one token, so most ways of counting agree on it.
_WORDS = (  # noqa: SIM905
    "air arm art bag bar bed box boy bus cap car cat cup day dog ear egg end eye fan few fit fly "
    "fun gas hat ice job key law leg low map mix net new oil old pen pot red row run sea set sky "
    "sun tea ten top two way web wet win"
).split()
# Not the shared generator: a seeded one would repeat a request, and a cache could answer it.
_random = random.SystemRandom()


def filler(words: int) -> str:
    return " ".join(random.Random(_random.random()).choices(_WORDS, k=words))


def new_canary() -> str:
    return f"ZX{_random.randrange(10_000, 100_000)}"


def with_canary(code: str, words: int = 0) -> str:
    return f"Your code is {code}. Padding: {filler(words + 1)}."


def first_message(text: str) -> Message:
    """A first user message that no cache has seen, and whose length does not vary."""
    return Message("user", f"(Label: {filler(5)}.)\n{text}")


def asking(text: str, tools: tuple[Tool, ...] = ()) -> Prompt:
    return Prompt((first_message(text),), tools)


def counting_to(number: int) -> Prompt:
    return asking(
        f"Count from 1 to {number}. Write out every number, however long it gets: 1, 2, 3, 4, ..."
    )


def note_arguments(text: str) -> str:
    return json.dumps({"note": {"text": text}})


def invented_calls(count: int = 1) -> Message:
    # Some servers accept only ids of nine letters and digits.
    calls = (ToolCall(f"probe{n:04}", NOTE.name, note_arguments("tea")) for n in range(count))
    return Message("assistant", calls=tuple(calls))


def results_of(said: Message, last: str = "Recorded.") -> tuple[Message, ...]:
    """A result for each call of a message. The last one's text is given."""
    texts = ["Recorded."] * (len(said.calls) - 1) + [last]
    return tuple(
        Message("tool", text, call_id=call.id) for call, text in zip(said.calls, texts, strict=True)
    )


def after_call(said: Message, result: str = "Recorded.") -> Prompt:
    """The second turn of a tool loop, in which `said` made the calls."""
    return Prompt((first_message(CALL_FIRST + CODES), said, *results_of(said, result)), (NOTE,))


def alive_request(endpoint: Endpoint) -> Request:
    """The small request that asks whether a route answers at all."""
    model = endpoint.model
    # A thinking budget may have to stay below the cap.
    if not model.extra and not model.reasoning_effort:
        model = evolve(model, max_output_tokens=min(SMALL_CAP, model.max_output_tokens))
    return sendable(Request(model, asking(GREETING), endpoint.route.stream))


def sendable(request: Request) -> Request:
    """The APIs reject settings in `model.extra` that steer tools which a request lacks."""
    extra, names = dict(request.model.extra), [tool.name for tool in request.prompt.tools]
    if not names:
        extra.pop("parallel_tool_calls", None)
    chosen = _names_in(extra.get("tool_choice"))
    if not names or request.force_tool or not set(chosen) <= set(names):
        extra.pop("tool_choice", None)
    return evolve(request, model=evolve(request.model, extra=extra))


def _names_in(choice: Any) -> Iterator[str]:
    if isinstance(choice, dict) and isinstance(choice.get("name"), str):
        yield choice["name"]
    elif isinstance(choice, dict | list | tuple):
        for part in choice.values() if isinstance(choice, dict) else choice:
            yield from _names_in(part)
