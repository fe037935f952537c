"""Guessing the request that a service takes, and where its answer is, by greeting it."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import aiohttp
import orjson
from attrs import frozen

from evalpact.contract.schema.nodes import member
from evalpact.diagnostics import quoted
from evalpact.errors import InputError
from evalpact.resources import Json
from evalpact.rig import Failure
from evalpact_runner.routes._address import proxy_for
from evalpact_runner.routes._reading import LARGEST_REPLY, read_at_most
from evalpact_runner.routes._secrets import Scrubber
from evalpact_runner.routes._service_json import WHOLE, at, filled_body, filled_url
from evalpact_runner.routes.service_stream import STREAM_TYPES, StreamEvent, events_in

PATIENCE_S = 120
_USUAL_BODY = {
    **dict.fromkeys(("message", "prompt", "question", "query", "input", "text"), "{{prompt}}"),
    "messages": "{{messages}}",
}
_SESSIONS = ("session_id", "sessionId", "conversation_id", "thread_id", "user_id")
_OTHER_FIELDS = dict.fromkeys(_SESSIONS, "{{session}}") | {"history": "{{history}}"}
_ANSWERS = (
    *("answer", "reply", "response", "output", "completion", "delta", "token", "content"),
    *("text", "result", "message"),
)
"""Likeliest first."""
_GREETING = {
    "prompt": "Hello.",
    "messages": [{"role": "user", "content": "Hello."}],
    "history": [],
    "session": "00000000-0000-4000-8000-000000000000",
}
_NAME_BODY = """give the request's JSON, as in --agent-body '{"question": "{{prompt}}"}'"""


class Unreachable(InputError):
    """The service gave no reply at all."""


@frozen
class _Response:
    status: int
    content_type: str
    text: str

    @property
    def document(self) -> Any:
        try:
            return orjson.loads(self.text)
        except orjson.JSONDecodeError:
            return None


class Greeter:
    def __init__(self, url: str, key: str | None, secrets: list[str]) -> None:
        self._url = filled_url(url, _GREETING)
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._scrub = Scrubber([*secrets, *filter(None, [key])])
        self.notes: list[str] = []

    async def shape(self, body: Json | None, answer: str | None) -> Json:
        """The scaffold's `body` and `answer`, and its keys for a stream. What is given is kept."""
        if body is None:
            body, response = await self._body()
        else:
            response = await self._post(body)
        if response.status >= 300:
            raise self._error(f"the service refused a greeting: HTTP {response.status}", response)
        found = self._in_reply(response, answer)
        if found is None:
            fix = "give the answer's path, as in --agent-answer data.replies[0].text"
            raise self._error("it is not clear where the answer is in", response, fix)
        return {"body": body} | found

    async def _body(self) -> tuple[Json, _Response]:
        """An empty request shows whether the service refuses a body that lacks its field."""
        empty = await self._post({})
        if empty.status < 300:
            self.notes.append(
                "the service takes even an empty request, so each usual field holds the task. "
                "If it reads none of them, put its own in scaffold.body"
            )
            return _USUAL_BODY, await self._post(_USUAL_BODY)
        if empty.status in (401, 403):
            fix = "name the variable that holds its key with --agent-key-env"
            raise self._error(f"the service wants a key: HTTP {empty.status}", empty, fix)
        if empty.status in (404, 405) or empty.status < 400:
            fix = "give the URL to which a question is posted"
            raise self._error(f"the service takes no POST there: HTTP {empty.status}", empty, fix)
        for body in _bodies(empty.document):
            response = await self._post(body)
            if response.status < 300:
                return body, response
        raise self._error("the service takes none of the usual requests. To {} it said", empty)

    async def _post(self, body: Json) -> _Response:
        try:
            async with aiohttp.request(
                "POST",
                self._url,
                json=filled_body(body, _GREETING),
                headers=self._headers,
                proxy=proxy_for(self._url),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(PATIENCE_S),
            ) as response:
                data = await read_at_most(response.content.iter_any(), LARGEST_REPLY)
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(
                f"the service at {self._url.origin()} gave no reply ({type(error).__name__})",
                "start it, or give both --agent-body and --agent-answer",
            ) from None
        return _Response(response.status, response.content_type, data.decode(errors="replace"))

    def _in_reply(self, response: _Response, answer: str | None) -> Json | None:
        if response.content_type in STREAM_TYPES:
            try:
                return _in_stream(events_in(response.text), answer)
            except Failure:
                raise self._error("the service's stream has a fault", response) from None
        if response.content_type in ("text/plain", "text/markdown") and not isinstance(
            response.document, dict | list
        ):
            return {"answer": answer or WHOLE}
        path = answer or _likeliest([path for path, _ in _texts(response.document)])
        return {"answer": path} if path and at(response.document, path) is not None else None

    def _error(self, what: str, response: _Response, fix: str = _NAME_BODY) -> InputError:
        said = self._scrub.failure(Failure("route.rejected", response.text)).detail
        return InputError(f"{what}: {quoted(said[:300])}", fix)


def _bodies(refusal: Any) -> Iterator[Json]:
    """Bodies to try. FastAPI's refusal names the fields that are missing."""
    faults = member(refusal, "detail")
    places = [member(each, "loc", 1) for each in faults] if isinstance(faults, list) else []
    missing = [name for name in places if isinstance(name, str)]
    known = _USUAL_BODY | _OTHER_FIELDS
    unknown = [name for name in missing if name not in known]
    has_task = any(name in _USUAL_BODY for name in missing)
    if len(unknown) == (0 if has_task else 1):
        yield {name: known.get(name, "{{prompt}}") for name in missing}
    yield from ({name: value} for name, value in _USUAL_BODY.items())


def _texts(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each text with its path, but for the greeting. Of a list, only the last item is read."""
    if isinstance(value, str) and value:
        yield path.removeprefix(".") or WHOLE, value
    elif isinstance(value, list) and value:
        yield from _texts(value[-1], f"{path}[-1]")
    elif isinstance(value, dict):
        found = [pair for key, inner in value.items() for pair in _texts(inner, f"{path}.{key}")]
        # A service may send the question back beside its answer.
        yield from [pair for pair in found if pair[1] != _GREETING["prompt"]] or found


def _likeliest(paths: list[str]) -> str | None:
    for name in _ANSWERS:
        if named := [path for path in paths if path.rpartition(".")[2] == name]:
            return min(named, key=len)
    return paths[0] if len(paths) == 1 else None


def _in_stream(events: list[StreamEvent], answer: str | None) -> Json | None:
    found = [
        (event.name, path, text)
        for event in events
        for path, text in (
            _texts(event.value) if isinstance(event.value, dict | str) else [(WHOLE, event.text)]
        )
        if path not in ("type", "event")
    ]
    path = answer or _likeliest(list(dict.fromkeys(path for _, path, _ in found)))
    if path and answer:
        found = [(each.name, path, str(at(each.value, path) or "")) for each in events]
    names = Counter(name for name, place, text in found if place == path and text)
    if not names:
        return None
    name = max(reversed(names), key=names.__getitem__)
    pieces = [text for each, place, text in found if (each, place) == (name, path) and text]
    grows = len(pieces) > 1 and all(b.startswith(a) for a, b in pairwise(pieces))
    keys = {"answer": path, "stream": "last" if grows else "join"}
    return keys | {"stream_event": name} if name else keys
