"""A scripted route that speaks all three APIs, with their embeddings and token counts."""

import base64
import contextlib
import json
import struct

from aiohttp import web

from tests.support.dialects import Said, events, sse, whole
from tests.support.servers import serve

_READ = ("messages", "input", "system", "instructions", "tools")
_APIS = {
    "chat/completions": "openai-chat",
    "responses": "openai-responses",
    "messages": "anthropic-messages",
}


class EveryApi:
    """`play(body)` returns text, `(tool, arguments)`, a response, or None for a greeting."""

    def __init__(self, play):
        self.play = play
        self.seen = []
        """Each POST, as its path below /v1 and its body."""
        self.url = None

    async def handle(self, request):
        path = request.path.removeprefix("/v1/")
        if request.method != "POST" or path not in (*_APIS, "embeddings", "messages/count_tokens"):
            return web.json_response({"error": {"message": "not found"}}, status=404)
        body = await request.json()
        self.seen.append((path, body))
        read = len(json.dumps([body.get(k) for k in _READ])) // 4
        if path == "embeddings":
            return web.json_response(_embeddings(body, read))
        if path == "messages/count_tokens":
            return web.json_response({"input_tokens": read})
        move = self.play(body) or "Hello."
        if isinstance(move, web.StreamResponse):
            return move
        return self._reply(_APIS[path], body, move, read)

    def _reply(self, api, body, move, read):
        number = len(self.seen)
        if isinstance(move, str):
            said = Said(move)
        else:
            said = Said(calls=((f"call_{number}", move[0], json.dumps(move[1])),))
        usage = {"input_tokens": read, "output_tokens": 3, "total_tokens": read + 3}
        if api == "openai-chat":
            usage = {"prompt_tokens": read, "completion_tokens": 3, "total_tokens": read + 3}
        reply = whole(api, said) | {"id": f"reply-{number}", "model": body["model"], "usage": usage}
        if not isinstance(move, str) and isinstance(move[1], str):  # A custom tool takes text.
            call = {"type": "custom_tool_call", "id": f"ctc_{number}", "call_id": f"call_{number}"}
            reply["output"] = [call | {"name": move[0], "input": move[1]}]
        if not body.get("stream"):
            return web.json_response(reply)
        return web.Response(body=sse(api, events(api, reply)), content_type="text/event-stream")


def _embeddings(body, read):
    """Texts about Paris point one way, and all others another."""
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    vectors = [[1.0, 0.0] if "Paris" in text else [0.0, 1.0] for text in texts]
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack("<2f", *each)).decode() for each in vectors]
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
    usage = {"prompt_tokens": read, "total_tokens": read}
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}


@contextlib.contextmanager
def every_api(play=lambda body: None):
    route = EveryApi(play)
    with serve(route.handle) as route.url:
        yield route
