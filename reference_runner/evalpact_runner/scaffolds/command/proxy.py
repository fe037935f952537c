"""The model as an outside agent sees it. Each request becomes one step of the episode."""

import secrets

import orjson
from aiohttp import web

from evalpact.contract.types import Model
from evalpact.resources import Json
from evalpact.rig import Failure
from evalpact_runner.sandbox.gateway import Gateway
from evalpact_runner.sandbox.jobs import clipped
from evalpact_runner.scaffolds.command import wire

MAX_REFUSALS = 20
"""A refused request is no step, so nothing else would stop an agent that keeps sending it."""


class Proxy:
    def __init__(self, gateway: Gateway, model: Model) -> None:
        self.key = secrets.token_hex(16)
        """Good for this trial alone. The route's own key never enters the sandbox."""
        self.answer = ""
        self.overflow: Failure | None = None
        self._gateway = gateway
        self._episode = gateway.episode
        self._model = model
        self._conversation = wire.Conversation()
        self._overridden: Json = {}
        self._steps = self._refusals = 0

    async def handle(self, request: web.Request) -> web.Response:
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            return self._refuse(401, "invalid_api_key", "send the key in OPENAI_API_KEY")
        match request.method, request.path:
            case "POST", "/v1/chat/completions":
                return await self._complete(await request.read())
            case "POST", "/tools":
                return await self._gateway.call_tool(request)
            case "GET", "/v1/models":
                model = {
                    "id": self._model.id,
                    "object": "model",
                    "created": 0,
                    "owned_by": "evalpact",
                }
                return web.json_response({"object": "list", "data": [model]})
        message = f"{request.path!a} is not served: use /v1/chat/completions"
        return self._refuse(404, "not_found", message)

    async def _complete(self, data: bytes) -> web.Response:
        try:
            body = orjson.loads(data)
            prompt = self._conversation.read(body)
        except ValueError as error:
            return self._refuse(400, "invalid_request", str(error))
        self._note_overrides(body, wire.CARRIED | ({"response_format"} if prompt.schema else set()))
        try:
            reply = await self._episode.ask(prompt)
        except Failure as failure:
            if failure.code != "route.context-overflow":
                raise
            self.overflow = failure  # The agent may have its own way to shorten the conversation.
            message = "This model's maximum context length is exceeded."
            return self._refuse(400, "context_length_exceeded", message)
        self._steps, self._refusals, self.overflow = self._steps + 1, 0, None
        self.answer = reply.message.text
        self._conversation.remember(prompt, reply.message)
        whole = wire.completion(reply, self._model.id, self._steps)
        if not body.get("stream"):
            return web.json_response(whole)
        options = body.get("stream_options")
        counted = isinstance(options, dict) and bool(options.get("include_usage"))
        events = wire.as_stream(whole, with_usage=counted)
        return web.Response(text=events, content_type="text/event-stream")

    def _note_overrides(self, body: Json, carried: frozenset[str]) -> None:
        model = self._model
        settled = model.extra | {
            "model": model.id,
            "max_tokens": model.max_output_tokens,
            "max_completion_tokens": model.max_output_tokens,
            "temperature": model.temperature,
            "top_p": model.top_p,
            "reasoning_effort": model.reasoning_effort,
        }
        asked = {
            name: value
            for name, value in body.items()
            if name not in carried and value is not None and value != settled.get(name)
        }
        if asked and asked != self._overridden:
            self._episode.note("overridden", asked=asked)
        self._overridden = asked

    def _refuse(self, status: int, code: str, message: str) -> web.Response:
        message = clipped(message, 500)
        self._episode.note("refused-request", status=status, message=message)
        self._refusals += 1
        if self._refusals >= MAX_REFUSALS:
            detail = f"{MAX_REFUSALS} requests in a row were refused; the last: {message}"
            raise self.overflow or Failure("scaffold.agent-failed", detail)
        error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
        return web.json_response({"error": error}, status=status)
