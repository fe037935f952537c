"""One trial's gateway. Each request for a reply becomes one step of the episode."""

import asyncio
import secrets
from contextlib import suppress

from aiohttp import web

from evalpact.contract.types import Endpoint
from evalpact.resources import Json
from evalpact.rig import Episode, Failure, Forwarded, Prompt, Reply
from evalpact.rig.passed_on import is_passed_on
from evalpact_runner.gateway import chat, forwarding, messages, offline, responses
from evalpact_runner.gateway.asked import Dialect, NotCarried
from evalpact_runner.gateway.own_calls import OwnCalls
from evalpact_runner.gateway.replies import Replies
from evalpact_runner.gateway.server import Ended, json_response
from evalpact_runner.gateway.settings import Policy, overridden
from evalpact_runner.gateway.tools import Tools
from evalpact_runner.gateway.translation import translated
from evalpact_runner.pacing.reruns import ABANDONED
from evalpact_runner.pacing.sender import NOT_SERVED

MAX_REFUSALS = 20
"""A refused request is no step, so nothing else would stop an agent that keeps sending it."""
MAX_TOOL_CALLS = 1000
OVERLAPPED = "requests-overlap"
_DIALECTS = {each.path: each for each in (chat.DIALECT, responses.DIALECT, messages.DIALECT)}
_HTTP_APIS = {each.api for each in _DIALECTS.values()}
_MISSHAPEN = (LookupError, TypeError, AttributeError)


class Gateway:
    def __init__(
        self,
        episode: Episode,
        endpoint: Endpoint,
        options: Json | None = None,
        *,
        is_offline: bool = False,
    ) -> None:
        """`options` are the scaffold's. An offline agent may not use the provider's network."""
        options = options or {}
        self._policy = Policy(
            endpoint, options.get("own_settings", False), options.get("under_test")
        )
        self.key = secrets.token_hex(16)
        """Good for this trial alone. The agent never gets the route's own key."""
        self.standing_error: Failure | None = None
        """A route's error that the agent was given, and that no request since has made good."""
        self._failed_path = ""
        self._is_offline = is_offline
        self.refusal = ""
        """Why the agent's last request was refused, if it was."""
        self.own_calls = OwnCalls(episode)
        self._episode, self._endpoint = episode, endpoint
        self._tools = Tools(episode, episode.tools, MAX_TOOL_CALLS, on_call=self.own_calls.served)
        self._replies = Replies()
        self._held: dict[str, dict[str, Json]] = {path: {} for path in _DIALECTS}
        self._overridden: list[Json] = []
        self._refused: set[str] = set()
        self._steps = self._refusals = self._under_way = 0
        self._saw_wrong_key = self._overlapped = False

    def variables(self, origin: str) -> dict[str, str]:
        """Return the environment variables that lead the usual libraries here."""
        return {
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{origin}/v1"),
            **dict.fromkeys(
                ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), origin
            ),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), self.key),
            "EVALPACT_MCP_URL": f"{origin}/{self.key}/mcp",
        }

    async def handle(self, request: web.BaseRequest) -> web.Response:
        path = forwarding.api_path(request.path)
        if secrets.compare_digest(path.encode(errors="replace"), f"{self.key}/mcp".encode()):
            return await self._tools.mcp(request)
        method, is_side = request.method, forwarding.is_side_call(request.method, path)
        is_anthropic = path.startswith("messages") or "anthropic-version" in request.headers
        dialect = _DIALECTS.get(path, messages.DIALECT if is_anthropic else chat.DIALECT)
        is_admitted = self.admits(request)
        if method in ("GET", "HEAD", "OPTIONS") and not is_side:
            # A client that tests the line, or tries a WebSocket first, has lost nothing.
            if path in ("", "v1"):
                return web.Response(status=200)
            if path in _DIALECTS or not is_admitted:
                return web.Response(status=404)
        if not is_admitted:
            return self._refuse_key(dialect)
        if (method, path) == ("POST", "tools"):
            return await self._tools.post(request)
        if not (is_side or (method == "POST" and path in _DIALECTS)):
            message = f"{request.path!a} is not served: only an API's stateless calls go through"
            return self._refuse(dialect, 404, "not_found", message)
        try:
            forwarded = await forwarding.as_it_came(request, self.key)
        except NotCarried as error:
            return self._refuse(dialect, 400, "invalid_request", str(error))
        if self._is_offline and (way := offline.way_out(forwarded, self._endpoint.model.id)):
            message = f"a workspace has no network, and {way} may reach it through the provider"
            return self._refuse(dialect, 400, "invalid_request", f"{message}: turn that off")
        if is_side:
            return await self._side_call(dialect, forwarded)
        return await self._reply(dialect, forwarded)

    def admits(self, request: web.BaseRequest) -> bool:
        given = (request.headers.get(name, "") for name in ("Authorization", "x-api-key"))
        keys = (each.removeprefix("Bearer ").encode(errors="replace") for each in given)
        return any(secrets.compare_digest(key, self.key.encode()) for key in keys)

    async def _reply(self, dialect: Dialect, forwarded: Forwarded) -> web.Response:
        if self._tools.last_result:  # Every call of the reply that ends the trial has been made.
            raise Ended(self._tools.last_result)
        try:
            whole, prompt = self._read(dialect, forwarded)
        except ValueError as error:
            return self._refuse(dialect, 400, "invalid_request", str(error))
        self.own_calls.answered(prompt)
        prompt = self._replies.restored(prompt)
        try:
            reply = await self._ask(prompt)
        except Failure as failure:
            if not is_passed_on(failure, prompt):
                raise
            return self._pass_on(dialect, prompt, failure)
        self._replies.remember(prompt, reply.message)
        self.own_calls.made(prompt, reply.message, self._steps)
        return self._answer(dialect, forwarded.body or {}, whole, prompt, reply)

    def _read(self, dialect: Dialect, forwarded: Forwarded) -> tuple[Json, Prompt]:
        """Return the body, with what it names by id filled in, and its prompt.

        Raises ValueError if the request must be translated and cannot be.
        """
        body, held = forwarded.body or {}, self._held[dialect.path]
        if dialect.api == self._endpoint.route.api:
            whole: Json = {}
            with suppress(ValueError, *_MISSHAPEN):
                whole = dialect.expand(body, held)
            prompt = forwarding.turn(forwarded, whole, dialect, self._policy)
            if prompt.forwarded and prompt.forwarded.changes:
                self._note_overridden(body, prompt.forwarded.sent())
            return whole, prompt
        if forwarded.body is None:
            raise ValueError("the request is not a JSON object")
        try:
            prompt, sent = translated(whole := dialect.expand(body, held), dialect, self._policy)
        except _MISSHAPEN as error:
            raise ValueError(f"the request does not follow its API: {error!r}") from None
        turns = body["messages"] if dialect is chat.DIALECT else ()
        names = {turn["name"] for turn in turns if turn.get("name") and turn["role"] != "tool"}
        self._note_overridden(body, sent, {"messages[].name": sorted(names)} if names else None)
        return whole, prompt

    def _note_overridden(self, body: Json, sent: Json, more: Json | None = None) -> None:
        lost = overridden(body, sent, self._endpoint.model) | (more or {})
        if lost and lost not in self._overridden:
            self._overridden.append(lost)
            self._episode.note("overridden", asked=lost)

    def _answer(
        self, dialect: Dialect, body: Json, whole: Json, prompt: Prompt, reply: Reply
    ) -> web.Response:
        """Return the route's own reply if it is in the agent's API, or else a translation."""
        document = reply.raw if prompt.forwarded else None
        if document is None:
            model = prompt.chosen.model if prompt.chosen else self._endpoint.model
            document = dialect.write(reply, whole, model.id, self._steps)
        with suppress(*_MISSHAPEN):
            self._held[dialect.path] |= dialect.hold(whole, document)
        kind = "text/event-stream" if body.get("stream") else "application/json"
        if prompt.forwarded and reply.received and reply.received.content_type == kind:
            return forwarding.passed_back(reply.received, prompt.forwarded)
        return forwarding.as_asked(dialect, document, body)

    async def _side_call(self, dialect: Dialect, forwarded: Forwarded) -> web.Response:
        api, is_lookup = self._endpoint.route.api, forwarded.path.startswith("models")
        if api not in _HTTP_APIS:
            message = f"an {api} route does not serve /{forwarded.path}"
            if is_lookup:
                return self._models(forwarded.path)
            return self._refuse(dialect, 404, "not_found", message)
        prompt = forwarding.side_call(forwarded, self._policy)
        try:
            reply = await self._ask(prompt)
        except Failure as failure:
            if not is_passed_on(failure, prompt):
                raise
            if is_lookup:
                return self._models(forwarded.path)
            return self._pass_on(dialect, prompt, failure)
        assert reply.received and prompt.forwarded
        if prompt.asks_for_reply:
            self._note_overridden(forwarded.body or {}, prompt.forwarded.sent())
        return forwarding.passed_back(reply.received, prompt.forwarded)

    def _models(self, path: str) -> web.Response:
        """Describe the contract's model, for a route that does not."""
        name = path.removeprefix("models").lstrip("/") or self._endpoint.model.id
        model = {"id": name, "object": "model", "created": 0, "owned_by": "evalpact"}
        listed = {"object": "list", "data": [model] if name else [], "has_more": False}
        return json_response(listed if path == "models" else model)

    def _pass_on(self, dialect: Dialect, prompt: Prompt, failure: Failure) -> web.Response:
        """Give the agent the route's error. It may have a way to shorten or mend a request."""
        own = forwarding.error_passed_back(failure) if prompt.forwarded else None
        if prompt.forwarded and failure.status in NOT_SERVED:
            # The route lacks a call or a model that the agent has where it usually runs.
            message = f"the route does not serve /{prompt.forwarded.path}: {failure.detail}"
            ours = self._refuse(dialect, 404, "not_found", message)
        else:
            self.standing_error, self.refusal = failure, failure.detail
            self._failed_path = prompt.forwarded.path if prompt.forwarded else ""
            self._count_refusal()
            ours = json_response(dialect.error("context_length_exceeded", dialect.overflow), 400)
        return ours if own is None else own

    async def _ask(self, prompt: Prompt) -> Reply:
        """Send a request, and clear the standing error if this request makes it good."""
        # A request that was already under way when an error came is no answer to that error.
        known_error = self.standing_error
        reply = await self._ask_episode(prompt)
        if prompt.asks_for_reply:
            self._steps += 1
            self._refusals = 0
        is_same_call = prompt.forwarded and prompt.forwarded.path == self._failed_path
        if (prompt.asks_for_reply or is_same_call) and self.standing_error is known_error:
            self.standing_error, self.refusal = None, ""
        return reply

    async def _ask_episode(self, prompt: Prompt) -> Reply:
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

    def _refuse_key(self, dialect: Dialect) -> web.Response:
        """Refuse a wrong key without counting it, since another program may have sent it."""
        message = "send the key that is in OPENAI_API_KEY and ANTHROPIC_API_KEY"
        if not self._saw_wrong_key:
            self._saw_wrong_key = True
            self.refusal = message
            self._episode.note("refused-request", status=401, message=message)
        return json_response(dialect.error("invalid_api_key", message), 401)

    def _refuse(self, dialect: Dialect, status: int, code: str, message: str) -> web.Response:
        self.refusal = message = message[:500]
        self._episode.note("refused-request", status=status, message=message)
        if message not in self._refused:
            # An agent may swallow the error, and its wrong answer would seem to be the model's.
            self._refused.add(message)
            self._episode.note("overridden", asked={"what was refused": message})
        self._count_refusal()
        return json_response(dialect.error(code, message), status)

    def _count_refusal(self) -> None:
        self._refusals += 1
        if self._refusals >= MAX_REFUSALS:
            detail = f"{MAX_REFUSALS} requests in a row were refused; the last: {self.refusal}"
            raise self.standing_error or Failure("scaffold.agent-failed", detail)
