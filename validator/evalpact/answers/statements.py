"""The places where a reply says that it is giving its answer."""

import re
from collections.abc import Iterator

from attrs import frozen

from evalpact.answers.markup import boxes, fenced
from evalpact.answers.sentences import LONGEST, end_of

_DRESS = r"[*_`\"} ]*"
_NOUN = (
    r"(?:(?:\b|(?<=_)|(?<=final))(?:answer|ans\.?|antwort|réponse|respuesta|resposta|risposta|antwoord|odpowiedź|ответ"
    r"|jawaban(?:nya)?|cevap|đáp án)(?!\w)|答案|答え?|回答|正解|정답"
    r"|उत्तर|উত্তর|คำตอบ|الإجابة|الجواب)"
)
_IS = (
    r"(?:is|are|(?:would|should|must|will|has to|seems to|appears to) be|remains|becomes"
    r"|ist|lautet|est|es|é|è|হলো)\b"
)
_ABOUT = (
    r"(?: (?:to|for|from|among|here|based|that|which|in|of|given|choice|option|letter|therefore"
    r"|then|correcte?|correcta|finale?)\b[^.:\n]{0,120}?)?"
)
_MARKER = (
    rf"{_NOUN}(?:(?: choice| letter| finale?)?{_DRESS}[:：=]|{_ABOUT}{_DRESS} {_IS}"
    r"|(?:应该|就)?(?:是|为|為|选)|は|[은는]|คือ)"
    rf"|^[#*_ ]*(?:final |correct |the )?answer[*_ ]*(?:$|[-–—] )|<answer>|<\|begin_of_box\|>"
    r"|^[#*_ ]*(?:final|conclusion|correction)[*_]*:"
    r"|\b(?:actually|(?<=[^\n]{3})no|(?<=\n)no|wait|sorry|oops|on second thoughts?)[,.!:—–\- ]+"
    r"(?:it(?:'s| is| should be| must be)|that should be|make (?:that|it)|I meant?)\b"
    r"|\b(?:chang|revis|updat|switch)\w+ my answer to\b"
    r"|\bit(?:'s| is) actually\b|(?:^|(?<= ))####(?=[^\n]*\s*\Z|[^A-Za-z\n]*$| *\w+ *$)"
)
_SOMEONE_ELSES = re.compile(
    r"\b(?:wrong|incorrect|previous|earlier|initial|first|original|your|their|his|her|student's"
    r"|another|other|possible|tempting|common|naive|obvious|intuitive|an|no|each|any)[ _]\Z",
    re.IGNORECASE,
)
_TO_VALUE = re.compile(r"(?:[:： \n]|\.\.\.|…|[*_]+(?=[:\s])|\}(?=\s))*")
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
    return re.compile(f"{_MARKER}|{more}", re.IGNORECASE | re.MULTILINE)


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
    gap = _TO_VALUE.match(text, marker.end())
    start = gap.end() if gap else marker.end()
    ahead = text[start : start + LONGEST]
    if ahead.startswith("```") and (blocks := fenced(ahead)):
        return Statement(marker.start(), text.index("```", start + 3) + 3, blocks[0])
    if display := _DISPLAY.match(ahead):
        return Statement(marker.start(), start + display.end(), (display[1] or display[2] or ""))
    end = end_of(text, start)
    is_wrapped = marker[0].startswith("<") or '"' in marker[0]
    if is_wrapped and (closing := _CLOSING.search(text, start, end)):
        end = closing.start()
    return Statement(marker.start(), end, text[start:end].strip())
