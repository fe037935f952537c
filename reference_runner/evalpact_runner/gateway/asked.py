"""Reading an agent's request into no API's own shape: what the three readers share."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from weakref import WeakValueDictionary

import orjson
from attrs import frozen

from evalpact.resources import Json
from evalpact.rig import Controls, Image, Message, Prompt, Reply, Tool

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,(.*)", re.DOTALL)
_OF_ONE_API = ("input_examples", "defer_loading", "allowed_callers")
OWN_API = "use a route with the agent's own API"
Held = Mapping[str, Json]
"""What an API's server would keep of a conversation, by id."""
_PLAIN: WeakValueDictionary[tuple[str, str], Message] = WeakValueDictionary()


class NotCarried(ValueError):
    """Something in a request that cannot be said in another API. Its text names it."""

    def __init__(self, what: str, fix: str = "") -> None:
        super().__init__(f"the gateway cannot carry {what}" + (f": {fix}" if fix else ""))


Lost = list[NotCarried]
"""What a reader had to leave out. Only a request that must be translated is refused for it."""


@frozen
class Dialect:
    """One API from the server's side."""

    api: str
    path: str
    read: Callable[[Json, Lost], Prompt]
    fields: tuple[str, ...]
    """Those that `read` reads."""
    write: Callable[[Reply, Json, str, int], Json]
    """From the reply, the request's body, the model's id and the reply's number."""
    stream: Callable[[Json, Json], Iterator[Json]]
    """The events of a whole reply, for when there is no stream of the route's own to pass on."""
    error: Callable[[str, str], Json]
    """From a code and a message."""
    expand: Callable[[Json, Held], Json] = lambda body, held: body
    """The whole request, with what it only names by the id of an earlier reply."""
    hold: Callable[[Json, Json], Held] = lambda body, reply: {}
    """What later requests may name, from a whole request and its written reply."""
    names_events: bool = True
    overflow: str = "This model's maximum context length is exceeded."


def string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    return value


def parts_of(content: Any, text_type: str = "text") -> list[Json]:
    if isinstance(content, str):
        return [{"type": text_type, "text": content}]
    return list(content or ())


def role_of(given: Json, lost: Lost) -> Any:
    role = "system" if given["role"] == "developer" else given["role"]
    if role not in ("system", "user", "assistant", "tool"):
        lost.append(NotCarried(f"the role {role!r}"))
        return "user"
    return role


def image_at(url: str, lost: Lost) -> Image | None:
    if not (match := _DATA_URL.fullmatch(url)):
        lost.append(NotCarried("an image's address", "send its bytes"))
        return None
    return Image(match[1], base64.b64decode(match[2]))


def unknown_part(part: Json, lost: Lost) -> None:
    lost.append(NotCarried(f"content of the type {part['type']!r}"))


def plain_message(role: Any, text: str) -> Message:
    """Return a message of text alone, and the same object as before while that is in use.

    Each request repeats the conversation, and comparing it with the last is then quick.
    """
    message = _PLAIN.get((role, text))
    if message is None:
        message = _PLAIN[role, text] = Message(role, text)
    return message


def message_of(role: Any, parts: Iterable[str | Image | None], **rest: Any) -> Message:
    """Join the texts, and keep the place of each image among them."""
    texts: list[str] = []
    images, places, size = [], [], 0
    for part in parts:
        if isinstance(part, str):
            size += len(part) + bool(texts)
            texts.append(part)
        elif part:
            images.append(part)
            places.append(size)
    in_order = tuple(places) if places and places[0] < size else ()
    return Message(role, "\n".join(texts), tuple(images), image_places=in_order, **rest)


def tool_of(given: Json, schema_key: str = "parameters") -> Tool:
    parameters = dict(given.get(schema_key) or {"type": "object", "properties": {}})
    return Tool(string(given["name"]), string(given.get("description") or ""), parameters)


def functions_in(tools: Any, lost: Lost, kind: str = "function") -> list[Json]:
    """The plain functions among a request's tools. The other APIs have no other kind in common."""
    functions = []
    for tool in tools or ():
        if (tool.get("type") or kind) != kind:
            what = f"a tool of the type {tool['type']!r}"
            lost.append(NotCarried(what, "give the agent a function for it"))
            continue
        functions.append(tool)
        for name in _OF_ONE_API:
            if tool.get(name):
                lost.append(NotCarried(f"a tool's {name}", OWN_API))
    return functions


def other_tools(tools: Any, kind: str = "function") -> Iterator[Tool]:
    """The other tools that have a name, so that a call to one is seen to have been offered."""
    for tool in tools or ():
        if (found := tool.get("type") or kind) == "namespace":
            yield from map(tool_of, tool["tools"])
        elif found != kind and "name" in (named := tool.get(found) or tool):
            yield tool_of(named)


def openai_controls(body: Json, tools: Iterable[Json], form: Json, lost: Lost) -> Controls:
    """From either of OpenAI's APIs. `tools` and `form` are without their wrappers."""
    choice: Any = body.get("tool_choice") or "auto"
    tool = None
    if isinstance(choice, dict) and choice["type"] == "function":
        choice, tool = "auto", string(choice.get("function", choice)["name"])
    if choice not in ("auto", "none", "required"):
        lost.append(NotCarried(f"the tool_choice {orjson.dumps(choice).decode()}"))
        choice = "auto"
    if form.get("type", "text") not in ("text", "json_object", "json_schema"):
        lost.append(NotCarried(f"the response format {form['type']!r}"))
    stop = body.get("stop") or ()
    return Controls(
        calls=choice,
        tool=tool,
        one_call=body.get("parallel_tool_calls") is False,
        strict_tools=tuple(each["name"] for each in tools if each.get("strict")),
        json_object=form.get("type") == "json_object",
        schema_label={k: form[k] for k in ("name", "description", "strict") if k in form},
        stop=(stop,) if isinstance(stop, str) else tuple(map(string, stop)),
    )


def prompt_of(
    messages: Iterable[Message], tools: Iterable[Tool], schema: Any, controls: Controls
) -> Prompt:
    shape = None if schema is None else dict(schema)
    prompt = Prompt(tuple(messages), tuple(tools), shape, controls if controls.given() else None)
    if not prompt.messages:
        raise ValueError("the request has no messages")
    return prompt


def recalled(id: str, held: Held) -> Json:
    if id not in held:
        raise NotCarried(f"the id {id!r}", "this trial has had no such reply")
    return held[id]


def openai_error(code: str, message: str) -> Json:
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return {"error": error}
