"""Faults that one reply shows by its shape, which the server writes and the model cannot.

Each function describes the fault, or returns None.
"""

import json
import re
from typing import Any

from evalpact.rig import Reply, Request

# The openings of a call in the chat formats of Hermes and Qwen, Llama, Mistral, DeepSeek, Kimi,
# gpt-oss, Claude and Gemma.
_MARKUP = re.compile(
    r"<tool_call>|<function[= ]|<\|python_tag\|>|\[TOOL_CALLS\]|<\W?tool\Wcalls?\Wbegin\W?>"
    r"|<\|tool_calls?(?:_section)?(?:_begin)?\|>|to=functions\.|<invoke name=|<function_calls?>"
    r"|```tool_(?:code|call)"
)
LONGEST_TOKEN = 12
"""In characters, on average over a reply."""
_SHORTEST_CALL = 24
"""In tokens, with its markup and one argument. An empty reply's own markup takes far fewer."""
_REACH = 200
"""How far after its opening a call names its tool, in characters."""


def has_answer(reply: Reply) -> bool:
    text = reply.message.text.strip()
    return bool(text) and not (text.startswith("<think>") and "</think>" not in text)


def tokens_written(reply: Reply) -> int | None:
    """The output count, unless it is missing or too small for the text to be a count at all."""
    count = reply.usage.output_tokens
    if not count or len(reply.message.text) > LONGEST_TOKEN * (count + 1):
        return None
    # Some routes leave reasoning out of it.
    thought = reply.usage.reasoning_tokens or 0
    return count + thought if thought > count else count


def cut_below_cap(request: Request, reply: Reply) -> str | None:
    if reply.stop != "length":
        return None
    cap, written = request.model.max_output_tokens, tokens_written(reply)
    if written is None or written + max(8, cap // 20) >= cap:
        return None
    return f"the reply was cut off after {written} tokens, below the cap of {cap}"


def call_cut_at_cap(request: Request, reply: Reply) -> str | None:
    calls, cap = reply.message.calls, request.model.max_output_tokens
    if not (calls and cap) or reply.stop == "length" or (reply.usage.output_tokens or 0) < cap:
        return None
    if parsed(calls[-1].arguments) is not None:
        return None
    return f"a call was cut off at the cap of {cap} tokens, and the route labelled it as finished"


def broken_call(reply: Reply) -> str | None:
    calls = reply.message.calls
    if reply.stop == "length" or not (calls or reply.defects):
        return None
    if reported := defects(reply, "call"):
        return f"a malformed call: {reported[0]}"
    ids = [call.id for call in calls]
    if not all(ids):
        return "a call has no id"
    if len(set(ids)) < len(ids):
        return "two calls in one reply have the same id"
    for call in calls:
        if _merged(call.arguments):
            return f"the arguments of several calls were joined: {call.arguments[:80]}"
    return None


def call_left_as_text(request: Request, reply: Reply) -> str | None:
    """A whole call to an offered tool. A garbled or unfinished one is the model's doing."""
    text, tools = reply.message.text, request.prompt.tools
    if not tools or reply.message.calls or reply.stop == "length":
        return None
    opening = _MARKUP.search(text)
    if opening is None:
        return None
    call = text[opening.start() :]
    if not any(tool.name in call[:_REACH] for tool in tools):
        return None
    if "{" in call and "<parameter" not in call and _first_value(call[call.index("{") :]) is None:
        return None
    return f"the reply holds call markup as text: {call[:80]!r}"


def output_lost(request: Request, reply: Reply, slack: int) -> str | None:
    """Tokens were written where a call was possible, and the reply holds none of them.

    After a tool's result, a model that hides its reasoning may rightly have nothing to add.
    """
    prompt, said, usage = request.prompt, reply.message, reply.usage
    if not prompt.tools or said.calls or said.text.strip() or reply.stop != "stop":
        return None
    if said.reasoning or usage.reasoning_tokens or _has_other_parts(said.wire):
        return None
    is_read_whole = prompt.forwarded is None or prompt.forwarded.is_countable
    is_after_result = any(message.role == "tool" for message in prompt.messages[-1:])
    if not is_read_whole or is_after_result or (usage.output_tokens or 0) <= _SHORTEST_CALL + slack:
        return None
    return f"the route counted {usage.output_tokens} output tokens, and returned no text or call"


def _has_other_parts(wire: Any) -> bool:
    """Whether a reply holds more than empty messages, such as sealed reasoning."""
    if isinstance(wire, list):
        return any(part.get("type") != "message" for part in wire)
    return bool(wire)


def defects(reply: Reply, subject: str) -> list[str]:
    """What the client saw wrong with the envelope's `call`, `stop`, `usage` or `stream`."""
    start = f"{subject}: "
    return [each.removeprefix(start) for each in reply.defects if each.startswith(start)]


def parsed(text: str) -> Any:
    """The JSON value that `text` holds, or None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _merged(arguments: str) -> bool:
    if arguments.count("{") < 2:
        return False
    end = _first_value(arguments)
    return end is not None and isinstance(parsed(_head(arguments[end:].lstrip())), dict)


def _head(text: str) -> str:
    return text[: _first_value(text) or 0]


def _first_value(text: str) -> int | None:
    """Where the JSON value at the start of `text` ends."""
    try:
        return json.JSONDecoder().raw_decode(text)[1]
    except (ValueError, RecursionError):
        return None
