"""The calls that an agent runs by itself, as its requests show them."""

import re
from collections import Counter
from contextlib import suppress
from typing import Literal

from attrs import frozen

from evalpact.resources import Json
from evalpact.rig import Call, Episode, Message, Prompt, ToolCall
from evalpact_runner.gateway.replies import arguments_of
from evalpact_runner.routes.wire import as_object, parse

# Only Anthropic's API marks a result as an error. The libraries of the others say it in words.
_FAILED = re.compile(
    r"\A\s*(?:(?:tool |execution )?error(?::(?!\s*[-+±]?[\d.]+\s*(?:%|\Z))"
    r"| (?:executing|invoking|calling|running|while|in tool) )"
    r"|an error occurred|traceback \(most recent|\w+(?:error|exception)[:(])"
    r"|fix the errors and try again\.\s*\Z",
    re.IGNORECASE,
)


@frozen
class _Made:
    call: ToolCall
    step: int
    offered: bool


class OwnCalls:
    """Only a call that the model made in this trial counts, and each counts once."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._open: list[_Made] = []
        self._shown: Counter[tuple[str, str]] = Counter()

    def made(self, prompt: Prompt, reply: Message, step: int) -> None:
        names = {tool.name for tool in prompt.tools}
        self._open += [_Made(call, step, call.name in names) for call in reply.calls]

    def served(self, call: ToolCall) -> None:
        """The gateway ran this call, so the episode has it. A client may prefix a tool's name."""
        name = _plain(call.name)
        alike = [each for each in self._open if f"_{_plain(each.call.name)}".endswith(f"_{name}")]
        equal = [each for each in alike if arguments_of(each.call) == arguments_of(call)]
        if alike:
            self._open.remove((equal or alike)[0])

    def answered(self, prompt: Prompt) -> None:
        """Record each open call whose result is in this request."""
        # Some servers give every call one id, so a result belongs to the last call with its id.
        asked: dict[str | None, ToolCall] = {}
        results: dict[tuple[str, str], list[tuple[ToolCall, Message]]] = {}
        for message in prompt.messages:
            for made_call in message.calls:
                asked[made_call.id] = made_call
            if message.role == "tool" and (call := asked.get(message.call_id)):
                results.setdefault((call.id, call.name), []).append((call, message))
        for made in list(self._open):
            found = results.get((made.call.id, made.call.name), [])
            fresh = len(found) > self._shown[made.call.id, made.call.name]
            same = [pair for pair in found if arguments_of(pair[0]) == arguments_of(made.call)]
            if found and (fresh or same):
                self._open.remove(made)
                call, result = (same or found)[-1]
                self._record(made.step, call, result.text, _status(made, call, result))
        for key, found in results.items():
            self._shown[key] = max(self._shown[key], len(found))

    def close(self) -> None:
        for made in self._open:
            is_valid = made.offered and _arguments(made.call) is not None
            self._record(made.step, made.call, "", "unanswered" if is_valid else "invalid")
        self._open.clear()

    def _record(
        self,
        step: int,
        call: ToolCall,
        result: str,
        status: Literal["ok", "invalid", "error", "unanswered"],
    ) -> None:
        self._episode.record(Call(step, call.name, _arguments(call), result, status, own=True))


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _arguments(call: ToolCall) -> Json | None:
    value = as_object(call.arguments)
    return None if "INVALID_JSON" in value else value


def _status(made: _Made, call: ToolCall, result: Message) -> Literal["ok", "invalid", "error"]:
    if not made.offered or _arguments(call) is None:
        return "invalid"
    return "error" if result.is_error or _says_error(result.text) else "ok"


def _says_error(text: str) -> bool:
    if text.lstrip().startswith("{"):
        with suppress(ValueError):
            said = parse(text.encode())
            flags = (said.get("isError"), said.get("is_error"), said.get("status") == "error")
            return any(flag is True for flag in flags) or _is_message(said.get("error"))
    return bool(_FAILED.match(text[:200]) or _FAILED.search(f".{text[-60:]}"))


def _is_message(error: object) -> bool:
    """Whether the value under `error` reports one. A number there is a measure, as in 9.8 ± 0.1."""
    if isinstance(error, dict):
        return any(map(_is_message, error.values()))
    if isinstance(error, str):
        has_words = re.search(r"[^\W\d]{3}", error) and not re.match(r"[-+± ]*[\d.]+ ?\S*\Z", error)
        return bool(has_words) and error.casefold() not in ("none", "null", "false", "no error")
    return error is True
