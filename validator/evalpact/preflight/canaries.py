"""Evidence from a model that repeats a code. An echo proves delivery; silence alone, nothing."""

from collections.abc import Callable

from attrs import evolve

from evalpact.preflight.prober import STREAK, Prober
from evalpact.preflight.synthetic import CALL_FIRST, first_message, new_canary, with_canary
from evalpact.rig import Message, Prompt, Reply

Slot = Callable[[str], Prompt]
"""A prompt with the given text in the one place under test."""

PASSED_OVER = f"in {STREAK} replies the model repeated codes from three other messages, but none"


def is_whole_reply(reply: Reply) -> bool:
    """A call or a cut leaves open what the model would have repeated."""
    return reply.stop == "stop" and not reply.message.calls


async def is_seen(route: Prober, slot: Slot) -> bool | None:
    """False if the model always repeats codes from elsewhere in a prompt, and never the slot's.

    None if the model is not up to the test.
    """
    for _ in range(STREAK):
        own, *controls = (new_canary() for _ in range(4))
        reply = await route.ask_full(_among(slot(with_canary(own)), *map(with_canary, controls)))
        if own in reply.message.text:
            return True
        if not is_whole_reply(reply) or any(code not in reply.message.text for code in controls):
            return None
    return False


def _among(prompt: Prompt, asked: str, said: str, latest: str) -> Prompt:
    """A model that reads only the last message, or only the user's, fails these controls."""
    messages = list(prompt.messages)
    users = [place for place, message in enumerate(messages) if message.role == "user"]
    last = messages[users[-1]]
    # A model that is asked for a call, and shown no result, calls again and repeats nothing.
    messages[users[-1]] = evolve(last, text=f"{latest}\n{last.text.replace(CALL_FIRST, '')}")
    messages[users[0] : users[0]] = [first_message(asked), Message("assistant", said)]
    return evolve(prompt, messages=tuple(messages))
