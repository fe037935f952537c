"""Do earlier turns reach the model? Examples, action results and a user's replies rest on it."""

from functools import partial

from evalpact.preflight.counting import count, delivery
from evalpact.preflight.prober import Findings, Prober, probe
from evalpact.preflight.synthetic import CODES, first_message
from evalpact.rig import Message, Prompt


@probe(
    "history",
    when=lambda needs: needs.turns,
    fix="serve a chat template that renders every turn of a conversation",
)
async def history(route: Prober) -> Findings:
    def turns(asked: str, said: str) -> Prompt:
        messages = (first_message(asked), Message("assistant", said), Message("user", CODES))
        return Prompt(messages, route.small_tools)

    before = await count(route, turns("Hello.", "Noted.")) if route.scale else None
    asked = partial(turns, said="Noted.")
    yield (earlier := await delivery(route, asked, "an earlier user message", before))
    if earlier.verdict != "unsupported":
        yield await delivery(route, partial(turns, "Hello."), "an earlier reply", before)
