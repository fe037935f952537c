"""The transport under every HTTP API: one attempt at a request, under the time limit."""

import asyncio
import os
import time
from typing import Self

import aiohttp
import orjson
from attrs import evolve
from yarl import URL

from evalpact.contract.types import Contract, Endpoint
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact.rig import Failure, Forwarded, Prompt, Received, Reply, Request, RouteFacts
from evalpact_runner.pacing.slot import current_slot
from evalpact_runner.routes import _facts
from evalpact_runner.routes._address import (
    HttpOptions,
    base_url,
    forwarded_headers,
    forwarded_url,
    headers_for,
    proxy_for,
    under,
)
from evalpact_runner.routes._errors import from_status
from evalpact_runner.routes._launch import Server
from evalpact_runner.routes._names import as_offered, as_sent
from evalpact_runner.routes._reading import (
    LARGEST_STREAM,
    document_in,
    read_error,
    read_json,
    read_stream,
    read_whole,
)
from evalpact_runner.routes._secrets import Scrubber
from evalpact_runner.routes._side import side_reply
from evalpact_runner.routes.wire import UNSTREAMED, Api, malformed

# Servers drop an idle connection after as little as 2 s, and a request that meets the drop is lost.
KEEP_IDLE_S = 1.5
LONGEST_LOOK_S = 5.0
_OLDER_CAP, _NEWER_CAP = "max_tokens", "max_completion_tokens"
_PASSED_BACK = ("x-", "request-id", "anthropic-", "openai-")
"""How the names of the headers begin that an agent gets with a reply."""


class HttpRoute:
    def __init__(self, api: Api, endpoint: Endpoint, contract: Contract) -> None:
        _check_settings(api, endpoint)
        options = endpoint.route.options_as(HttpOptions)
        self._api, self._options = api, options
        self._wants_newer_cap: set[str] = set()
        self._takes_temperature: dict[str, bool] = {}
        self._endpoint = endpoint
        self._timeout_s = contract.budget.request_timeout_s
        self._base = base_url(options)
        if self._base.path.rstrip("/").endswith(f"/{api.path}"):
            raise InputError(
                f"route.base_url ends in /{api.path}, which is added to it for each request",
                f"remove /{api.path} from route.base_url",
            )
        if not self._base.path.rstrip("/").endswith(api.root):
            self._base = under(self._base, api.root)
        self._server = None
        if options.launch:
            self._server = Server(options, self._base, contract.source.parent)
            self._base = self._server.url
        self._url = under(self._base, api.path)
        self._proxy = proxy_for(self._base)
        self._headers, secrets = headers_for(api, options)
        if self._proxy and self._proxy.password:
            secrets.append(self._proxy.password)
        self._scrub = Scrubber(secrets)
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._reuses_streams = False
        """llama.cpp may drop a connection after a stream, so a reply must first show another."""
        self._gap_s = 60 / options.requests_per_minute if options.requests_per_minute else 0.0
        self._turn = asyncio.Lock()
        self._next_start = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            while self._sessions:
                await self._sessions.popitem()[1].close()
        finally:
            if self._server:
                await self._server.stop()

    def body(self, request: Request) -> Json:
        if forwarded := self._forwarded(request):
            return forwarded.sent()
        body = self._api.body(as_sent(request), self._endpoint)
        if request.model.id in self._wants_newer_cap and _OLDER_CAP in body:
            body[_NEWER_CAP] = body.pop(_OLDER_CAP)
        return body

    def _forwarded(self, request: Request) -> Forwarded | None:
        forwarded = request.prompt.forwarded
        if forwarded and request.model.id in self._wants_newer_cap and _sets_the_cap(request):
            return forwarded.changed(**{_OLDER_CAP: None, _NEWER_CAP: forwarded.get(_OLDER_CAP)})
        return forwarded

    async def send(self, request: Request) -> Reply:
        try:
            if self._server:
                await self._server.ready(self._is_up)
            if self._gap_s:
                await self._wait_for_turn()
            if request.model.temperature_optional:
                return await self._with_temperature_if_taken(request)
            return await self._with_either_cap(request)
        except Failure as failure:
            scrubbed = self._scrub.failure(failure)
        # Raised out here, so that it is not chained to the one that holds the secret.
        raise scrubbed

    async def facts(self) -> RouteFacts:
        if self._server:
            try:
                await self._server.ready(self._is_up)
            except Failure as failure:
                raise self._scrub.failure(failure) from None
        return await _facts.gather(self._look, under(self._base, "models"), self._endpoint)

    async def _wait_for_turn(self) -> None:
        slot = current_slot.get()
        with slot.waiting():
            async with self._turn:
                await asyncio.sleep(self._next_start - time.monotonic())
                self._next_start = time.monotonic() + self._gap_s / slot.share

    async def _with_temperature_if_taken(self, request: Request) -> Reply:
        """Leave an optional temperature out, once the model has answered only without it."""
        model = request.model
        is_ours = model.temperature is not None and not request.prompt.forwarded
        if not is_ours or self._takes_temperature.get(model.id):
            return await self._with_either_cap(request)
        if model.id not in self._takes_temperature:
            try:
                reply = await self._with_either_cap(request)
            except Failure as failure:
                if failure.code != "route.rejected" or failure.status not in (400, 422):
                    raise
            else:
                self._takes_temperature[model.id] = True
                return reply
        reply = await self._with_either_cap(evolve(request, model=evolve(model, temperature=None)))
        self._takes_temperature[model.id] = False
        return evolve(reply, defects=(*reply.defects, "temperature: rejected, so it is not sent"))

    async def _with_either_cap(self, request: Request) -> Reply:
        """OpenAI's reasoning models reject `max_tokens`, and Ollama ignores its successor.

        So the first is sent until a model's error asks for the second.
        """
        model = request.model.id
        if model in self._wants_newer_cap:
            return await self._attempt(request)
        try:
            return await self._attempt(request)
        except Failure as failure:
            names_both = f"'{_OLDER_CAP}'" in failure.detail and _NEWER_CAP in failure.detail
            is_chat = self._endpoint.route.options.get("max_tokens_field") == _OLDER_CAP
            if not (failure.status == 400 and names_both and is_chat and _sets_the_cap(request)):
                raise
        self._wants_newer_cap.add(model)
        reply = await self._attempt(request)
        told = f"cap: {_OLDER_CAP} was rejected, so the cap is sent as {_NEWER_CAP}"
        return evolve(reply, defects=(*reply.defects, told))

    async def _attempt(self, request: Request) -> Reply:
        method, url, headers = "POST", self._url, self._headers
        forwarded = self._forwarded(request)
        if forwarded:
            method = forwarded.method
            if forwarded.is_side or forwarded.query:
                url = forwarded_url(self._base, forwarded)
            headers = forwarded_headers(forwarded, headers, self._api, self._options)
        try:
            data = forwarded.payload() if forwarded else orjson.dumps(self.body(request))
        except orjson.JSONEncodeError as error:
            raise Failure("route.rejected", f"the request is not valid JSON: {error}") from None
        try:
            with Deadline(self._timeout_s):
                # On a lost connection aiohttp repeats only a GET, and only on one that it reused.
                reuse = method == "POST" and (self._reuses_streams or not _streams(request))
                response = await self._session(reuse=reuse).request(
                    method,
                    url,
                    data=aiohttp.BytesPayload(data) if data else None,
                    headers=headers,
                    proxy=self._proxy,
                    allow_redirects=False,
                )
                self._reuses_streams = "llama" not in response.headers.get("Server", "").lower()
                try:
                    return await self._receive(response, request)
                finally:
                    response.release()
        except TimeoutError:
            detail = f"no whole reply from {self._url.origin()} in {self._timeout_s:g} s"
            raise Failure("route.timeout", detail) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise self._broken(error) from None

    async def _receive(self, response: aiohttp.ClientResponse, request: Request) -> Reply:
        content = response.content
        if response.status >= 300:
            said = await read_error(content.iter_any())
            failure = from_status(response.status, response.headers, said)
            if response.status in (404, 405):
                where = response.url.with_query(None)
                failure.detail += f" (from {where}: check route.base_url, route.api and model.id)"
            elif failure.code == "route.auth":
                name = self._endpoint.route.options.get("api_key_env")
                source = f"the key came from {name}" if name else "route.api_key_env is not set"
                failure.detail += f" ({source})"
            raise failure
        forwarded = request.prompt.forwarded
        if forwarded and forwarded.is_side:
            data = self._scrub.data(await read_whole(content, LARGEST_STREAM))
            return side_reply(forwarded.path, self._received(response, data, response.content_type))
        return await self._read_reply(response, request)

    async def _read_reply(self, response: aiohttp.ClientResponse, request: Request) -> Reply:
        content, forwarded = response.content, request.prompt.forwarded
        wants_stream = _streams(request)
        streamed = wants_stream and response.content_type != "application/json"
        kept: list[bytes] = []
        if streamed:
            chunks, cap = content.iter_any(), request.model.max_output_tokens
            joiner = self._api.joiner()
            document = await read_stream(chunks, joiner, cap, kept if forwarded else None)
        else:
            kept.append(await read_whole(content))
            document = document_in(kept[0])
        try:
            reply = as_offered(self._api.reply(self._scrub.reply(document), request), request)
        except Failure as failure:
            failure.raw = document
            raise
        if wants_stream and not streamed:
            reply = evolve(reply, defects=(*reply.defects, UNSTREAMED))
        # A stream may hold a secret in pieces, so only the masked reply goes on if there was one.
        if forwarded and reply.raw is document:
            kind = "text/event-stream" if streamed else "application/json"
            reply = evolve(reply, received=self._received(response, b"".join(kept), kind))
        return reply

    def _received(self, response: aiohttp.ClientResponse, data: bytes, kind: str) -> Received:
        headers = {
            str(name): value
            for name, value in response.headers.items()
            if name.lower().startswith(_PASSED_BACK) and value.isascii()
        }
        return Received(data, kind, self._scrub.reply(headers))

    def _broken(self, error: Exception) -> Failure:
        where = str(self._url.origin())
        if self._proxy:
            where += f" through the proxy {self._proxy.origin()}"
        if isinstance(error, aiohttp.ClientHttpProxyError):
            code = "route.auth" if error.status == 407 else "route.unreachable"
            return Failure(code, f"no way to {where}: it answered HTTP {error.status}")
        # aiohttp's own words for these quote a cut piece of the reply, which may be of a secret.
        if isinstance(error, aiohttp.ClientResponseError | aiohttp.http.HttpProcessingError):
            return malformed(f"the reply from {where} is not valid HTTP")
        if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
            return Failure("route.unreachable", f"{where} broke off before its reply was whole")
        detail = f"cannot reach {where}: {reason_for(error)}"
        lasting = isinstance(error, aiohttp.ClientSSLError)
        return Failure("route.unreachable", detail, lasting=lasting)

    def _session(self, *, reuse: bool) -> aiohttp.ClientSession:
        if reuse not in self._sessions:
            self._sessions[reuse] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    limit=0, force_close=not reuse, keepalive_timeout=KEEP_IDLE_S if reuse else None
                ),
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._sessions[reuse]

    async def _get(self, url: URL) -> tuple[int | None, Json]:
        """The status, if there is an answer, and the JSON, if it is a success."""
        status = None
        try:
            async with (
                asyncio.timeout(min(self._timeout_s, LONGEST_LOOK_S)),
                self._session(reuse=False).get(
                    url, headers=self._headers, proxy=self._proxy, allow_redirects=False
                ) as response,
            ):
                status = response.status
                return status, await read_json(response.content) if status == 200 else {}
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, Failure):
            return status, {}

    async def _look(self, url: URL) -> Json:
        document: Json = self._scrub.reply((await self._get(url))[1])
        return document

    async def _is_up(self) -> bool:
        status, _ = await self._get(under(self._base, "models"))
        return status not in (None, 502, 503, 504)


def _streams(request: Request) -> bool:
    forwarded = request.prompt.forwarded
    return bool(forwarded.get("stream")) if forwarded else request.stream


def _sets_the_cap(request: Request) -> bool:
    """Whether the field for the cap is ours to choose. An agent's own goes as it came."""
    forwarded, chosen = request.prompt.forwarded, request.prompt.chosen
    return not forwarded or bool(chosen and not chosen.own_cap and not forwarded.is_side)


class Deadline:
    """A time limit that the run may draw out, for a request that may be in the server's queue.

    It raises TimeoutError, as `asyncio.timeout` does.
    """

    def __init__(self, seconds: float) -> None:
        task = asyncio.current_task()
        assert task
        self._task, self._seconds, self._cancels = task, seconds, task.cancelling()
        self._expired = False

    def __enter__(self) -> None:
        self._alarm = self._task.get_loop().call_later(self._seconds, self._due)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._alarm.cancel()
        is_only_ours = self._expired and self._task.uncancel() <= self._cancels
        if is_only_ours and kind is asyncio.CancelledError:
            raise TimeoutError

    def _due(self) -> None:
        if (more := current_slot.get().overtime(self._seconds)) > 0:
            self._alarm = self._task.get_loop().call_later(more, self._due)
        else:
            self._expired = self._task.cancel()


def reason_for(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", error)
        return f"its certificate is not trusted ({why}). Name your own CA in SSL_CERT_FILE"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed. A plain server needs http:// in route.base_url"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name is not known"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error)


def _check_settings(api: Api, endpoint: Endpoint) -> None:
    model = endpoint.model
    if model.seed is not None and not api.has_seed:
        raise InputError(
            f"model.seed cannot be sent: {endpoint.route.api} has no seed",
            'remove model.seed, or set route.api = "openai-chat"',
        )
    own = api.body(Request(evolve(model, extra={}), Prompt(())), endpoint)
    taken = {key for key, value in own.items() if not isinstance(value, dict)} - {"store"}
    if clashes := sorted(
        model.extra.keys() & (taken | {"stream", "tools", "system", "instructions"})
    ):
        raise InputError(
            f"model.extra would replace {', '.join(clashes)}, which the contract sets elsewhere",
            "remove it from model.extra, and use the contract's own key",
        )
