"""A mathematical expression as the answer."""

import re
from itertools import pairwise

from evalpact.answers.doubts import OR, REFUSAL, NoAnswer, is_bounded
from evalpact.answers.markup import boxes, layers, narrow
from evalpact.answers.reader import Answer, Form, Mention, asserted

_DELIMITED = re.compile(
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$(\S[^$]*?)\$(?!\d)|\*\*([^*]+)\*\*",
    re.DOTALL,
)
_NAMES = "sqrt|pi|(?:arc)?(?:sin|cos|tan)h?|cot|sec|csc|log|ln|exp|inf|infty|oo"
_NAMES += "|dozen|hundred|thousand|million|billion|trillion"
_WORD = re.compile(
    rf"\\(?:text\w*|mbox|mathrm|begin|end)\s*\{{[^{{}}]*\}}|\\[A-Za-z]+|\b(?:{_NAMES})\b"
    r"|((?<![\d^])\b(?:[^\W\d_]{3,}|is|be|or|so|it|to|of|we|as|in|if)\b)"
)
_ROOTS = re.compile(r"([a-z]) ?= ?[^=\s]+(?:,? or \1 ?= ?[^=\s]+)+")
_AND = re.compile(r"[$ ]*(?:\\\))?(?:,|,? and) (?:\\\()?[$ ]*")


def joined_boxes(reply: str) -> str:
    """Boxes that end a reply as "a and b" are several solutions, and so one answer."""
    last = list(boxes(reply))[-10:]
    first = len(last) - 1
    while first > 0 and _AND.fullmatch(reply, last[first - 1][1], last[first][0]):
        first -= 1
    if len(last[first:]) < 2:
        return reply
    contents = ", ".join(content for _, _, content in last[first:])
    return rf"{reply[: last[first][0]]}\boxed{{{contents}}}{reply[last[-1][1] :]}"


def _runs(sentence: str) -> list[Mention[str]]:
    """Each delimited expression, or else each stretch between words that has a digit."""
    if marked := list(_DELIMITED.finditer(sentence)):
        return [Mention(*each.span(), layers(each[each.lastindex or 0])[-1]) for each in marked]
    words = [each for each in _WORD.finditer(sentence) if each[1]]
    starts, ends = [0, *(w.end() for w in words)], [*(w.start() for w in words), len(sentence)]
    found = []
    for start, end in zip(starts, ends, strict=True):
        text = sentence[start:end].strip(" ,:;.*\n")
        if re.search(r"[\d\\π]|pi|\w ?[-+^/] ?\w", text) or (text and not words):
            begin = sentence.index(text, start)
            found.append(Mention(begin, begin + len(text), text))
    return found


class ExpressionForm(Form[str]):
    def alone(self, text: str) -> Answer[str] | None:
        inner = layers(narrow(text))[-1]
        if inner.isalpha() or _ROOTS.fullmatch(inner):
            return Answer(inner, inner)
        is_prose = any(each[1] for each in _WORD.finditer(inner)) or "\\boxed" in inner
        if is_prose or not inner or re.search(r"(?<!\\)\$.*\$|\n|\A#|\AA:", inner):
            return None
        return Answer(inner, inner)

    def stated(self, clause: str) -> Answer[str] | None:
        if answer := self.alone(clause):
            return answer
        if REFUSAL.search(clause) or re.match(r"\W*not\b", clause):
            return None
        inner = layers(clause)[-1]
        if re.search(OR, inner) and not _DELIMITED.search(inner) and _runs(inner):
            raise NoAnswer("the reply hedges")
        # A word, or letters that are multiplied, can be the answer too.
        return self._from(clause, first=True) or (Answer(inner, inner) if inner.isalpha() else None)

    def concluded(self, sentence: str, is_last: bool) -> Answer[str] | None:
        return self._from(sentence, first=False)

    def _from(self, sentence: str, *, first: bool) -> Answer[str] | None:
        found = asserted(sentence, _runs(sentence))
        if not found:
            return None
        if any(is_bounded(sentence, each.start, self.question.asking) for each in found[-1:]):
            raise NoAnswer("the reply gives only a bound")
        pairs = pairwise(found)
        if len(found) > 1 and all(
            re.fullmatch(r",? ?(?:and )?", sentence[a.end : b.start]) for a, b in pairs
        ):
            text = ", ".join(each.value for each in found)  # Several solutions are one answer.
        else:
            text = found[0 if first and found[0].start < 3 else -1].value
        return Answer(text, text)
