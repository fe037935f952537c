"""Does an answer come out where a grader reads it, within the contract's cap?"""

import re

from evalpact.preflight import reply_faults
from evalpact.preflight.prober import Findings, Prober, inconclusive, probe, unsupported
from evalpact.preflight.synthetic import GREETING, asking
from evalpact.rig import Reply

_TRIES = 3
_GREETS = re.compile(r"(?:^|[.!?>])\W*hello\b", re.IGNORECASE)


@probe("answer-text", fix="serve the reasoning parser and chat template that match the model")
async def answer_text(route: Prober) -> Findings:
    """It starts from the latest reply, and says nothing when all is well."""
    replies: list[Reply] = []
    reply = first = route.sender.replies[-1]
    while not reply_faults.has_answer(reply):
        if len(replies) == _TRIES:
            break
        replies.append(reply := await route.ask(asking(GREETING)))
    else:
        return
    if all(
        each.stop == "length" and not reply_faults.cut_below_cap(route.sent, each)
        for each in replies
    ):
        yield unsupported(
            f"reasoning used all {route.model.max_output_tokens:,} tokens of a reply to a greeting",
            component="budget",
            capability="reasoning-budget",
            required=False,
            fix="raise model.max_output_tokens: reasoning counts towards it",
        )
    elif all(each.message.reasoning for each in replies) and _hold_answer([first, *replies]):
        yield unsupported(f"{_TRIES} replies had no text: all of each was filed as reasoning")
    else:
        yield inconclusive(f"{_TRIES} replies to a greeting had no text")


def _hold_answer(replies: list[Reply]) -> bool:
    """A model may also think and then say nothing. Its thoughts do not end in the greeting."""
    lines = (each.message.reasoning.strip().rpartition("\n")[2] for each in replies)
    return any(each.stop == "stop" for each in replies) and any(map(_GREETS.search, lines))
