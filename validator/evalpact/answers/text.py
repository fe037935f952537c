"""Text as the answer: a bare or marked one is compared, and prose is searched for the gold."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from evalpact.answers import dates
from evalpact.answers.afterthoughts import afterthought, is_counterfactual
from evalpact.answers.doubts import REFUSAL, is_bounded, is_hedged, is_negated
from evalpact.answers.json_text import canonical
from evalpact.answers.markup import layers, plain, straight, uncited
from evalpact.answers.question import stems
from evalpact.answers.reader import MOST_CHARACTERS, Answer, Form
from evalpact.answers.search import is_denied, is_whole
from evalpact.answers.sentences import end_of, sentences
from evalpact.answers.words import pattern

_MOST_MENTIONS = 20
_SMALL = pattern(r"{small}|(?-i:[\u0e00-\u109f\u3040-\u9fff\uac00-\ud7af])")
_COURTESY = pattern(r"\W*{courtesy}")
_YES_OR_NO = pattern(r"[*_]*({yes_or_no})[*_]*(?:[,.;!]| ?[-–—] |—|\Z)")
_PREAMBLE = pattern(r"[*_ ]*(?:{preamble}|\Z)|[-*•] \w|1\. ")
_REASON = re.compile(r" \(| [-–—] |—")
_MAYBE = pattern(r"{maybe}|{wrong}")
_BUT = re.compile("but |though ")
_JOINT = re.compile(r"(?<=[^\W\d]{2})[ -](?=[^\W\d]{2})")
_RANGE = re.compile(r"(?i)(?<![-\w])\d{1,3} ?[-–] ?\d+(?![-\w])|(?<=between )\d{1,3} and \d+")
_GROUPING = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_ITEM = re.compile(r" *(?:[-*•]|\w\w?[.)]) ")
_OFFERS = pattern(r"\b(?:options|choices|candidates|possibilities|could be|one of)\b[^.]*:\W*\Z")
_NAME = r"(?:the )?[^\s,;:]+(?: [^\s,;:]+)?"
_PROPER = r"(?:the )?\b[A-Z\d][\w'-]*(?: [A-Z][\w'-]*){0,3}"
_ALTERNATIVES = re.compile(rf"(?:, {_PROPER}){{1,20}},? or {_PROPER}\W*\Z")
_PAIR = re.compile(rf"(?:\A|\b(?:is|was|are|were) |'s |: )({_PROPER}) and ({_PROPER})\W*\Z")
_BARE_LIST = re.compile(rf"{_NAME}(?:(?:[,;/] ?|\n){_NAME}){{2,}}|\w+(?: \w+)?\n\w+(?: \w+)?")
_WEAK = pattern(r"{yes_or_no}|{small}|\(\w\)|(?-i:[a-z])")
"""What prose holds for many reasons, so that it must be set apart to be the answer."""
_LABELS = (pattern("{yes_or_no}"), re.compile(r"\([A-Z]\)|\b(?![AI] [a-z]|I')[A-Z]\b"))
_SET_BEFORE = pattern(
    r"(?:\A|[:是]|\b(?:{is}|was|were|in|so|therefore|thus|called)|'s),?(?: the| an?)?\W*\Z"
)
_SET_AFTER = pattern(r"[\"')]*(?:[.,;!。]|\Z| \(| because\b)")
_OTHER = pattern(
    r"(?:(?-i:{name_prefix}) |(?<!none other) than |, (?:north|south|east|west) of "
    r"|\b(?:anti|ex|semi|un)-|\w_)\Z"
)
_ASIDE = re.compile(r'"[^"]{9,}"|, (?:which|who) [^,]*,|(?:, | \()or [a-z ]+[,)](?= [a-z])')
"""A quotation, a relative clause or a gloss. Its doubts are not about the rest of the sentence."""


class TextForm(Form[str]):
    """Finds the part of a reply that holds its answer, and whether that gives one of `golds`.

    With `is_exact` the gold must be the answer, and otherwise it need only be said.
    """

    def __init__(
        self, golds: Sequence[str], normalize: Callable[[str], str], prompt: str, *, is_exact: bool
    ) -> None:
        super().__init__(prompt)
        self._golds = {normalize(each): straight(each) for each in golds}
        self._normalize, self._is_exact = normalize, is_exact

    def equal(self, text: str) -> str | None:
        """The text as it equals a gold. A wrapper, such as a quote, may be a part of the gold."""
        wordings = layers(text)
        wordings += layers(plain(wordings[-1]))
        return next((each for each in wordings if self._normalize(each) in self._golds), None)

    def alone(self, text: str) -> Answer[str] | None:
        inner = layers(text)[-1]
        is_json = canonical(inner) is not None and not self.markers.search(inner)
        is_symbols = is_json or not re.search(r"\w", inner)
        is_bare = is_symbols or self.equal(text) is not None or self._is_phrase(text)
        return self._answer(text) if is_bare else None

    def stated(self, clause: str) -> Answer[str] | None:
        if _PREAMBLE.match(clause) and self.equal(clause) is None:
            return None
        return self._answer(clause)

    def opening(self, reply: str) -> tuple[Answer[str], int] | None:
        end = end_of(reply, 0)
        first, rest = reply[:end].strip(), reply[end:]
        if first.endswith("?") or _ITEM.match(first):
            return None
        if (said := _YES_OR_NO.match(first)) and any(map(_YES_OR_NO.fullmatch, self._golds)):
            if is_hedged(first, *said.span(1)):
                return None
            return Answer(said[1], said[1], "alone"), said.end()
        is_heading = first.startswith("#") or first.rstrip("*").endswith(":")
        is_list = reply[end - 1 : end] == "\n" and self._is_phrase(rest.partition("\n")[0] + " ")
        if self.equal(first) is None and (is_heading or not self._is_name(first, rest)):
            return None
        return None if is_list else (Answer(layers(first)[-1], first, "alone"), end)

    def unmarked(self, reply: str) -> Answer[str]:
        return self._answer(reply)

    def corrected(self, text: str) -> Answer[str]:
        return self._answer(text)

    def concluded(self, sentence: str, is_last: bool) -> Answer[str]:
        return self._answer(sentence)

    def given(self, answer: Answer[str]) -> str | None:
        """The words of the answer that give a gold, if any do."""
        text = answer.value[-MOST_CHARACTERS:]
        if (same := self.equal(answer.value)) is not None:
            return same
        if self._is_exact and answer.found != "prose":
            head = layers(plain(_REASON.split(text)[0]))[-1]
            if self._is_phrase(head):
                is_gold = any(self._is_same(_unaccented(head), each) for each in self._golds)
                if not is_gold and self.equal(head) is None:
                    return None
        items = re.sub(f"(?m)^{_ITEM.pattern}|{_GROUPING.pattern}", "", text[:400]).strip(". \n")
        if _BARE_LIST.fullmatch(items) and not _SMALL.search(items) and not dates.readings(items):
            return None
        squeezed = _squeezed(self._normalize(f"{text}\n{plain(text)}"))
        near = [
            gold for sought, gold in self._golds.items() if _squeezed(_stem(sought)) in squeezed
        ]
        return next(filter(None, (self._asserted(gold, text) for gold in near)), None)

    def _answer(self, text: str) -> Answer[str]:
        return Answer(layers(text)[-1], text)

    def _is_phrase(self, text: str) -> bool:
        """Whether the text is a name or a list of words, and not a sentence."""
        words = re.sub(r"(?i)\A(?:an?|the|about) |(?<= )and ", "", plain(text[:400]))
        if not words or "\n" in words or re.search(r"[.!?:] ", words) or _SMALL.search(words):
            return False
        return len(words.split()) <= 3 and not self.question.share_in(words)

    def _is_name(self, first: str, rest: str) -> bool:
        """Whether a first sentence is an answer of its own, which the rest does not take up."""
        is_new = not (_COURTESY.match(first) or stems(first) & stems(rest[:400]))
        stands_out = first.istitle() or rest.startswith("\n")
        return self._is_exact and is_new and stands_out and self._is_phrase(first)

    def _asserted(self, gold: str, text: str) -> str | None:
        """The gold as the text words it, if it is asserted and then not taken back."""
        said = [text] if len(sentences(gold)) > 1 else sentences(text)
        is_echo = self._is_exact and self._is_in_question(gold)
        found, is_offered = None, False
        for place, sentence in enumerate(said):
            words, before = uncited(plain(sentence)), said[place - 1] if place else ""
            is_offered = bool(_OFFERS.search(before) or (is_offered and len(words.split()) < 6))
            if not any(self._places(gold, words)):
                # The gold may hold what looks like a citation, or like markup.
                words = plain(sentence) if any(self._places(gold, plain(sentence))) else sentence
            for start, end in islice(self._places(gold, words), _MOST_MENTIONS):
                clause = _without_asides(words, start, end)
                if is_negated(clause, start, end) and not REFUSAL.search(gold):
                    found = found if not _SET_AFTER.match(words, end) else None
                    continue
                is_doubted = is_offered or self._is_doubted(clause, start, end)
                if is_doubted or is_counterfactual(words, before, self.question):
                    continue
                if self._is_exact and self._is_another(words, start, end):
                    continue
                if _has_rival(words[start:end], text):
                    continue
                is_weak = is_echo or _WEAK.fullmatch(words, start, end)
                picks = is_echo and place == start == 0 and self._picks(words[end:])
                if not is_weak or picks or _is_set_apart(words, start, end):
                    found = words[start:end], place
        if found is None or afterthought("\n".join(said[found[1] + 1 :])):
            return None
        return found[0]

    def _places(self, gold: str, words: str) -> Iterator[tuple[int, int]]:
        """Where the gold stands, in any wording that `normalize` makes the same."""
        sought, words = self._normalize(gold), _unaccented(words) if gold.isascii() else words
        for wording in dict.fromkeys((gold.strip(), sought)):
            for found in _loosely(wording).finditer(words):
                if self._is_same(found[0], sought) and is_whole(words, *found.span()):
                    yield found.span()

    def _is_same(self, words: str, sought: str) -> bool:
        """Whether words are the gold, but for a compound's spaces or a common noun's plural."""
        said = self._normalize(_GROUPING.sub("", words))
        if sought in (said, self._normalize(words)):
            return True
        said, sought = _JOINT.sub("", said), _JOINT.sub("", sought)
        # "Miners" gives miner, but "Adams" is another name than Adam.
        is_plural = words.split()[-1].islower()
        is_same_noun = said == f"{sought}s" or _stem(said) == _stem(sought)
        return len(sought) > 2 and (said == sought or (is_plural and is_same_noun))

    def _is_in_question(self, gold: str) -> bool:
        """Whether the question has the gold, or the prompt offers it beside other answers."""
        prompt = self.question.prompt[-5000:]
        is_offered = any(is_hedged(prompt, *place) for place in self._places(gold, prompt))
        is_rearranged = len(stems(gold)) > 3 and stems(gold) <= stems(self.question.asking)
        return is_offered or is_rearranged or any(self._places(gold, self.question.asking))

    def _picks(self, rest: str) -> bool:
        """Whether what follows a name says of it what the question asks of one or another."""
        said = re.split(r"[,;]| than | and ", rest)[0]
        return " or " in self.question.asking and self.question.share_in(said) > 0

    def _is_another(self, words: str, start: int, end: int) -> bool:
        """Whether a mention is in another name, a thing compared with, or one of two for one."""
        if _OTHER.search(words[:start][-40:]) or re.match(r"_\w|-(?:free|less)\b", words[end:]):
            return True
        pair = _PAIR.search(words)
        return pair is not None and (start, end) in (pair.span(1), pair.span(2))

    def _is_doubted(self, words: str, start: int, end: int) -> bool:
        if _ALTERNATIVES.match(words, end):
            return True
        if is_denied(words, end, self.question) or REFUSAL.search(_BUT.split(words[:start])[-1]):
            return True
        if re.search(r"\d", words[start:end]) and self._is_exact:
            is_limit = is_bounded(words, start, self.question.asking)
            is_range = _RANGE.fullmatch(words, start, end) is None and any(
                each.start() <= start and end <= each.end() for each in _RANGE.finditer(words)
            )
            if is_limit or is_range:
                return True
        if dates.readings(words[start:end]) and dates.is_bound(words, start, end):
            return True
        return is_hedged(words, start, end) or words.endswith(("?", "？"))


def _loosely(gold: str) -> re.Pattern[str]:
    """A pattern for the gold with any punctuation and articles in it, as a singular or a plural."""
    parts = (r"\W?".join(map(re.escape, each)) for each in _stem(gold).split())
    ending = r"(?:e?s\b)?" if re.search(r"[A-Za-z]{3}\Z", gold) else ""
    return re.compile(r"\W{0,4}(?:(?:an?|the) )?".join(parts) + ending, re.IGNORECASE)


def _stem(noun: str) -> str:
    return re.sub(r"(?<=[A-Za-z]{3})(?:(?<=[sxh])e)?(?<!s)s\Z", "", noun)


def _unaccented(text: str) -> str:
    """The text with each accented Latin letter as its base, so that no place in it moves."""
    return re.sub("[À-ɏ]", lambda letter: unicodedata.normalize("NFD", letter[0])[0], text)


def _squeezed(text: str) -> str:
    return re.sub(r"[\W_]", "", _unaccented(text))


def _has_rival(mention: str, text: str) -> bool:
    """Whether the text has another label beside a letter, or a no beside a yes."""
    kind = next((each for each in _LABELS if each.fullmatch(mention)), None)
    return bool(kind and len({each[0].strip("()").lower() for each in kind.finditer(text)}) > 1)


def _is_set_apart(words: str, start: int, end: int) -> bool:
    """Whether a mention is all that follows its verb, as in "It is Paris."."""
    return bool(_SET_BEFORE.search(words[:start][-40:]) and _SET_AFTER.match(words, end))


def _without_asides(words: str, start: int, end: int) -> str:
    """The sentence with each aside that does not hold the mention blanked, so no place moves."""

    def blanked(aside: re.Match[str]) -> str:
        holds = aside.start() < end and start < aside.end()
        is_guess = aside.start() == end and _MAYBE.search(aside[0])
        return aside[0] if holds or is_guess else "~" * len(aside[0])

    return _ASIDE.sub(blanked, words)
