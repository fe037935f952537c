"""Whole numbers that are spelled out, in English or Chinese."""

import re
from collections.abc import Iterator
from fractions import Fraction

from evalpact.answers.numbers import SCALES, Number

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ADDED = {
    **{word: value for value, word in enumerate(_SMALL.split())},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
    **{word: value for value, word in enumerate("零一二三四五六七八九")},
    "两": 2,
}
_TIMES = SCALES | {"十": 10}
_ENGLISH = "|".join([*_SMALL.split(), *_TENS.split()])
_SCALE = "dozen|hundred|thousand|million|billion|trillion"
_SPELLED = re.compile(
    rf"(?i)\b(?P<sign>minus |negative )?(?P<words>(?:{_ENGLISH}|a(?= (?:{_SCALE})))"
    rf"(?:[ -](?:{_ENGLISH}|{_SCALE})|(?<=[dn]) and (?:{_ENGLISH})){{0,20}})\b"
    r"|(?:(?<=[是为有:])|^)(?P<minus>负)?(?P<signs>[零一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]{0,20})"
)
_PART = re.compile(r"(?i)[ -](?:point|and a|half|third|quarter|\w+ths?\b)|[点分]")
_HALF = re.compile(
    rf"(?i)(?P<and>(?<!on)(?<!nd)(?<!ed)(?<!zen) and a)?[ -]half\b(?! of)(?: (?P<scale>{_SCALE}))?"
)
_PRONOUN = re.compile(
    r"(?i)\b(?:no|this|that|the|which|each|any|right|good|hard|tough) one\b|\bone of"
)


def spelled_numbers_in(text: str) -> Iterator[Number]:
    for found in _SPELLED.finditer(text):
        if not _PRONOUN.search(text, max(found.start() - 6, 0), found.end() + 3):
            words = found["signs"] or re.split("[ -]", found["words"].lower())
            value = _value(list(words)) * (-1 if found["sign"] or found["minus"] else 1)
            half = _HALF.match(text, found.end())
            if half and value > 0 and (half["and"] or value == 1):
                whole = value if half["and"] else 0
                scale = SCALES.get((half["scale"] or "").lower(), 1)
                yield Number(found.start(), half.end(), (whole + Fraction(1, 2)) * scale)
            else:
                is_part = _PART.match(text, found.end())
                yield Number(*found.span(), None if is_part else Fraction(value))


def other_spelling(word: str) -> str:
    """The digits of a number of one word, or the word for its digits. "One" is a pronoun too."""
    pairs = [(name, str(value)) for name, value in _ADDED.items() if name.isascii() and value != 1]
    return next((a if word == b else b for a, b in pairs if word.lower() in (a, b)), word)


def _value(words: list[str]) -> int:
    """The largest scale word multiplies all that is before it."""
    scales = [word for word in words if word in _TIMES]
    if not scales:
        return sum(_ADDED.get(word, 0) for word in words)
    place = words.index(max(scales, key=_TIMES.__getitem__))
    return (_value(words[:place]) or 1) * _TIMES[words[place]] + _value(words[place + 1 :])
