"""Reading the body of a response, streamed or not, in bounded memory."""

from collections.abc import AsyncIterable, Iterator
from typing import Any

from aiohttp import StreamReader

from evalpact.resources import Json
from evalpact.rig import Failure
from evalpact_runner.routes._errors import from_body
from evalpact_runner.routes.wire import StreamJoiner, flatten, malformed, parse, size_held

MIB = 2**20
LARGEST_REPLY = 8 * MIB
LARGEST_STREAM = 128 * MIB
STREAM_BYTES_A_TOKEN = 1024
LARGEST_ERROR = MIB // 4


async def read_json(content: StreamReader) -> Json:
    return document_in(await read_whole(content))


async def read_whole(content: StreamReader, limit: int = LARGEST_REPLY) -> bytes:
    parts = [content.read_nowait()]  # Most replies come whole, with their headers.
    size = len(parts[0])
    while size <= limit and (not content.at_eof() or content.exception()):
        parts.append(await content.readany())
        size += len(parts[-1])
    if size > limit:
        raise oversized(limit)
    return b"".join(parts)


async def read_error(chunks: AsyncIterable[bytes]) -> Any:
    """The JSON of an error's body, or else its text."""
    return _error(await read_at_most(chunks, LARGEST_ERROR))


def _error(data: bytes) -> Any:
    try:
        return parse(data)
    except ValueError:
        return data.decode(errors="replace")


async def read_stream(
    chunks: AsyncIterable[bytes],
    joiner: StreamJoiner,
    output_tokens: int,
    kept: list[bytes] | None = None,
) -> Json:
    """Join a stream into a whole reply. Its bytes are added to `kept`, if that is given."""
    # Each token comes in an envelope of a few hundred bytes, so the limit follows the cap.
    limit = min(LARGEST_REPLY + STREAM_BYTES_A_TOKEN * output_tokens, LARGEST_STREAM)
    limit = limit if output_tokens else LARGEST_STREAM
    events, size, done = _Events(), 0, False
    async for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise oversized(limit)
        if kept is not None:
            kept.append(chunk)
        # Measuring walks the whole reply, so it is done once for each MiB.
        if size % MIB < len(chunk) and size_held(joiner) > LARGEST_REPLY:
            raise oversized(LARGEST_REPLY)
        if done := any(_is_last(*event, joiner) for event in events.feed(chunk)):
            break
    else:
        done = any(_is_last(*event, joiner) for event in events.feed(b"\n\n\n"))
    if (whole := joiner.whole(done)) is None:
        raise malformed(f"the stream ended after {size} bytes, before its reply did")
    return flatten(whole)


class _Events:
    """The name and the data of each server-sent event."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._name = b""
        self._data = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if end:
            lines = (bytes(self._unfinished) + chunk[:end]).splitlines()
            self._unfinished.clear()
            for line in lines:
                name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
                if name == b"data":
                    self._data += value + b"\n"
                elif name == b"event":
                    self._name = value.strip()
                elif not line:
                    yield self._name, bytes(self._data).strip()
                    self._name = b""
                    self._data.clear()
        self._unfinished += chunk[end:]
        if len(self._unfinished) + len(self._data) > LARGEST_REPLY:
            raise oversized(LARGEST_REPLY)


def _is_last(name: bytes, data: bytes, joiner: StreamJoiner) -> bool:
    if name == b"error":
        raise from_body(_error(data))
    if not data or name == b"ping":
        return False
    return data == b"[DONE]" or joiner.add(document_in(data))


def document_in(data: bytes) -> Json:
    try:
        document = parse(data)
    except ValueError as error:
        shown = data[:LARGEST_ERROR].decode(errors="replace")
        detail = f"the reply is not usable JSON ({error}): {shown or 'it is empty'}"
        if shown.lstrip().startswith("<"):
            detail = "the reply is a web page, not JSON"
        raise Failure("route.malformed-reply", detail, raw=shown) from None
    first = document[0] if isinstance(document, list) and document else document
    if isinstance(first, dict) and (
        first.get("error") or "error" in (first.get("type"), first.get("object"))
    ):
        raise from_body(first)
    if not isinstance(document, dict):
        raise Failure("route.malformed-reply", "the reply is not a JSON object", raw=document)
    return document


async def read_at_most(chunks: AsyncIterable[bytes], limit: int) -> bytes:
    """Read to the end, or to just past the limit."""
    parts, size = [], 0
    async for chunk in chunks:
        parts.append(chunk)
        if (size := size + len(chunk)) > limit:
            break
    return b"".join(parts)


def oversized(limit: int) -> Failure:
    return Failure("route.oversized-reply", f"the reply went past {limit / MIB:.0f} MiB")
