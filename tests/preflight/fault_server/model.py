"""A stand-in for an able model. It knows only what the server lets it see."""

import base64
import json
import re
import zlib
from dataclasses import dataclass, field

from tests.preflight.fault_server.reading import Call
from tests.preflight.fault_server.switches import Refusal
from tests.support.servers import instance_of

CODE = re.compile(r"\b[A-Z]{2}\d{5}\b")
PIECE = re.compile(r"\s*(?:\w{1,4}|[^\w\s])")


@dataclass
class Answer:
    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    stop: str = "stop"


def pieces(text):
    return len(PIECE.findall(text))


def rendered(asked):
    lines = [json.dumps(tool) for tool in asked.tools]
    for turn in asked.turns:
        calls = [f"{call.name} {call.arguments}" for call in turn.calls]
        lines.append(" ".join([f"<{turn.role}>", turn.reasoning, turn.text, *calls]))
    return "\n".join(lines)


def last_words(asked):
    return next((turn.text for turn in reversed(asked.turns) if turn.role == "user"), "")


def answer(asked, rng):
    text, last = last_words(asked), asked.turns[-1]
    if calls := _calls(asked, text, rng):
        return Answer(calls=calls)
    if asked.schema is not None:
        return Answer(json.dumps(instance_of(asked.schema)))
    if "colour" in last.text or last.images:
        return Answer(", ".join(_colour(each) for each in last.images) or "I see no image.")
    if "every code" in text:
        return Answer(" ".join(CODE.findall(rendered(asked))) or "I was given none.")
    if found := re.search(r"Count from 1 to (\d+)", text):
        return Answer(", ".join(map(str, range(1, int(found[1]) + 1))))
    if "random string" in text:
        return Answer(f"{rng.getrandbits(160):040x}")
    return Answer("hello" if "hello" in text else "42")


def call_to(name, arguments, rng):
    return Call(f"call_{rng.getrandbits(48):012x}", name, json.dumps(arguments, ensure_ascii=False))


def _calls(asked, text, rng):
    if not asked.tools or asked.choice == "none":
        return []
    wanted = re.search(r"Call the tool (\w+)", text)
    due = not asked.turns[-1].from_tool or "again" in asked.turns[-1].text
    by_name = {tool["name"]: tool for tool in asked.tools}
    if wanted and wanted[1] in by_name and due:
        notes = re.findall(r'"([A-Z]\w+)"', text) or [text.rpartition(": ")[2]]
        return [call_to(wanted[1], {"note": {"text": note}}, rng) for note in notes]
    if asked.choice not in (None, "auto"):
        tool = by_name.get(asked.choice, asked.tools[0])
        return [call_to(tool["name"], instance_of(tool["parameters"]), rng)]
    return []


def _colour(image):
    data = base64.b64decode(image)
    if b"IDAT" not in data:
        raise Refusal(400, "The image could not be read.")
    red, green, blue = zlib.decompressobj().decompress(data[data.index(b"IDAT") + 4 :], 4)[1:]
    return "blue" if blue else "green" if not red else "yellow" if green else "red"
