"""The transport to an agent behind a URL: one attempt at one turn. No contract names it."""

from http.cookies import SimpleCookie
from typing import Any, Self

import aiohttp
import orjson
from attrs import field, frozen
from multidict import CIMultiDict
from yarl import URL

from evalpact.contract.templates import render, variables
from evalpact.contract.types import Contract, Endpoint
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact.rig import Failure, Message, Reply, Request
from evalpact_runner.pacing.service_turn import ServiceSession, Turn
from evalpact_runner.routes._address import proxy_for, require_sendable
from evalpact_runner.routes._errors import retry_after
from evalpact_runner.routes._http import Deadline, reason_for
from evalpact_runner.routes._reading import (
    LARGEST_REPLY,
    LARGEST_STREAM,
    oversized,
    read_at_most,
    read_error,
)
from evalpact_runner.routes._secrets import SHORTEST_IN_REPLIES, Scrubber, secret
from evalpact_runner.routes._service_json import (
    WHOLE,
    answer_in,
    at,
    filled_body,
    filled_url,
    nothing_at,
)
from evalpact_runner.routes.service_stream import STREAM_TYPES, Joining, events_in, streamed_answer
from evalpact_runner.routes.wire import malformed, parse

# Only the status decides: the words of an error are the agent's, and may be about anything.
_CAUSES = {
    401: "route.auth",
    402: "route.out-of-credit",
    403: "route.rejected",
    407: "route.auth",
    408: "route.timeout",
    429: "route.rate-limit",
}
_GAVE_UP = (504, 524)
_BY_CLASS = {3: "route.redirect", 4: "route.rejected"}


@frozen(kw_only=True)
class Options:
    url: str
    body: Json
    answer: str
    greeting: str
    session_from: str | None = None
    stream: Joining | None = None
    stream_event: str | None = None
    cookies: bool = False
    api_key_env: str | None = None
    headers: dict[str, str] = field(factory=dict)
    headers_env: dict[str, str] = field(factory=dict)
    query_env: dict[str, str] = field(factory=dict)


class ServiceRoute:
    def __init__(self, options: Options, timeout_s: float) -> None:
        self._options, self._timeout_s = options, timeout_s
        self._origin = _origin(options.url)
        written = orjson.dumps([options.url, options.body, options.headers]).decode()
        self._remembers = options.cookies or "session" in variables(written)
        self._proxy = proxy_for(self._origin)
        self._hidden = {
            name: secret(variable, "scaffold.headers_env")
            for name, variable in options.headers_env.items()
        }
        if options.api_key_env:
            key = secret(options.api_key_env, "scaffold.api_key_env")
            self._hidden["Authorization"] = f"Bearer {key}"
        require_sendable(options.headers | self._hidden)
        self._query = {
            name: secret(variable, "scaffold.query_env")
            for name, variable in options.query_env.items()
        }
        password = self._proxy.password if self._proxy else None
        self._secrets = [*self._hidden.values(), *self._query.values(), *filter(None, [password])]
        self._scrub = Scrubber(self._secrets)

    async def __aenter__(self) -> Self:
        # A turn may act on the world, so none is risked on a connection that the server may drop.
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def send(self, request: Request) -> Reply:
        options, turn = self._options, request.prompt
        if not isinstance(turn, Turn):  # The preflight, or the run, asks whether it is up.
            turn = Turn((Message("user", options.greeting),), answer=options.answer)
        session = turn.session
        if not session.begun:  # An attempt that failed may have left a turn in its session.
            session.id, session.cookies = _first_id(options), SimpleCookie()
        # A second copy of a slow turn would join the first in the service's memory.
        once = session.begun and self._remembers
        if once and session.taken == len(turn.messages):
            detail = f"no reply in {self._timeout_s:g} s, and a session is never sent a turn twice"
            raise Failure("route.timeout", detail, lasting=True)
        try:
            session.taken = len(turn.messages)
            return await self._attempt(turn)
        except Failure as failure:
            if failure.code == "route.timeout" or failure.status in _GAVE_UP:
                failure.lasting |= once
            else:
                session.taken = 0
            scrubbed = self._scrubber(session).failure(failure)
        # Raised out here, so that it is not chained to the one that holds the secret.
        raise scrubbed

    async def _attempt(self, turn: Turn) -> Reply:
        options, session = self._options, turn.session
        values = _values(turn.messages, session.id)
        url, sent = filled_url(options.url, values), filled_body(options.body, values)
        document = await self._post(url.extend_query(self._query), sent, session)
        exchange: Json = {"request": sent, "reply": document}
        documents = [document]
        if options.stream:
            # Only the whole answer is kept, since a secret may be spread over several events.
            events = events_in(document)
            text = streamed_answer(events, turn.answer, options.stream, options.stream_event)
            exchange, documents = {"request": sent, "streamed": text}, [e.value for e in events]
        if options.session_from:
            _take_session(session, documents, options.session_from)
        raw = self._scrubber(session).reply({"session": session.id} | exchange)
        said = Message("assistant", _answer(raw, turn.answer))
        session.begun = True
        return Reply(said, raw=raw)

    async def _post(self, url: URL, sent: Json, session: ServiceSession) -> Any:
        try:
            with Deadline(self._timeout_s):
                async with self._client.post(
                    url,
                    data=aiohttp.BytesPayload(orjson.dumps(sent)),
                    headers=self._headers(session),
                    proxy=self._proxy,
                    allow_redirects=False,
                ) as response:
                    if self._options.cookies:
                        session.cookies.update(response.cookies)
                    return await _document(response, self._options)
        except TimeoutError:
            detail = f"no whole reply from {self._origin} in {self._timeout_s:g} s"
            raise Failure("route.timeout", detail) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _broken(error, self._origin) from None

    def _headers(self, session: ServiceSession) -> CIMultiDict[str]:
        headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": "evalpact"})
        for name, template in self._options.headers.items():
            if not variables(template):
                headers[name] = template
            elif session.id is not None:
                if not (str(session.id).isascii() and str(session.id).isprintable()):
                    detail = f"the service's session id cannot go in a header: {session.id!r}"
                    raise Failure("route.malformed-reply", detail, lasting=True)
                headers[name] = render(template, {"session": str(session.id)})
        headers.update(self._hidden)
        # Not through a cookie jar, which would drop a Secure cookie on a local server unnoticed.
        kept = [f"{k}={v.coded_value}" for k, v in session.cookies.items() if v["max-age"] != "0"]
        if kept:
            headers["Cookie"] = "; ".join([*headers.getall("Cookie", ()), *kept])
        return headers

    def _scrubber(self, session: ServiceSession) -> Scrubber:
        """A long cookie may be a login. A short one may be a word of the answer."""
        values = (cookie.value for cookie in session.cookies.values())
        logins = [value for value in values if len(value) >= 2 * SHORTEST_IN_REPLIES]
        return Scrubber([*self._secrets, *logins]) if logins else self._scrub


def _origin(template: str) -> URL:
    try:
        url = filled_url(template, {"prompt": "", "session": ""})
        if not url.host or url.port is None:
            raise ValueError("it needs a host")
        url.host.encode("idna")
    except ValueError as error:
        raise InputError(
            f"scaffold.url is not usable: {error}", "write it like http://127.0.0.1:8000/chat"
        ) from None
    return url.origin()


def _first_id(options: Options) -> str | int | None:
    return None if options.session_from else ServiceSession().id


def _take_session(session: ServiceSession, documents: list[Any], path: str) -> None:
    for given in (at(document, path) for document in documents):
        if type(given) in (str, int) and given != "":
            session.id = given
            return
    if not session.begun:
        raise nothing_at("session_from", path, documents[0])


def _answer(raw: Json, path: str) -> str:
    return str(raw["streamed"]) if "streamed" in raw else answer_in(raw.get("reply"), path)


def _values(messages: tuple[Message, ...], session: str | int | None) -> Json:
    said = [{"role": each.role, "content": each.text} for each in messages]
    return {"prompt": messages[-1].text, "messages": said, "history": said[:-1], "session": session}


async def _document(response: aiohttp.ClientResponse, options: Options) -> Any:
    """The reply's JSON, or its text if it is streamed or plain."""
    chunks, status = response.content.iter_any(), response.status
    if status >= 300:
        code = _CAUSES.get(status) or _BY_CLASS.get(status // 100, "route.server-error")
        said = await read_error(chunks)
        words = said if isinstance(said, str) else orjson.dumps(said).decode()
        if code == "route.redirect":
            words = f"moved to {response.headers.get('location', 'an unnamed address')}"
        detail, wait = f"HTTP {status}: {words}".rstrip(": "), retry_after(response.headers)
        raise Failure(code, detail, status=status, retry_after=wait, raw=said)
    limit = LARGEST_STREAM if options.stream else LARGEST_REPLY
    data = await read_at_most(chunks, limit)
    if len(data) > limit:
        raise oversized(limit)
    if response.content_type in STREAM_TYPES and not options.stream:
        detail = (
            'the reply is streamed: set scaffold.stream to "join" if each event has a piece of '
            'the answer, or to "last" if the last one has all of it'
        )
        raise Failure("route.malformed-reply", detail, lasting=True)
    try:
        if options.stream:
            return data.decode("utf-8-sig")
        if options.answer == WHOLE and response.content_type in ("text/plain", "text/markdown"):
            return data.decode(response.charset or "utf-8")
        return parse(data)
    except (ValueError, LookupError):
        shown = data[:LARGEST_REPLY].decode(errors="replace")
        detail = f"the reply ({response.content_type}) is not JSON: {shown or 'it is empty'}"
        raise Failure("route.malformed-reply", detail, raw=shown) from None


def _broken(error: Exception, where: URL) -> Failure:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        code = "route.auth" if error.status == 407 else "route.unreachable"
        return Failure(code, f"no way to {where}: the proxy answered HTTP {error.status}")
    # aiohttp's own words for these quote a cut piece of the reply, which may be of a secret.
    if isinstance(error, aiohttp.ClientResponseError | aiohttp.http.HttpProcessingError):
        return malformed(f"the reply from {where} is not valid HTTP")
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
        return Failure("route.unreachable", f"{where} broke off before its reply was whole")
    why = reason_for(error).replace("route.base_url", "scaffold.url")
    lasting = isinstance(error, aiohttp.ClientSSLError)
    return Failure("route.unreachable", f"cannot reach {where}: {why}", lasting=lasting)


def body(request: Request, endpoint: Endpoint) -> Json:
    """The body of a conversation's first request."""
    options = endpoint.route.options_as(Options)
    values = _values(request.prompt.messages, _first_id(options))
    filled: Json = filled_body(options.body, values)
    return filled


def reply(raw: Json, request: Request) -> Reply:
    """Read a recorded exchange again."""
    assert isinstance(request.prompt, Turn)
    return Reply(Message("assistant", _answer(raw, request.prompt.answer)), raw=raw)


def build(endpoint: Endpoint, contract: Contract) -> ServiceRoute:
    return ServiceRoute(endpoint.route.options_as(Options), contract.budget.request_timeout_s)
