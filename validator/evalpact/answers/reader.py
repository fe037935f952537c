"""The one reader: which of the things that a reply says is its answer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Generic, Literal, TypeVar

from attrs import evolve, field, frozen

from evalpact.answers import afterthoughts
from evalpact.answers.doubts import REFUSAL, NoAnswer, is_hedged, is_negated, is_question
from evalpact.answers.markup import boxes, plain, straight, unstruck
from evalpact.answers.question import Question
from evalpact.answers.sentences import end_of, lead_in, sentences
from evalpact.answers.statements import Statement, marker_pattern, statements
from evalpact.answers.words import pattern

T = TypeVar("T")

MOST_CHARACTERS = 20_000
"""Of a reply's end, which is where its answer is looked for."""
_MOST_STATEMENTS = 20
_LOOK_BACK = 6
"""Sentences from the end, for a plain conclusion."""

_ASIDE = pattern(r"\W*{aside}")
_UNFINISHED = re.compile(
    r"\W*(?:(?:now|next|then|first),? )?(?:let(?:'s| us| me)|(?:we|I)(?: still)? (?:need to|must"
    r"|will|have to))\b|.*:\W*\Z",
    re.IGNORECASE,
)
_RECONSIDERS = re.compile(
    r"\W*(?:or\b|maybe|perhaps|(?:(?:but|al)?(?:though)?|however,) ?it "
    r"(?:could|might|may)|alternatively,? (?:it|the answer))|.*\banswer\b"
    r"|.*\b(?:also|equally) (?:be )?(?:possible|correct|right|valid|acceptable)"
    r"|.*\b(?:correct|right|valid),? (?:too|as well)",
    re.IGNORECASE,
)
_GOES_AHEAD = re.compile(r"(?i)\b(?:but|however|still|assum\w+|guess|estimate|so|therefore)\b|=")
_GIVES_UP = re.compile(r"\bI (?!.*\b(?:exact|precise|certain|sure|more|further|but))")
_OR = re.compile(r"(?i)\W*or,? (?:maybe|perhaps|possibly|is it|it could|\S+\Z)")
_GIVES = pattern(r"(?:\A|[=:,]|\b(?:is|be|get|gives|meant?|so|to|with)|'s|{pause}|[是为])\W*\Z")
_SUPPOSES = re.compile(
    r"\b(?:if|whether|suppose|assume|assuming|unless)(?: that)?(?: \w+){0,2} \Z", re.I
)
_BETWEEN_BOXES = re.compile(r"(?:[\s$,;/*-]|\\[][()]|\\q?quad|\\text|[{}]|\band\b|\bor\b)*")


@frozen
class Answer(Generic[T]):
    text: str
    """As the reply has it, without markup."""
    value: T
    found: Literal["alone", "marked", "prose"] = field(default="prose", eq=False)


@frozen
class Mention(Generic[T]):
    start: int
    end: int
    value: T


class Form(ABC, Generic[T]):
    """What an answer looks like. Each method gives None for text that holds none."""

    markers = marker_pattern(r"^[*_ ]*(?-i:A)[*_]*:(?=[^\n]*\s*\Z| *\S+ *$(?!\s*[*_]*B\b))")

    def __init__(self, prompt: str = "") -> None:
        self.question = Question(prompt)

    @abstractmethod
    def alone(self, text: str) -> Answer[T] | None:
        """The answer, if the text is that and no more."""

    @abstractmethod
    def stated(self, clause: str) -> Answer[T] | None:
        """The answer in what follows a marker."""

    @abstractmethod
    def concluded(self, sentence: str, is_last: bool) -> Answer[T] | None:
        """The answer in a sentence near the reply's end."""

    def opening(self, reply: str) -> tuple[Answer[T], int] | None:
        """An answer that comes first and is then explained, with where it ends."""
        end = end_of(reply, 0)
        following = sentences(reply[end : end + 400])
        if not following or self.alone(following[0]) or is_question(reply[:end]):
            return None
        answer = self.alone(reply[:end])
        return (evolve(answer, found="alone"), end) if answer else None

    def corrected(self, text: str) -> Answer[T] | None:
        """The answer that a second thought puts in the place of the first, if it gives one."""
        for sentence in reversed(_without_asides(sentences(text))):
            words = plain(sentence)
            ends = [each for each in self.mentions(words) if len(words[each.end :].split()) < 5]
            is_given = any(_GIVES.search(words, 0, each.start) for each in ends)
            concludes = afterthoughts.CONCLUDES.match(words) or self.question.share_in(words)
            if is_given or (ends and concludes):
                return self.concluded(sentence, is_last=True)
        return None

    def unmarked(self, reply: str) -> Answer[T] | None:
        """The answer in a reply that has no marker."""
        return conclusion(reply, self)

    def mentions(self, sentence: str) -> Sequence[Mention[T]]:
        """Each candidate in a plain sentence."""
        return ()


def read_answer(reply: str, form: Form[T]) -> Answer[T]:
    """Raises NoAnswer. The reply has no inline reasoning."""
    text = unstruck(straight(reply)).strip()
    if answer := form.alone(text):
        return evolve(answer, found="marked" if form.markers.match(text) else "alone")
    first, text = form.opening(text), text[-MOST_CHARACTERS:]
    for statement in islice(statements(text, form.markers), _MOST_STATEMENTS):
        rest = text[statement.end :]
        if _is_conditional(statement, text):
            continue
        if answer := _stated(statement, text, form):
            return _unless_changed(answer, rest, form)
        if REFUSAL.search(plain(text[statement.start : statement.end])):
            return _required(conclusion(rest, form), "declines to answer")
    if first:
        return _unless_changed(first[0], text[first[1] :], form)
    return _required(form.unmarked(text), "states none")


def _is_conditional(statement: Statement, text: str) -> bool:
    end = end_of(text, statement.start)
    return afterthoughts.is_conditional(
        plain(lead_in(text, statement.start) + text[statement.start : end])
    )


def _required(answer: Answer[T] | None, why: str) -> Answer[T]:
    if answer is None:
        raise NoAnswer(f"the reply {why}")
    return answer


def _stated(statement: Statement, text: str, form: Form[T]) -> Answer[T] | None:
    lead = plain(lead_in(text, statement.start)).rstrip("$") + " "
    if _SUPPOSES.search(lead) or not (answer := form.stated(statement.clause)):
        return None
    # Of what comes before a marker, only its own clause can cast doubt on it.
    lead = re.split(r"[,;]", lead)[-1]
    tail = text[statement.end : end_of(text, statement.end)] if statement.is_boxed else ""
    sentence = lead + plain(tail.lstrip("$"))
    if is_negated(sentence, len(lead), len(lead)):
        return None
    if is_hedged(sentence, len(lead), len(lead)) or _in_a_list(statement, answer, text, form):
        raise NoAnswer("the reply hedges")
    return evolve(answer, found="marked")


def _in_a_list(statement: Statement, answer: Answer[T], text: str, form: Form[T]) -> bool:
    before = text[max(statement.start - 400, 0) : statement.start]
    return statement.is_boxed and any(
        _BETWEEN_BOXES.fullmatch(before, end)
        and (other := form.stated(content))
        and other.value != answer.value
        for _, end, content in boxes(before)
    )


def _unless_changed(answer: Answer[T], rest: str, form: Form[T]) -> Answer[T]:
    """The answer, unless what follows it takes it back, doubts it or gives up."""
    turn = afterthoughts.afterthought(rest)
    if turn and turn.withdraws:
        return _required(conclusion(turn.text, form), "withdraws its answer")
    for place, sentence in enumerate(map(plain, sentences(rest))):
        if _gives_up(sentence):
            raise NoAnswer("the reply declines to answer")
        if place == 0 and _OR.match(sentence):
            raise NoAnswer("the reply hedges")
        if _RECONSIDERS.match(sentence) or afterthoughts.SECOND_THOUGHT.match(sentence):
            for each in () if afterthoughts.is_conditional(sentence) else form.mentions(sentence):
                doubts = is_negated if each.value == answer.value else is_hedged
                if doubts(sentence, each.start, each.end):
                    raise NoAnswer("the reply doubts its answer")
    return (turn and form.corrected(turn.text)) or answer


def _without_asides(found: list[str]) -> list[str]:
    """A check or a note runs on until a sentence concludes again."""
    kept: list[str] = []
    is_aside = False
    for sentence in found:
        if kept and _ASIDE.match(sentence):
            is_aside = True
        elif not is_aside or re.match(r"(?i)\W*(?:therefore|thus|hence)\b", sentence):
            kept.append(sentence)
            is_aside = False
    return kept


def conclusion(text: str, form: Form[T]) -> Answer[T] | None:
    """The answer in the last sentence that has one."""
    said = _without_asides(sentences(text))
    found = [
        sentence
        for before, sentence in list(pairwise(["", *said]))[-_LOOK_BACK:]
        if not afterthoughts.is_counterfactual(plain(sentence), before, form.question)
    ]
    for place, sentence in enumerate(reversed(found)):
        words = plain(sentence)
        if REFUSAL.search(re.split(r"\bbut\b", words)[-1]):
            raise NoAnswer("the reply declines to answer")
        if is_question(words) and (form.mentions(words) or not re.search(r"\byou", words)):
            raise NoAnswer("the reply ends in a question")
        if answer := form.concluded(sentence, is_last=place == 0):
            before = found[-place - 2 : -place - 1]
            other = form.alone(before[0]) if before and form.alone(sentence) else None
            if other and other.value != answer.value and not before[0].endswith((".", ":")):
                raise NoAnswer("the reply lists several")
            if before and _gives_up(plain(before[0])) and not _GOES_AHEAD.search(words):
                raise NoAnswer("the reply declines to answer")
            return answer
        if _UNFINISHED.match(words) or afterthoughts.withdraws(words):
            break
    return None


def _gives_up(sentence: str) -> bool:
    return bool(_GIVES_UP.search(sentence) and REFUSAL.search(sentence))


def asserted(sentence: str, mentions: Sequence[Mention[T]]) -> list[Mention[T]]:
    """The mentions that are not negated. Raises NoAnswer if one is hedged, or none is left."""
    kept = [each for each in mentions if not is_negated(sentence, each.start, each.end)]
    if any(is_hedged(sentence, each.start, each.end) for each in kept):
        raise NoAnswer("the reply hedges")
    if mentions and not kept:
        raise NoAnswer("the reply only says what the answer is not")
    return kept
