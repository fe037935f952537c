"""Looking for a phrase in what a reply asserts, as whole words and whole numbers."""

import re
from collections.abc import Callable
from itertools import pairwise, product

from evalpact.answers.afterthoughts import is_counterfactual, withdraws
from evalpact.answers.doubts import REFUSAL, NotStated, is_hedged, is_negated, is_question
from evalpact.answers.markup import plain, straight, unstruck
from evalpact.answers.numbers import numbers_in
from evalpact.answers.question import Question
from evalpact.answers.reader import Answer, Form, read_answer
from evalpact.answers.sentences import sentences

_KANA, _KATAKANA, _HAN = "\u3040-\u30ff", "\u30a1-\u30fa\u30fc", "\u3400-\u9fff"
_NUMERALS = "零〇一二两三四五六七八九十百千万亿"
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han have no spaces, and Korean joins its particles.
_UNSPACED = f"\u0e00-\u109f\u1780-\u17ff{_KANA}{_HAN}\uac00-\ud7af"
_LETTER = f"(?:[^\\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"
_INSIDE_WORD = re.compile(
    f"(?<={_LETTER}){_LETTER}|(?<=[{_KATAKANA}])[{_KATAKANA}]|(?<=[{_NUMERALS}])[{_NUMERALS}]"
    r"|(?<=[A-Za-z])(?:#|\+\+|--(?!\s?\w))|(?<=n)'t\b|(?<=[A-Za-z]{2}-)[A-Za-z]\b"
)
_UNIT = re.compile(r"(?<=\d)(?!st|nd|rd|th)[^\W\d]{1,3}\b")
_JAPANESE_PREFIX = re.compile(f"(?:\\A|[^{_HAN}])[{_HAN}]\\Z")
_SHORT_ITEM = r"(?:[-*•] |\w\w?[.)] )?[^\s,;/]+(?: [^\s,;/]+)?"
_LIST = re.compile(rf"{_SHORT_ITEM}(?:(?:[,;/] ?(?:and )?|\n+){_SHORT_ITEM}){{2,}}")
_DENIED = re.compile(r"(?: (?:\w+ly|is|was|did|does|do|has|had|could|would))*(?: not|n't| never)\b")
_DETERMINES = re.compile(r"no (?!because|since|it\b|i\b|the\b|as\b)[a-z]")
_OFFERS = re.compile(
    r"(?i)\b(?:options|choices|candidates|possibilities|could be|one of)\b[^.]*:\W*\Z"
)


def last_place(phrase: str, text: str) -> tuple[int, int] | None:
    """Where the phrase last stands without cutting a word or a number."""
    start = text.rfind(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        cuts_word = _INSIDE_WORD.match(text, start) or (
            _INSIDE_WORD.match(text, end) and not _UNIT.match(text, end)
        )
        if not (cuts_word or _cuts_number(text, start, end) or _cuts_kanji(text, start)):
            return start, end
        start = text.rfind(phrase, 0, end - 1)
    return None


def _cuts_number(text: str, start: int, end: int) -> bool:
    if not re.search(r"\d", text[start] + text[end - 1]):
        return False
    offset = max(start - 40, 0)
    near, start, end = text[offset : end + 40], start - offset, end - offset
    for number in numbers_in(near):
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


def asserts(phrase: str, text: str, normalize: Callable[[str], str], question: Question) -> bool:
    """Whether the text holds the phrase outside a negation, a hedge, a list and a question."""
    sought, text = normalize(phrase), unstruck(straight(text))
    if not last_place(sought, normalize(text)):
        return False
    if len(sentences(phrase)) > 1 or normalize(text) == sought:
        return True
    if len(text) < 2000 and _LIST.fullmatch(text.strip(". \n")) and not re.search("[,;/]", phrase):
        return False
    is_asserted = is_offered = False
    for before, sentence in pairwise(["", *(sentences(text) or [text])]):
        if is_asserted and withdraws(sentence, follows_answer=sought in normalize(before)):
            is_asserted = False
        if sought in normalize(sentence) and is_counterfactual(sentence, before, question):
            continue
        is_offered = bool(_OFFERS.search(sentence) or (is_offered and len(sentence.split()) < 6))
        # Normalizing may drop the punctuation that doubts are told by.
        wordings = (plain(sentence), sentence, normalize(sentence))
        for words, part in product(wordings, (phrase, sought)):
            if place := last_place(part.casefold(), words.casefold()):
                if sought not in normalize(sentence):
                    break
                words, (start, end) = words.casefold(), place
                if is_negated(words, start, end):
                    is_asserted = False  # What is said last stands.
                elif not (is_offered or _is_doubted(words, start, end, question)):
                    is_asserted = True
                break
    return is_asserted


def _is_doubted(words: str, start: int, end: int, question: Question) -> bool:
    if words[start:end] == "no" and (_DETERMINES.match(words, start) or withdraws(words)):
        return True  # As in "no idea".
    if is_denied(words, end, question) or REFUSAL.search(words[:start].rpartition("but ")[2]):
        return True
    return is_hedged(words, start, end) or is_question(words[end:])


def is_denied(words: str, end: int, question: Question) -> bool:
    """Whether what was asked is denied of the name that ends at `end`: "Ann did not write it"."""
    if question.is_negative or not (denial := _DENIED.match(words, end)):
        return False
    rest = re.split(r"[,;]", words[denial.end() :])[0]
    return bool(re.fullmatch(r"(?: \w+)?(?: it| that)?\W*", rest) or question.share_in(rest))


class _Passage(Form[None]):
    def alone(self, text: str) -> None:
        """A passage is found by what is around it."""

    def stated(self, clause: str) -> Answer[None] | None:
        is_preamble = re.match(r"(?i)\W*(?:let\b|as follows|based on|not\b|\Z)|[-*•] |1\. ", clause)
        return None if is_preamble else Answer(clause, None)

    def concluded(self, sentence: str, is_last: bool) -> Answer[None]:
        return Answer(sentence, None)

    def unmarked(self, reply: str) -> None:
        """The whole reply is searched."""


def passage(reply: str, prompt: str) -> str:
    """The answer that is stated last, or the whole reply if it has no marker."""
    try:
        return read_answer(reply, _Passage(prompt)).text
    except NotStated:
        return reply


def ungrouped(text: str) -> str:
    """As plain text, and with 1,000 written as 1000."""
    return re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", plain(text))
