"""Sending requests through a built-in route, as a trial would."""

import asyncio
import contextlib
import json
import tempfile

import pytest
from aiohttp import web
from attrs import frozen

from evalpact.contract.load import load
from evalpact.rig import Failure, Image, Message, Prompt, Request, Tool
from evalpact_runner.assemble import build_route
from tests.support import dialects
from tests.support.commands import write_contract
from tests.support.servers import serve

HELLO = Prompt((Message("user", "Hello."),))
PIXEL = Image(
    "image/png",
    bytes.fromhex(
        "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
        "0000000d4944415478da63fccfc0f01f00050502005fc8f1d20000000049454e44ae426082"
    ),
)
GET_ORDER = Tool(
    "get_order",
    "Look up one order.",
    {
        "type": "object",
        "properties": {
            "id": {"type": "integer"},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["id"],
    },
)

every_api = pytest.mark.parametrize("api", dialects.APIS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class Client:
    """A contract with this route, and a way to use the route from a test that is not async."""

    def __init__(self, url, api="openai-chat", *, model=None, timeout=30, folder=None, **route):
        tables = {"model": model or {}, "budget": {"request_timeout_s": timeout}}
        with tempfile.TemporaryDirectory() as spare:
            path = write_contract(folder or spare, url, route={"api": api} | route, **tables)
            self.contract = load(path)

    def build(self):
        return build_route(self.contract.endpoints["model"], self.contract)

    def request(self, prompt=HELLO, **more):
        return Request(self.contract.model, prompt, self.contract.route.stream, **more)

    def run(self, use):
        async def entered():
            async with self.build() as route:
                return await use(route)

        return asyncio.run(entered())

    def send(self, prompt=HELLO, **more):
        return self.run(lambda route: route.send(self.request(prompt, **more)))

    def failure(self, prompt=HELLO, **more):
        with pytest.raises(Failure) as caught:
            self.send(prompt, **more)
        return caught.value

    def body(self, prompt=HELLO, **more):
        return self.build().body(self.request(prompt, **more))


@frozen
class Seen:
    path: str
    headers: object
    body: object
    port: int


@contextlib.contextmanager
def recording(answer):
    """Yield a URL and the requests that reach it. `answer(request)` may be async."""
    seen = []

    async def handle(request):
        data = await request.read()
        port = request.transport.get_extra_info("peername")[1]
        seen.append(Seen(request.raw_path, request.headers, data and json.loads(data), port))
        response = answer(request)
        return await response if asyncio.iscoroutine(response) else response

    with serve(handle) as url:
        yield url, seen


def event_stream(data):
    return web.Response(body=data, content_type="text/event-stream")


def answering(api, stream, said):
    """Serve one reply, given as a `Said` or as the API's own JSON."""
    document = dialects.whole(api, said) if isinstance(said, dialects.Said) else said
    if stream:
        data = dialects.sse(api, dialects.events(api, document))
        return recording(lambda _: event_stream(data))
    return recording(lambda _: web.json_response(document))


def reply_to(api, stream, said):
    with answering(api, stream, said) as (url, _):
        return Client(url, api, stream=stream).send()
