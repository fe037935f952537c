"""Reasoning that a model wrote into the text of its reply."""

import json
import re

_NAMES = "think|thinking|thought|reasoning|scratchpad|seed:think"
_TAG = re.compile(
    rf"(?P<open><(?:{_NAMES})>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>|<\|channel>thought)"
    rf"|</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>|<channel\|>"
    r"|(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>",
    re.IGNORECASE,
)
_MID_SENTENCE = re.compile(r"[a-z] \Z")
_QUOTES = "`'\""


def _is_json(reply: str) -> bool:
    try:
        return isinstance(json.loads(reply), dict | list)
    except (ValueError, RecursionError):
        return False


def without_reasoning(reply: str) -> str:
    """The reply without each think block, one left open, or all before a closing tag alone."""
    if "<" not in reply and "[" not in reply and "◁" not in reply:
        return reply
    if _TAG.search(reply) and _is_json(reply):
        return reply  # The tag is in one of its strings.
    kept: list[str] = []
    start, opened = 0, None
    for tag in _TAG.finditer(reply):
        before, after = reply[tag.start() - 1 : tag.start()], reply[tag.end() : tag.end() + 1]
        if before and before == after and before in _QUOTES:
            continue  # The tag is spoken of, as in code that parses one.
        if tag["open"]:
            opened = opened or tag
        else:
            # With no opening tag, the chat template wrote one before the reply began.
            kept = [*kept, reply[start : opened.start()]] if opened else []
            start, opened = tag.end(), None
    end = len(reply)
    if opened and not _MID_SENTENCE.search(reply, max(opened.start() - 2, start), opened.start()):
        end = opened.start()
    if (start, end) == (0, len(reply)):
        return reply
    # A first line of code keeps its indent.
    return re.sub(r"\A\s*\n", "", "".join([*kept, reply[start:end]]))
