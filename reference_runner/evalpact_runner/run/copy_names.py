"""The random name of a trial's copy of its agent's folder, which many agents tell the model."""

import re
from typing import Any, TypeVar

import orjson
from attrs import evolve

from evalpact.rig import Prompt, Reply

T = TypeVar("T")

_IN_PATH = re.compile(r"evalpact-\w{8}/tmp\w{8}")
_ANYWHERE = re.compile(rb"evalpact-[\w-]{8}[/-]tmp[\w-]{8}")
"""Also in a name that was made from the path, with hyphens for its other signs."""


def without_copy_names(value: T) -> T:
    """The JSON value with one name for every copy, so that two trials can be compared."""
    data, count = _ANYWHERE.subn(b"evalpact-COPY", orjson.dumps(value))
    same: T = orjson.loads(data) if count else value
    return same


def copy_name_in(prompt: Prompt) -> str | None:
    found = (_IN_PATH.search(message.text) for message in prompt.messages)
    return next((each[0] for each in found if each), None)


def leading_to(name: str, reply: Reply) -> Reply:
    """A recorded reply whose paths lead into the copy of this name."""

    def moved(value: Any) -> Any:
        return orjson.loads(_IN_PATH.sub(name, orjson.dumps(value).decode()))

    said = reply.message
    calls = tuple(evolve(call, arguments=moved(call.arguments)) for call in said.calls)
    said = evolve(said, text=moved(said.text), calls=calls)
    return evolve(reply, message=said, raw=moved(reply.raw))
