"""The places where a reply says that it is giving its answer."""

import re
from collections.abc import Iterator

from attrs import frozen

from evalpact.answers.markup import boxes, fences
from evalpact.answers.sentences import LONGEST, end_of
from evalpact.answers.words import pattern

_DRESS = r"[*_`\"} ]*"
_ABOUT = (
    r"(?: (?:to|for|from|among|here|based|that|which|in|of|given|choice|option|letter|therefore"
    r"|then|correcte?|correcta|finale?)\b[^.:\n]{0,120}?)?"
)
_MARKER = (
    rf"{{answer}}(?:(?: choice| letter| finale?)?{_DRESS}[:：=]|{_ABOUT}{_DRESS} {{is}}"
    r"|(?:应该|就)?(?:是|为|為|选)|は|[은는]|คือ)"
    rf"|^[#*_ ]*(?:final |correct |the )?answer[*_ ]*(?:$|[-–—] )|<answer>|<\|begin_of_box\|>"
    r"|^[#*_ ]*(?:final|conclusion|correction)[*_]*:"
    r"|\b(?:actually|(?<=[^\n]{3})no|(?<=\n)no|wait|sorry|oops|on second thoughts?)[,.!:—–\- ]+"
    r"(?:it(?:'s| is| should be| must be)|that should be|make (?:that|it)|I meant?)\b"
    r"|\b(?:chang|revis|updat|switch)\w+ my answer to\b"
    r"|\bit(?:'s| is) actually\b|(?:^|(?<= ))####(?=[^\n]*\s*\Z|[^A-Za-z\n]*$| *\w+ *$)"
)
_SOMEONE_ELSES = pattern(r"{someone_elses}[ _]\Z")
_TO_VALUE = re.compile(r"(?:[:： \n]|\.\.\.|…|[*_]+(?=[:\s]))*")
_IN_BRACES = re.compile(r"\\[a-z]+\{[^{}]*\Z")
_DISPLAY = re.compile(r"\\\[(.*?)\\\]|\$\$(.*?)\$\$", re.DOTALL)
_CLOSING = re.compile(r"</answer>|<\|end_of_box\|>|(?<=[\"\d])\s*(?:,\s*\"\w+\":|\}\s*\Z)")


@frozen
class Statement:
    start: int
    end: int
    clause: str
    """What follows the marker, to the end of its sentence, or what the box holds."""
    is_boxed: bool = False


def marker_pattern(more: str) -> re.Pattern[str]:
    return pattern(f"{_MARKER}|{more}", re.MULTILINE)


def statements(text: str, markers: re.Pattern[str]) -> Iterator[Statement]:
    """The last one first. Only the last box counts, and it comes after a marker for it."""
    boxed = [Statement(*box, is_boxed=True) for box in boxes(text)][-1:]
    for found in reversed(list(markers.finditer(text))):
        if boxed and boxed[-1].end > found.start():
            yield boxed.pop()
        if not _SOMEONE_ELSES.search(text, max(found.start() - 12, 0), found.start()):
            yield _after(found, text)
    yield from boxed


def _after(marker: re.Match[str], text: str) -> Statement:
    start = _value_at(text, marker.end())
    # As in \text{Answer: } 64, or \textbf{Answer: 64}.
    in_braces = bool(_IN_BRACES.search(text[max(start - 80, 0) : start]))
    if in_braces and text.startswith("}", start):
        start, in_braces = _value_at(text, start + 1), False
    ahead = text[start : start + LONGEST]
    if ahead.startswith(("```", "~~~")) and (blocks := fences(ahead)) and blocks[0].start == 0:
        return Statement(marker.start(), start + blocks[0].end, blocks[0].code.strip())
    if display := _DISPLAY.match(ahead):
        return Statement(marker.start(), start + display.end(), (display[1] or display[2] or ""))
    end = end_of(text, start)
    is_wrapped = marker[0].startswith("<") or '"' in marker[0]
    if is_wrapped and (closing := _CLOSING.search(text, start, end)):
        end = closing.start()
    clause = text[start:end].strip()
    return Statement(marker.start(), end, clause.removesuffix("}") if in_braces else clause)


def _value_at(text: str, start: int) -> int:
    gap = _TO_VALUE.match(text, start)
    return gap.end() if gap else start
