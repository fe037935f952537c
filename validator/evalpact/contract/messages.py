"""Messages and tools, in no API's own shape. A task can hold both."""

from collections.abc import Sequence
from typing import Any, Literal

from attrs import field, frozen

from evalpact.resources import Json


@frozen
class Image:
    media_type: str
    data: bytes = field(repr=False)


@frozen
class Tool:
    name: str
    description: str
    parameters: Json


@frozen
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may not parse."""


@frozen
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    reasoning: str = ""
    wire: Any = field(default=None, hash=False, repr=False)
    """JSON that a route needs to send its own reply back as received, such as signatures."""
    image_places: tuple[int, ...] = ()
    """Where in the text each image stands. Empty if all come after it."""

    def parts(self) -> list[str | Image]:
        """Return the pieces of text and the images, in order."""
        parts: list[str | Image] = []
        start = 0
        places = self.image_places or [len(self.text)] * len(self.images)
        for place, image in zip(places, self.images, strict=True):
            if place > start:
                parts.append(self.text[start:place])
                start = place + 1  # A line break joins two pieces.
            parts.append(image)
        return [*parts, self.text[start:]] if self.text[start:] else parts


def joined(preamble: Sequence[Message], own: Sequence[Message]) -> tuple[Message, ...]:
    """Many templates take one system message, so a task's goes after the scaffold's, in one."""
    if own[0].role != "system":
        return (*preamble, *own)
    first = next(n for n, message in enumerate(own) if message.role != "system")
    system = [m.text for m in (*preamble, *own[:first]) if m.role == "system"]
    examples = (message for message in preamble if message.role != "system")
    return (Message("system", "\n\n".join(system)), *examples, *own[first:])
