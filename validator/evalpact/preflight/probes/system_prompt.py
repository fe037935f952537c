"""Does each system message reach the model?"""

from attrs import evolve

from evalpact.preflight.counting import FILLER, delivery
from evalpact.preflight.long_input import LongInput, at_length
from evalpact.preflight.prober import Findings, Prober, probe
from evalpact.preflight.synthetic import CODES, first_message
from evalpact.rig import Message, Prompt


@probe(
    "system-prompt",
    when=lambda needs: needs.system,
    fix="serve a chat template with a system role, or move the text into the user's message",
)
async def system_prompt(route: Prober) -> Findings:
    def slot(text: str) -> Prompt:
        return Prompt((Message("system", text), first_message(CODES)), route.small_tools)

    finding = await delivery(route, slot, "the system message")
    if finding.verdict == "supported" and (words := route.needs.system // 4) > 2 * FILLER:
        await (long_input := LongInput(route, slot)).start()
        whole = await at_length(route, long_input, words, "a system message")
        if whole.verdict != "inconclusive":
            fix = "shorten scaffold.system, or turn off the gateway's limit on it"
            finding = evolve(whole, fix=fix) if whole.verdict == "unsupported" else whole
    yield finding


@probe(
    "later-system-prompt",
    when=lambda needs: needs.later_system,
    after=("system-prompt",),
    fix="put all system text in one message at the start",
)
async def later_system(route: Prober) -> Findings:
    def slot(text: str) -> Prompt:
        start = (
            Message("system", "Be brief."),
            first_message("Hello."),
            Message("assistant", "Hello."),
        )
        return Prompt((*start, Message("system", text), Message("user", CODES)), route.small_tools)

    yield await delivery(route, slot, "a later system message")
