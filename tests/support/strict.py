"""A route of each API that rejects what the hosted one is known to reject, and caches as it does.

No hosted API was called. Each rule is as its source describes it.
"""

import contextlib
import hashlib
import json

from aiohttp import web
from attrs import frozen

from tests.support import dialects
from tests.support.dialects import Said
from tests.support.servers import serve

PATHS = dict(zip(dialects.APIS, ("chat/completions", "responses", "messages"), strict=True))
_APIS = {path: api for api, path in PATHS.items()}
_REASONING_MODELS = ("o1", "o3", "o4", "gpt-5")
_MOST_CACHE_MARKS = 4


@frozen
class Got:
    path: str
    headers: object
    data: bytes

    @property
    def body(self):
        return json.loads(self.data) if self.data else None


class Rejected(Exception):
    pass


@contextlib.contextmanager
def strict_route(say=lambda body: Said("42")):
    """Yield a URL and the requests that reach it. `say` gives a `Said`, or a response."""
    got = []

    async def handle(request):
        got.append(Got(request.raw_path, request.headers, await request.read()))
        path, body = request.path.removeprefix("/v1/"), got[-1].body
        if path not in _APIS:
            return _side_call(path, body)
        api = _APIS[path]
        try:
            _check_messages(body) if api == "anthropic-messages" else _check_openai(api, body)
        except Rejected as why:
            error = {"type": "invalid_request_error", "message": str(why)}
            return web.json_response({"type": "error", "error": error}, status=400)
        said = say(body)
        return _reply(api, body, said) if isinstance(said, Said) else said

    with serve(handle) as url:
        yield url, got


def _check_openai(api, body):
    if not str(body.get("model")).startswith(_REASONING_MODELS):
        return
    # The OpenAI SDK's completion_create_params.py, and simonw/llm #724.
    if api == "openai-chat" and "max_tokens" in body:
        raise Rejected(
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead."
        )
    # BFCL's openai_response.py and tau2's llm_utils.py leave it out for that reason.
    if body.get("temperature", 1) != 1:
        raise Rejected("Unsupported parameter: 'temperature' is not supported with this model.")


def _check_messages(body):
    # The Anthropic SDK's message_create_params.py marks it as required.
    if "max_tokens" not in body:
        raise Rejected("max_tokens: Field required")
    # Anthropic's guide to prompt caching.
    if json.dumps(body).count('"cache_control"') > _MOST_CACHE_MARKS:
        raise Rejected("A maximum of 4 blocks with cache_control may be provided")
    defined = {tool["name"] for tool in body.get("tools", ()) if "name" in tool}
    for place, turn in enumerate(body["messages"]):
        for block in _blocks(turn["content"]):
            # The Anthropic SDK's beta_thinking_block_binding_param.py.
            if block["type"] == "thinking" and block["signature"] != _signature(body, place):
                raise Rejected(f"messages.{place}: the conversation before this thinking changed")
            # Anthropic's guide to tool search.
            for part in _blocks(block.get("content")) if block["type"] == "tool_result" else ():
                if part["type"] == "tool_reference" and part["tool_name"] not in defined:
                    raise Rejected(f"Tool reference '{part['tool_name']}' has no definition")


def _blocks(content):
    return content if isinstance(content, list) else []


def _signature(body, place):
    before = [body.get("system"), body["messages"][:place]]
    return hashlib.sha256(json.dumps(before, sort_keys=True).encode()).hexdigest()


def _reply(api, body, said):
    document = dialects.whole(api, said) | {"model": body.get("model")}
    if api == "anthropic-messages":
        if said.reasoning:
            document["content"][0]["signature"] = _signature(body, len(body["messages"]))
        # The Anthropic SDK's message_create_params.py: nothing is cached without a mark.
        if said.usage and '"cache_control"' not in json.dumps(body):
            uncached = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
            document["usage"] |= {"input_tokens": 100} | uncached
    if said.read is not None:
        names = ("prompt_tokens", "completion_tokens")
        names = names if api == "openai-chat" else ("input_tokens", "output_tokens")
        document["usage"] = dict(zip(names, (said.read, 3), strict=True))
    if not body.get("stream"):
        return web.json_response(document, headers={"x-request-id": "r-1"})
    # The OpenAI SDK's chat_completion_stream_options_param.py.
    if api == "openai-chat" and not body.get("stream_options", {}).get("include_usage"):
        document.pop("usage", None)
    data = dialects.sse(api, dialects.events(api, document))
    return web.Response(body=data, content_type="text/event-stream")


def _side_call(path, body):
    """The paths and shapes are those of the two makers' SDKs."""
    match path:
        case "models":
            document = {"object": "list", "data": [{"id": "served", "object": "model"}]}
        case "embeddings":
            data = [{"object": "embedding", "index": 0, "embedding": [0.5, len(body["input"])]}]
            usage = {"prompt_tokens": 1000, "total_tokens": 1000}
            document = {"object": "list", "model": body["model"], "data": data, "usage": usage}
        case "messages/count_tokens" | "responses/input_tokens":
            document = {"input_tokens": 7}
        case "responses/compact":
            output = [{"type": "compaction", "id": "c", "encrypted_content": "sealed"}]
            document = {"output": output, "usage": {"input_tokens": 9, "output_tokens": 3}}
        case "completions":
            choices = [{"index": n, "text": "42"} for n in range(body.get("n", 1))]
            usage = {"prompt_tokens": 5, "completion_tokens": len(choices)}
            document = {"model": body["model"], "choices": choices, "usage": usage}
        case _:
            return web.json_response({"error": {"message": "no such path"}}, status=404)
    return web.json_response(document)
