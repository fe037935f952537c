"""The honest route, and the stages at which switches act on it."""

import contextlib
import copy
import random

from aiohttp import web

from tests.preflight.fault_server import model
from tests.preflight.fault_server.reading import read
from tests.preflight.fault_server.switches import (
    ANSWER,
    ENVELOPE,
    GATE,
    STREAM,
    SWITCHES,
    WIRE,
    Refusal,
)
from tests.support import dialects
from tests.support.servers import serve

IMAGE_TOKENS = 85
_PATHS = dict(zip(("completions", "responses", "messages"), dialects.APIS, strict=True))


class Passage:
    """One request on its way. A switch may change any field."""

    def __init__(self, server, api, body):
        self.server, self.api, self.body, self.rng = server, api, body, server.rng
        self.number = len(server.bodies)
        self.streams = bool(body.get("stream"))
        self.asked = read(api, copy.deepcopy(body))
        self.tokens = model.pieces
        self.model, self.id = body["model"], f"reply-{self.number}"
        self.answer = self.read = self.written = self.document = self.chunks = None
        self.thought = self.cached = 0

    def input_tokens(self):
        images = sum(len(turn.images) for turn in self.asked.turns)
        return self.tokens(model.rendered(self.asked)) + IMAGE_TOKENS * images


class FaultServer:
    def __init__(self, names, seed=0):
        self.switches = [SWITCHES[name] for name in names]
        self.rng = random.Random(seed)
        self.bodies = []
        self.memory = {}
        """For switches that remember something between requests."""
        self.listed = []
        """What GET /models reveals."""
        self.url = None

    async def handle(self, request):
        if request.method == "GET":
            return web.json_response({"data": self.listed})
        self.bodies.append(body := await request.json())
        passage = Passage(self, _PATHS[request.path.rpartition("/")[2]], body)
        try:
            return self._reply(passage)
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.status, headers=refusal.headers)

    def _reply(self, it):
        self._apply(GATE, it)
        _validate(it)
        it.read = it.input_tokens() if it.read is None else it.read
        it.answer = model.answer(it.asked, self.rng)
        if it.body.get("parallel_tool_calls") is False:
            del it.answer.calls[1:]
        self._apply(ANSWER, it)
        _spend(it)
        self._apply(ENVELOPE, it)
        it.document = _document(it)
        self._apply(WIRE, it)
        if not it.streams:
            return web.json_response(it.document)
        it.chunks = dialects.events(it.api, it.document)
        self._apply(STREAM, it)
        return web.Response(body=dialects.sse(it.api, it.chunks), content_type="text/event-stream")

    def _apply(self, stage, passage):
        for own, function in self.switches:
            if own == stage:
                function(passage)


@contextlib.contextmanager
def fault_server(*names, seed=0):
    server = FaultServer(names, seed)
    with serve(server.handle) as server.url:
        yield server


def _validate(it):
    """Refuse what a strict API would."""
    body, asked = it.body, it.asked
    if body["model"] != "mock":
        raise Refusal(404, "No such model.", code="model_not_found")
    if body.get("reasoning_effort") not in (None, "low", "medium", "high"):
        raise Refusal(400, "Invalid reasoning_effort.")
    if not body.get("tools") and body.keys() & {"tool_choice", "parallel_tool_calls"}:
        raise Refusal(400, "This setting is only allowed with tools.")
    names = [tool["name"] for tool in asked.tools]
    if names and asked.choice not in (None, "auto", "none", "required", *names):
        raise Refusal(400, "tool_choice names no tool of the request.")


def _spend(it):
    """Cut the answer where the cap falls, and count it."""
    answer, left = it.answer, it.asked.cap

    def take(text):
        nonlocal left
        parts = model.PIECE.findall(text)
        if len(parts) > left:
            answer.stop, text = "length", "".join(parts[:left])
        left = max(0, left - len(parts))
        return text

    answer.reasoning = take(answer.reasoning)
    it.thought = it.asked.cap - left
    answer.text = take(answer.text)
    for call in answer.calls:
        call.arguments = take(call.arguments)
    if answer.stop == "length" and answer.calls:
        whole = [call for call in answer.calls if call.arguments.endswith("}}")]
        begun = [call for call in answer.calls if call.arguments]
        answer.calls = whole if it.api == "anthropic-messages" else begun
    it.written = it.asked.cap - left


def _document(it):
    answer = it.answer
    calls = tuple((call.id, call.name, call.arguments) for call in answer.calls)
    said = dialects.Said(answer.text, calls, answer.reasoning, answer.stop, usage=False)
    document = dialects.whole(it.api, said) | {"id": it.id, "model": it.model}
    if it.api == "openai-chat":
        document["choices"][0]["message"].pop("reasoning_details", None)
    return document if it.read is None else document | {"usage": _usage(it)}


def _usage(it):
    if it.api == "anthropic-messages":
        return {
            "input_tokens": it.read - it.cached,
            "cache_read_input_tokens": it.cached,
            "output_tokens": it.written,
            "output_tokens_details": {"thinking_tokens": it.thought},
        }
    into, out = ("prompt", "completion") if it.api == "openai-chat" else ("input", "output")
    return {
        f"{into}_tokens": it.read,
        f"{out}_tokens": it.written,
        "total_tokens": it.read + it.written,
        f"{into}_tokens_details": {"cached_tokens": it.cached},
        f"{out}_tokens_details": {"reasoning_tokens": it.thought},
    }
