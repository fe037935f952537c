"""Reasoning that a model wrote into the text of its reply."""

import re

_NAMES = "think|thinking|thought|reasoning|scratchpad|seed:think"
_TAG = re.compile(
    rf"(?P<open><(?:{_NAMES})>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>|<\|channel>thought)"
    rf"|</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>|<channel\|>"
    r"|(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>",
    re.IGNORECASE,
)
_QUOTES = "`'\""


def without_reasoning(reply: str) -> str:
    """The reply without each think block, one left open, or all before a closing tag alone."""
    if "<" not in reply and "[" not in reply and "◁" not in reply:
        return reply
    kept: list[str] = []
    start, is_inside = 0, False
    for tag in _TAG.finditer(reply):
        before, after = reply[tag.start() - 1 : tag.start()], reply[tag.end() : tag.end() + 1]
        if before and before == after and before in _QUOTES:
            continue  # The tag is spoken of, as in code that parses one.
        if tag["open"]:
            if not is_inside:
                kept.append(reply[start : tag.start()])
            is_inside = True
        else:
            if not is_inside:
                kept.clear()  # The chat template wrote the opening tag.
            start, is_inside = tag.end(), False
    if not (start or is_inside):
        return reply
    # A first line of code keeps its indent.
    return re.sub(r"\A\s*\n", "", "".join(kept if is_inside else [*kept, reply[start:]]))
