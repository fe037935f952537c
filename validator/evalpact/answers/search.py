"""Where a phrase stands in a text, as whole words and whole numbers."""

import re

from evalpact.answers.number_words import spelled_numbers_in
from evalpact.answers.numbers import numbers_in
from evalpact.answers.question import Question

_KANA, _KATAKANA, _HAN = "\u3040-\u30ff", "\u30a1-\u30fa\u30fc", "\u3400-\u9fff"
_NUMERALS = "零〇一二两三四五六七八九十百千万亿"
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han have no spaces, and Korean joins its particles.
_UNSPACED = f"\u0e00-\u109f\u1780-\u17ff{_KANA}{_HAN}\uac00-\ud7af"
_LETTER = f"(?:[^\\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"
_INSIDE_WORD = re.compile(
    f"(?<={_LETTER}){_LETTER}|(?<=[{_KATAKANA}])[{_KATAKANA}]|(?<=[{_NUMERALS}])[{_NUMERALS}]"
    r"|(?<=[A-Za-z])(?:#|\+\+|--(?!\s?\w))|(?<=n)'t\b|(?<=[A-Za-z]{2}-)[A-Za-z]\b"
)
_SUFFIX = re.compile(r"(?<=\d)(?!st|nd|rd|th|s\b)[^\W\d]{1,3}\b")
"""A number's unit."""
_JAPANESE_PREFIX = re.compile(f"(?:\\A|[^{_HAN}])[{_HAN}]\\Z")
_DENIED = re.compile(
    r"(?: (?:\w+ly|is|was|did|does|do|has|had|could|would))*(?: not|n't| never| no longer)\b"
)


def last_place(phrase: str, text: str) -> tuple[int, int] | None:
    """Where the phrase last stands without cutting a word or a number."""
    start = text.rfind(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        if is_whole(text, start, end):
            return start, end
        start = text.rfind(phrase, 0, end - 1)
    return None


def is_whole(text: str, start: int, end: int) -> bool:
    cuts_word = _INSIDE_WORD.match(text, start) or (
        _INSIDE_WORD.match(text, end) and not _SUFFIX.match(text, end)
    )
    return not (cuts_word or _cuts_number(text, start, end) or _cuts_kanji(text, start))


def _cuts_number(text: str, start: int, end: int) -> bool:
    offset = max(start - 40, 0)
    near, start, end = text[offset : end + 40], start - offset, end - offset
    has_digit = re.search(r"\d", near[start] + near[end - 1])
    for number in numbers_in(near) if has_digit else spelled_numbers_in(near):
        left_out = near[number.start : max(start, number.start)] + near[end : number.end]
        overlaps = number.start < end and start < number.end
        if overlaps and not re.fullmatch(r"[$€£¥₹+ ]*(?:\.0+)? ?(?:%|percent|[mb])?", left_out):
            return True
    return False


def _cuts_kanji(text: str, start: int) -> bool:
    """In Japanese, one kanji before a word is a part of it: 東京都 does not hold 京都."""
    is_kanji = re.match(f"[{_HAN}]", text[start])
    before = text[max(start - 2, 0) : start]
    return bool(is_kanji and _JAPANESE_PREFIX.search(before) and re.search(f"[{_KANA}]", text))


def is_denied(words: str, end: int, question: Question) -> bool:
    """Whether what was asked is denied of the name that ends at `end`: "Ann did not write it"."""
    if question.is_negative or not (denial := _DENIED.match(words, end)):
        return False
    rest = re.split(r"[,;]", words[denial.end() :])[0]
    return bool(re.fullmatch(r"(?: \w+)?(?: it| that)?\W*", rest) or question.share_in(rest))
