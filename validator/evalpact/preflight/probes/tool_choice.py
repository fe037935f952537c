"""Is `tool_choice` obeyed? It is set against the prompt, so that any model must show it."""

from typing import Any

from attrs import evolve

from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, supported, unsupported
from evalpact.preflight.synthetic import CALL, GREETING, NOTE, asking
from evalpact.rig import Finding

_TRIES = 3


def _mode(choice: Any) -> str | None:
    """`none`, `forced` or None, from any API's way of writing the choice."""
    word = choice.get("type") if isinstance(choice, dict) else choice
    return {None: None, "auto": None, "allowed_tools": None, "none": "none"}.get(word, "forced")


@probe(
    "tool-choice",
    when=lambda needs: (
        needs.tools and (needs.survey or _mode(needs.endpoint.model.extra.get("tool_choice")))
    ),
    after=("tools",),
    fix="do not rely on tool_choice with this route",
)
async def tool_choice(route: Prober) -> Findings:
    mode = _mode(route.model.extra.get("tool_choice"))
    if mode == "none":
        yield await _forbidden(route)
        return
    for _ in range(_TRIES):
        if mode:
            reply = await route.ask_full(asking(GREETING, route.needs.tools))
        else:
            reply = await route.ask_full(asking(GREETING, (NOTE,)), force_tool=NOTE.name)
        if reply.message.calls:
            yield supported("a forced call was made in reply to a greeting")
            return
        if reply.stop == "length":
            yield inconclusive("the reply reached its cap before any call")
            return
    yield unsupported(f"a call was forced, and {_TRIES} replies held none: the route ignores it")


async def _forbidden(route: Prober) -> Finding:
    prompt = route.asking_for_calls(CALL)
    if (await route.ask_full(prompt)).message.calls:
        return unsupported("a reply held a call, though tool_choice is none")
    extra = {key: value for key, value in route.model.extra.items() if key != "tool_choice"}
    if (await route.ask_full(prompt, model=evolve(route.model, extra=extra))).message.calls:
        return supported("the model makes a call when it may, and none under tool_choice none")
    return inconclusive("the model makes no call even when it may")
