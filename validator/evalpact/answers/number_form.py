"""A number as the answer."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

from attrs import field, frozen

from evalpact.answers.doubts import REFUSAL, NoAnswer, is_bounded, is_negated
from evalpact.answers.markup import bold, narrow, plain
from evalpact.answers.number_words import spelled_numbers_in
from evalpact.answers.numbers import LONGEST, SCALES, Number, currency_of, numbers_in
from evalpact.answers.reader import Answer, Form, Mention, asserted
from evalpact.answers.sentences import end_of, sentences


@frozen
class Amount:
    value: Fraction | None
    is_percent: bool = False
    currency: str = field(default="", eq=False)
    """Its sign, which is ¢ for cents and pence, if the text names one."""


Found = Mention[Amount]

_MOST_NUMBERS = 40
"""Of one sentence, from its end."""
_NOISE = re.compile(r"<<[^<>\n]*>>|\[\d+\]|\A\W*(?:(?i:step) \d+[:.]|\d\d?[.)] (?=\D))")
_EQUALS = re.compile(r"(?<![<>!])[=≈]|\bequals\b")
_BRACKETS = re.compile(r"(?<=\s)\((?:[^()]|\([^()]*\))*\)")
_REASON = re.compile(
    r"(?i)\b(?:because|since|which|if|when|assuming|given that|as there|after|while|leaving"
    r"|by \w+ing)\b"
    r"(?:(?!,\D|\b(?:then|so)\b).)*"
)
_JOINED = re.compile(
    r"(?i)(?: [^\W\d]+)?\s*(?:[,;/、–—~-]|,? ?(?:and|to|through|und|bis|et|à|和|到|至))\s*\Z"
    r"|\s*\Z"
)
_OPERATOR = re.compile(r"(?: ?[^\W\d]+)? ?[-+−×x*/÷] ?\(?\Z")
_DAY = re.compile(
    r"\b(?:\d\d?(?:st|nd|rd|th)? (?:of )?)?(?:(?:Jan|Febr)uary|March|April|May|Ju(?:ne|ly)|August"
    r"|(?:Septem|Octo|Novem|Decem)ber)(?: \d\d?(?:st|nd|rd|th)?\b)?"
)
_SO = re.compile(r", (?:and )?(?:so|therefore|thus|hence)\b")
_SETTING = re.compile(
    r"(?i)\b(?:in|for|after|per|over|with|from|at|on|by|during|within|across|among|into|each|every"
    r"|all|the|these|those|his|her|their|(?<!total )(?<!profit )(?<!cost )of|step|day|week)"
    r" \Z"
)
_ABOUT = re.compile(r"(?i)[\s\"'(\[{~≈]*(?:(?:about|approximately|exactly|roughly|around) )?")
_UNIT = (
    r"(second|minute|hour|day|week|month|year|cent|dollar|inch|feet|foot|yard|mile|gram|ounce"
    r"|pound|[kcm]?m|k?g|lb|met(?:er|re))(?:e?s)?\b"
)
_EXPLAINS = re.compile(
    r"(?i)\W*(?:here(?:'s| is| are) (?:why|how|the|a|my)\b.{0,40}|(?:\w+[ -]){0,3}(?:explanation"
    r"|breakdown|reasoning|working|steps|calculation)s?[*_]*(?::.*)?"
    r"|(?:that|this)(?:'s| is) because.*)\Z"
)
_RESTATED = re.compile(rf"(?i) ?(?:{_UNIT})?,? \(?or (?:about |approximately )?\Z")


class NumberForm(Form[Amount]):
    """The question tells a number that was given from one that was worked out."""

    def __init__(self, decimal_mark: str = ".", question: str = "") -> None:
        super().__init__(question)
        self._mark = decimal_mark

    def alone(self, text: str) -> Answer[Amount] | None:
        if len(text) > LONGEST:
            return None
        words = narrow(plain(text)).rstrip(".。").strip("\"'")
        found = self.mentions(words)
        if len(found) == 1 and found[0].start == 0 and not words[found[0].end :].strip("$€£¥ "):
            return _answer(words, found[0]) if found[0].value.value is not None else None
        return None

    def stated(self, clause: str) -> Answer[Amount] | None:
        words = _NOISE.sub("", narrow(plain(clause)))
        found = self.mentions(words)
        if not found or all(is_negated(words, each.start, each.end) for each in found):
            return None
        if REFUSAL.search(words):
            raise NoAnswer("the reply declines to answer")
        words, found = self._settled(words, found)
        leads = _ABOUT.fullmatch(words, 0, found[0].start)
        if leads and not (len(found) > 1 and _is_between(_OPERATOR, words, *found[:2])):
            return self._whole(words, found, found[0])
        return self._chosen(clause, words, found)

    def opening(self, reply: str) -> tuple[Answer[Amount], int] | None:
        end = end_of(reply, 0)
        first, rest = reply[:end], sentences(reply[end : end + 4000])
        is_explained = rest and (_EXPLAINS.match(rest[0]) or re.match(r"[-*•] ", rest[0]))
        if is_explained and self.question.is_taken_up(first) and not self._ends_anew(reply):
            with suppress(NoAnswer):
                if answer := self.concluded(first, is_last=False):
                    return answer, end
        return super().opening(reply)

    def concluded(self, sentence: str, is_last: bool) -> Answer[Amount] | None:
        words = _NOISE.sub("", narrow(plain(sentence)))
        if re.search(r"(?i)\b(?:what|which) year\b", self.question.asking):
            words = _DAY.sub("", words)
        found = self.mentions(words) if is_last else self._figures(words)
        if not is_last and all(each.value.value in self._given for each in found):
            return None
        return self._chosen(sentence, *self._settled(words, found)) if found else None

    def unmarked(self, reply: str) -> Answer[Amount] | None:
        # Where a reply has digits, "these two methods" is not its answer.
        form = _InDigits(self._mark, self.question.prompt) if re.search(r"\d", reply) else self
        return Form.unmarked(form, reply)

    def mentions(self, sentence: str) -> Sequence[Found]:
        return self._figures(sentence) or [
            Mention(each.start, each.end, _amount(sentence, each))
            for each in spelled_numbers_in(sentence)
        ]

    def _ends_anew(self, reply: str) -> bool:
        last = "".join(sentences(reply[-2000:])[-1:])
        return bool(self.question.share_in(last) or re.search(r"(?i)=|total", last))

    def _figures(self, words: str) -> list[Found]:
        units = self._units if re.search(r"\d\W?[^\W\d]", words) else ()
        return [
            Mention(each.start, each.end, _amount(words, each))
            for each in numbers_in(words, self._mark, units)
        ][-_MOST_NUMBERS:]

    @cached_property
    def _units(self) -> set[str]:
        asked = re.findall(
            r"(?:\bhow many |\bin |多少)([a-z]+?(?=s?\b)|\w)", self.question.prompt.lower()
        )
        is_molar = re.search(r"(?i:molar|concentration)|\d M\b", self.question.prompt)
        return (SCALES.keys() & asked) | ({"M"} if is_molar else set())

    @cached_property
    def _given(self) -> set[Fraction | None]:
        words = narrow(plain(self.question.prompt[-5000:]))
        found = [*numbers_in(words, self._mark), *spelled_numbers_in(words)]
        return {each.value for each in found} - {None}

    def _settled(self, words: str, found: Sequence[Found]) -> tuple[str, Sequence[Found]]:
        """The numbers that the sentence asserts. "2 hours, or 120 minutes" is one of them."""
        for first, second in pairwise(found):
            if joint := _RESTATED.match(words[first.end : second.start]):
                unit = re.match(rf"(?i) ?{_UNIT}", words[second.end :])
                converts = unit and (joint[1] != unit[1] if joint[1] else unit[1] == "cent")
                if converts or _is_same(first.value, second.value):
                    is_asked = unit and f"many {unit[1].lower()}" in self.question.prompt.lower()
                    kept = words[second.start :] if is_asked else words[first.start : first.end]
                    words = words[: first.start] + kept
                    found = self.mentions(words)
                    break
        said = asserted(words, [m for m in found if not _is_operand(words, found, m)])
        return words, [m for m in found if m in said or _is_operand(words, found, m)]

    def _chosen(self, sentence: str, words: str, found: Sequence[Found]) -> Answer[Amount]:
        """Each rule narrows the candidates, unless it would leave none."""
        stressed = {m.value for each in bold(sentence) for m in self.mentions(narrow(plain(each)))}
        aside = [each.span() for p in (_BRACKETS, _REASON) for each in p.finditer(words)]
        equals = [each.end() for each in _EQUALS.finditer(words)]
        results = {next((m for m in found if m.start >= end), None) for end in equals}
        outside = {m for m in found if not any(start <= m.start < end for start, end in aside)}
        last_result = [m for m in found if m in results and m in outside][-1:]
        rules: list[Callable[[Found], object]] = [
            lambda m: m.value in stressed,
            lambda m: not _is_operand(words, found, m),
            lambda m: m in last_result,
            lambda m: _SO.search(words, 0, m.start),
            lambda m: m.value.value not in self._given,
            lambda m: m in outside,
            lambda m: not _SETTING.search(words, 0, m.start),
            lambda m: m in results,
            lambda m: words[m.start] in "$€£¥₹" and "how much" in self.question.asking.lower(),
        ]
        left = list(found)
        for rule in rules:
            left = [each for each in left if rule(each)] or left
        if len({each.value for each in left}) > 1:
            raise NoAnswer("the reply ends on several numbers")
        return self._whole(words, found, left[-1])

    def _whole(self, words: str, found: Sequence[Found], one: Found) -> Answer[Amount]:
        """Raises NoAnswer if the number is only a part of what was said."""
        if one.value.value is None or _is_operand(words, found, one):
            raise NoAnswer("the reply's answer is not one number")
        for pair in pairwise(found):
            is_rival = one in pair and pair[0].value != pair[1].value
            if is_rival and _is_between(_JOINED, words, *pair):
                raise NoAnswer("the reply gives several numbers, or a range")
        if is_bounded(words, one.start, self.question.asking):
            raise NoAnswer("the reply gives only a bound")
        return _answer(words, one)


class _InDigits(NumberForm):
    def mentions(self, sentence: str) -> Sequence[Found]:
        return self._figures(sentence)


def _amount(words: str, number: Number) -> Amount:
    return Amount(number.value, number.is_percent, currency_of(words, number.start, number.end))


def _is_same(first: Amount, second: Amount) -> bool:
    return (
        len({(a.value or 0) / Fraction(100 if a.is_percent else 1) for a in (first, second)}) == 1
    )


def _is_between(pattern: re.Pattern[str], words: str, first: Found, second: Found) -> bool:
    return bool(pattern.match(words[first.end : second.start]))


def _is_operand(words: str, found: Sequence[Found], one: Found) -> bool:
    pairs = (pair for pair in pairwise(found) if one in pair)
    return any(_is_between(_OPERATOR, words, *pair) or _is_sum(words, *pair) for pair in pairs)


def _is_sum(words: str, first: Found, second: Found) -> bool:
    return words[second.start] in "+-−" and not words[first.end : second.start].strip()


def _answer(words: str, found: Found) -> Answer[Amount]:
    return Answer(words[found.start : found.end].strip(), found.value)
