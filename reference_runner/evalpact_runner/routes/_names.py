"""Tool names that the hosted APIs reject, as they do one with a dot, travel under another."""

import re
import zlib
from functools import lru_cache
from operator import attrgetter

from attrs import evolve

from evalpact.rig import Message, Reply, Request

_ACCEPTED = re.compile(r"[A-Za-z0-9_-]{1,64}")
_name = attrgetter("name")


def as_sent(request: Request) -> Request:
    if not (request.prompt.tools and (names := _stand_ins(request))):
        return request
    prompt = request.prompt
    tools = tuple(evolve(tool, name=names.get(tool.name, tool.name)) for tool in prompt.tools)
    messages = tuple(_renamed(message, names) for message in prompt.messages)
    forced = names.get(request.force_tool or "", request.force_tool)
    if controls := prompt.controls:
        strict = tuple(names.get(name, name) for name in controls.strict_tools)
        controls = evolve(controls, strict_tools=strict)
    prompt = evolve(prompt, tools=tools, messages=messages, controls=controls)
    return evolve(request, prompt=prompt, force_tool=forced)


def as_offered(reply: Reply, request: Request) -> Reply:
    if not (reply.message.calls and (names := _stand_ins(request))):
        return reply
    return evolve(reply, message=_renamed(reply.message, {b: a for a, b in names.items()}))


def _stand_ins(request: Request) -> dict[str, str]:
    if request.prompt.forwarded:
        return {}
    return _stand_ins_for(tuple(map(_name, request.prompt.tools)))


@lru_cache(maxsize=64)
def _stand_ins_for(own: tuple[str, ...]) -> dict[str, str]:
    names: dict[str, str] = {}
    for name in (each for each in own if not _ACCEPTED.fullmatch(each)):
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if len(plain) > 64 or plain in own or plain in names.values():
            plain = f"{plain[:55]}_{zlib.crc32(name.encode()):08x}"
        names[name] = plain
    return names


def _renamed(message: Message, names: dict[str, str]) -> Message:
    calls = tuple(evolve(call, name=names.get(call.name, call.name)) for call in message.calls)
    return evolve(message, calls=calls) if calls else message
