"""Does each system message reach the model?"""

from attrs import evolve

from evalpact.preflight.bulk import Bulk, at_length
from evalpact.preflight.counting import FILLER, delivery
from evalpact.preflight.prober import Findings, Prober, probe
from evalpact.preflight.synthetic import CODES, opener
from evalpact.rig import Message, Prompt


@probe(
    "system-prompt",
    when=lambda needs: needs.system,
    fix="serve a chat template with a system role, or move the text into the user's message",
)
async def system_prompt(route: Prober) -> Findings:
    def slot(text: str) -> Prompt:
        return Prompt((Message("system", text), opener(CODES)), route.small_tools)

    finding = await delivery(route, slot, "the system message")
    if finding.verdict == "supported" and (words := route.needs.system // 4) > 2 * FILLER:
        await (bulk := Bulk(route, slot)).start()
        whole = await at_length(route, bulk, words, "a system message")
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
        start = (Message("system", "Be brief."), opener("Hello."), Message("assistant", "Hello."))
        return Prompt((*start, Message("system", text), Message("user", CODES)), route.small_tools)

    yield await delivery(route, slot, "a later system message")
