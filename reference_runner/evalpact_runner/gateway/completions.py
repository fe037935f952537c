"""Reading the reply to a plain completion, which the gateway passes on as it came."""

from contextlib import suppress

from evalpact.resources import Json
from evalpact.rig import Forwarded, Reply
from evalpact_runner.routes.wire import get_path, parse


def choices_in(reply: Reply) -> list[Json]:
    """Empty if the reply is a stream, or has none."""
    with suppress(ValueError, LookupError, TypeError):
        found = parse(reply.received.data if reply.received else b"")["choices"]
        return [each for each in found if isinstance(each, dict)]
    return []


def prompts_in(forwarded: Forwarded) -> list[object]:
    """Each is a text, or a list of tokens. One request may hold several."""
    given = forwarded.get("prompt")
    is_batch = isinstance(given, list) and given and not isinstance(given[0], int)
    return list(given) if is_batch else [given]


def lacks_odds(forwarded: Forwarded, reply: Reply) -> str | None:
    """Say so if the prompt's log-probabilities were asked for and are missing.

    A harness then sums an empty list for every option, and picks the first.
    """
    if not forwarded.get("echo") or forwarded.get("logprobs") is None:
        return None
    sizes = [
        len(p) if isinstance(p, list) else len(str(p).split()) / 2 for p in prompts_in(forwarded)
    ]
    odds = [get_path(each, "logprobs", "token_logprobs") for each in choices_in(reply)]
    if odds and all(isinstance(each, list) and len(each) >= min(sizes) for each in odds):
        return None
    return "the route does not give the log-probabilities of the prompt, which echo asks for"
