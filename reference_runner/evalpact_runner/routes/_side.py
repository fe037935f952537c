"""Replies to an API's calls that are no turn of a conversation, such as embeddings."""

from contextlib import suppress
from typing import Any

from evalpact.rig import Message, Received, Reply, Usage
from evalpact_runner.routes.wire import count, get_path, label, parse, usage_of

_FREE = (
    *("models", "moderations", "messages/count_tokens", "responses/input_tokens"),
    *("tokenize", "detokenize", "tokenizer_info", "apply-template"),
)
_NOTHING = Usage(0, 0, 0, 0, 0)


def side_reply(path: str, received: Received) -> Reply:
    """Read the usage and the model of a reply, which is otherwise left as it came."""
    if path.startswith(_FREE):
        return Reply(Message("assistant"), usage=_NOTHING, received=received)
    document = _last_with_usage(received)
    usage, defects = get_path(document, "usage"), list[str]()
    words = ("input", "output") if get_path(usage, "input_tokens") else ("prompt", "completion")
    used = usage_of(usage, defects, *words)
    read = count(usage, defects, "total_tokens") if used.input_tokens is None else used.input_tokens
    if read is not None:  # A call that writes nothing leaves those counts out.
        rest = (used.output_tokens, used.cached_tokens, used.cache_write_tokens)
        used = Usage(read, *(each or 0 for each in (*rest, used.reasoning_tokens)))
    model = label(get_path(document, "model"))
    return Reply(Message("assistant"), usage=used, model=model, received=received)


def _last_with_usage(received: Received) -> Any:
    pieces = [received.data]
    if received.content_type == "text/event-stream":
        pieces = [line.removeprefix(b"data:") for line in received.data.splitlines()]
    for piece in reversed(pieces):
        with suppress(ValueError):
            if b'"usage"' in piece and get_path(document := parse(piece), "usage"):
                return document
    return None
