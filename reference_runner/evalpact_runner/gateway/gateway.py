"""One trial's gateway. Each request for a reply becomes one step of the episode."""

import asyncio
import secrets

import orjson
from aiohttp import web

from evalpact.contract.types import Endpoint
from evalpact.resources import Json
from evalpact.rig import Episode, Failure, Prompt, Reply
from evalpact_runner.gateway import chat, messages, responses
from evalpact_runner.gateway.asked import Asked, Dialect
from evalpact_runner.gateway.own_calls import OwnCalls
from evalpact_runner.gateway.replies import Replies
from evalpact_runner.gateway.server import Ended, json_response
from evalpact_runner.gateway.settings import overridden, require_carried
from evalpact_runner.gateway.tools import Tools
from evalpact_runner.load.reruns import ABANDONED
from evalpact_runner.routes._wire import parse

MAX_REFUSALS = 20
"""A refused request is no step, so nothing else would stop an agent that keeps sending it."""
MAX_TOOL_CALLS = 1000
OVERLAPPED = "requests-overlap"
_DIALECTS = {
    "/v1/chat/completions": chat.DIALECT,
    "/v1/responses": responses.DIALECT,
    "/v1/messages": messages.DIALECT,
}


class Gateway:
    def __init__(self, episode: Episode, endpoint: Endpoint) -> None:
        self.key = secrets.token_hex(16)
        """Good for this trial alone. The agent never gets the route's own key."""
        self.overflow: Failure | None = None
        self.refusal = ""
        """Why the agent's last request was refused, if it was."""
        self.own_calls = OwnCalls(episode)
        self._episode, self._endpoint = episode, endpoint
        self._tools = Tools(episode, episode.tools, MAX_TOOL_CALLS, on_call=self.own_calls.served)
        self._replies = Replies()
        self._held: dict[Dialect, dict[str, Json]] = {each: {} for each in _DIALECTS.values()}
        self._overridden: list[Json] = []
        self._refused: set[str] = set()
        self._steps = self._refusals = self._under_way = 0
        self._saw_wrong_key = self._overlapped = False

    def variables(self, origin: str) -> dict[str, str]:
        """What leads the usual libraries here."""
        return {
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{origin}/v1"),
            **dict.fromkeys(
                ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), origin
            ),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), self.key),
            "EVALPACT_MCP_URL": f"{origin}/{self.key}/mcp",
        }

    async def handle(self, request: web.BaseRequest) -> web.Response:
        path = request.path.rstrip("/")
        if secrets.compare_digest(path.encode(errors="replace"), f"/{self.key}/mcp".encode()):
            return await self._tools.mcp(request)
        dialect = messages.DIALECT if path.startswith("/v1/messages") else chat.DIALECT
        if not self.admits(request):
            return self._refuse_key(dialect)
        if request.method == "POST" and path in _DIALECTS:
            return await self._reply(_DIALECTS[path], await request.read())
        if (request.method, path) == ("POST", "/tools"):
            return await self._tools.post(request)
        if request.method == "GET" and path.startswith("/v1/models"):
            id = self._endpoint.model.id
            model = {"id": id, "object": "model", "created": 0, "owned_by": "evalpact"}
            listed = {"object": "list", "data": [model], "has_more": False}
            return json_response(listed if path == "/v1/models" else model)
        message = f"{path!a} is not served: the gateway serves {', '.join(_DIALECTS)}"
        return self._refuse(dialect, 404, "not_found", message)

    def admits(self, request: web.BaseRequest) -> bool:
        given = (request.headers.get(name, "") for name in ("Authorization", "x-api-key"))
        keys = (each.removeprefix("Bearer ").encode(errors="replace") for each in given)
        return any(secrets.compare_digest(key, self.key.encode()) for key in keys)

    async def _reply(self, dialect: Dialect, data: bytes) -> web.Response:
        if self._tools.last_result:  # Every call of the reply that ends the trial has been made.
            raise Ended(self._tools.last_result)
        try:
            body, asked = self._read(dialect, parse(data))
        except ValueError as error:
            return self._refuse(dialect, 400, "invalid_request", str(error))
        if (lost := overridden(asked, self._endpoint.model)) and lost not in self._overridden:
            self._overridden.append(lost)
            self._episode.note("overridden", asked=lost)
        self.own_calls.answered(asked.prompt)
        prompt = self._replies.restored(asked.prompt)
        try:
            reply = await self._ask(prompt)
        except Failure as failure:
            if failure.code != "route.context-overflow":
                raise
            self.overflow = failure  # The agent may have its own way to shorten the conversation.
            return self._refuse(dialect, 400, "context_length_exceeded", dialect.overflow)
        self._steps, self._refusals, self.overflow, self.refusal = self._steps + 1, 0, None, ""
        self._replies.remember(prompt, reply.message)
        self.own_calls.made(prompt, reply.message, self._steps)
        whole = dialect.write(reply, body, self._endpoint.model.id, self._steps)
        self._held[dialect] |= dialect.hold(body, whole)
        return _stream(dialect, whole, body) if body.get("stream") else json_response(whole)

    async def _ask(self, prompt: Prompt) -> Reply:
        if self._under_way and not self._overlapped:
            self._overlapped = True
            self._episode.note(OVERLAPPED)
        self._under_way += 1
        try:
            return await self._episode.ask(prompt)
        except asyncio.CancelledError:
            self._episode.note(ABANDONED)
            raise
        finally:
            self._under_way -= 1

    def _read(self, dialect: Dialect, body: Json) -> tuple[Json, Asked]:
        try:
            asked = dialect.read(body := dialect.expand(body, self._held[dialect]))
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the request does not follow its API: {error!r}") from None
        require_carried(asked, self._endpoint.route.api)
        return body, asked

    def _refuse_key(self, dialect: Dialect) -> web.Response:
        """It may be another program's request, which must not be able to end this trial."""
        message = "send the key that is in OPENAI_API_KEY and ANTHROPIC_API_KEY"
        if not self._saw_wrong_key:
            self._saw_wrong_key, self.refusal = True, message
            self._episode.note("refused-request", status=401, message=message)
        return json_response(dialect.error("invalid_api_key", message), 401)

    def _refuse(self, dialect: Dialect, status: int, code: str, message: str) -> web.Response:
        self.refusal = message = message[:500]
        self._episode.note("refused-request", status=status, message=message)
        if code != "context_length_exceeded" and message not in self._refused:
            # An agent may swallow the error, and its wrong answer would seem to be the model's.
            self._refused.add(message)
            self._episode.note("overridden", asked={"what was refused": message})
        self._refusals += 1
        if self._refusals >= MAX_REFUSALS:
            detail = f"{MAX_REFUSALS} requests in a row were refused; the last: {message}"
            raise self.overflow or Failure("scaffold.agent-failed", detail)
        return json_response(dialect.error(code, message), status)


def _stream(dialect: Dialect, whole: Json, body: Json) -> web.Response:
    events = [
        (b"event: %b\n" % event["type"].encode() if dialect.names_events else b"")
        + b"data: %b\n\n" % orjson.dumps(event)
        for event in dialect.stream(whole, body)
    ]
    last = b"" if dialect.names_events else b"data: [DONE]\n\n"
    return web.Response(body=b"".join(events) + last, content_type="text/event-stream")
