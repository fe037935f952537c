"""An option as the answer."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from attrs import evolve

from evalpact.answers.afterthoughts import afterthought, is_conditional, withdraws
from evalpact.answers.doubts import REFUSAL, NoAnswer, is_hedged, is_negated, is_question
from evalpact.answers.markup import bold, narrow, plain
from evalpact.answers.options import JOINS, PICKS, SURE, Options, is_word
from evalpact.answers.reader import Answer, Form, Mention, asserted, conclusion
from evalpact.answers.search import is_denied
from evalpact.answers.sentences import end_of, sentences
from evalpact.answers.statements import marker_pattern

_IS_RIGHT = re.compile(
    r"(?i)(?:[.:,]? [^.;]{0,80}?)?? (?:is|would be|seems(?: to be)?|appears to be)(?: therefore)? "
    r"(?:(?:the|my) (?:\w+ )?(?:correct|right|best|closest|answer|most \w+)\b|correct\b|right\W*\Z)"
    r"|.{0,200}(?:[-–—:.(] ?(?:correct|yes)|[✓✔✅])\W*\Z"
)
_DENIES = re.compile(r"(?i)\b(?:wrong|incorrect|not (?:correct|right|the answer)|ruled out)\b")
_EXPLAINS = re.compile(r"(?i)\b(?:other|incorrect|wrong|explanation|why|reason|here's|because)")
_IS = re.compile(r"\b(?:is|are|be|was|were|[Ii]t's)(?: approximately| about)?:? |[=≈] ")
_PLANS = re.compile(r"(?i)(?:let|to|first|we|if)\b|.*[:?]\Z|.*\bI (?:can't|cannot|don't)")
_PREAMBLE = re.compile(
    r"(?i)(?:between|of|out of|among) [^,]*,|.*, (?:so|which leaves|leaving)(?= \(?\w\)?\.?\Z)"
)
_OFFERS = re.compile(
    r"(?i)(?:I think|I believe|I'd say|it's|it is|the \w+ option,)(?: \S+){1,3}(?:,|\Z)"
)
_SEVERAL = "the reply gives several options"


def _words(text: str) -> str:
    words = narrow(plain(re.sub(r"```\w*\n", "", text)))
    return re.sub(r"\A(?:[#• ]|[>-](?![\d.$√π(]))+|\[(?=\[\w\]\])|(?<=\[\[\w\])\]", "", words)


def _answer(label: str | None) -> Answer[str] | None:
    return None if label is None else Answer(label, label)


class ChoiceForm(Form[str]):
    markers = marker_pattern(
        r"\b(?:correct|right|best|final|my|most (?:appropriate|accurate|suitable|likely)) "
        r"(?:option|choice|statement|response|letter|one)(?: [^.:\n]{0,80}?)??[*_]*"
        r"(?::| is\b| would be)|故选|应选"
        r"|\bI(?:'ll|'d| will| would)? (?:choose|pick|select|go with|am going with)\b"
    )

    def __init__(self, texts: Mapping[str, str], prompt: str = "") -> None:
        super().__init__(prompt)
        self._options = Options(texts)

    def label(self, text: str) -> Answer[str] | None:
        """The answer, if the text is a bare label in any letter case."""
        return _answer(self._options.by_label(text))

    def alone(self, text: str) -> Answer[str] | None:
        if (answer := self.label(text)) or len(text) > 2000:
            return answer
        words = _words(text)
        if "\n" in words:
            return None
        found = self._options.leading(words)
        if found and not words[found.end :].strip(".:。"):
            return _answer(found.value)
        return _answer(self._options.by_text(words))

    def stated(self, clause: str) -> Answer[str] | None:
        words = re.sub(rf"\A{SURE}(?=\S)", "", _words(clause))
        if answer := self.alone(clause) or self.alone(words):
            return answer
        if found := self._options.leading(words):
            return self._led_by(found, words)
        if REFUSAL.search(words):
            return None
        if kept := [m for m in self.mentions(words) if not is_negated(words, m.start, m.end)]:
            return self._picked(words, kept)
        return _answer(self._options.by_text(re.split(r", (?!or)| because ", words)[0]))

    def opening(self, reply: str) -> tuple[Answer[str], int] | None:
        end = end_of(reply, 0)
        words = _words(reply[:end])
        if not (found := self._options.leading(words, set_off=True)):
            return super().opening(reply)
        lines = reply[end:].splitlines()
        item = next((n for n, line in enumerate(lines) if self._item(line)), None)
        is_list = item is not None and not _EXPLAINS.search("\n".join(lines[:item]))
        if is_list or _DENIES.search(words, found.end):
            return None
        answer = self._led_by(found, words)
        return (evolve(answer, found="alone"), end) if answer else None

    def concluded(self, sentence: str, is_last: bool) -> Answer[str] | None:
        if is_last and (answer := self.alone(sentence)):
            return answer
        words = _words(sentence)
        if found := self.mentions(words):
            stressed = [] if self._item(sentence) else map(self.alone, bold(sentence))
            return self._picked(words, found, {each.value for each in stressed if each})
        for verb in _IS.finditer(words) if is_last else ():
            if label := self._options.by_text(words[verb.end() :]):
                asserted(words, [Mention(verb.end(), len(words), label)])
                return _answer(label)
        return None

    def unmarked(self, reply: str) -> Answer[str] | None:
        """An option that is called right stands against later remarks on the others."""
        said = [_words(each) for each in sentences(reply)[-100:]] or [""]
        said[1:] = [each for each in said[1:] if not is_conditional(each)]
        if REFUSAL.search(said[-1]) or is_question(said[-1]) or withdraws(said[-1]):
            return conclusion(reply, self)
        with suppress(NoAnswer):
            last = None if self._item(said[-1]) else self.mentions(said[-1])
            if last and (answer := self._picked(said[-1], last)):
                return answer
        right = {label for words in said for label in self._called_right(words)}
        if len(right) == 1:
            return _answer(right.pop())
        items = [self._item(line) for line in reply.splitlines() if line.strip()]
        if right or (len(set(items) - {None}) > 1 and items[-1]):
            raise NoAnswer("the reply goes through the options and picks none")
        return self._named(said) or conclusion(reply, self)

    def _named(self, said: list[str]) -> Answer[str] | None:
        """The one option that the first or last sentence names in the question's own words."""
        ends = [said[0], said[-1]] if len(said) < 7 else said[-1:]
        if afterthought("\n".join(said)):
            ends = said[-1:]
        labels = set()
        for words in (e for e in ends if self.question.is_taken_up(e) or _OFFERS.match(e)):
            found = self._options.named_in(words)
            if any(is_hedged(words, m.start, m.end) for m in found) or _PLANS.match(words):
                return None
            labels |= {
                m.value
                for m in found
                if not (is_negated(words, m.start, m.end) or is_denied(words, m.end, self.question))
            }
        labels |= {m.value for words in said for m in self.mentions(words) if labels}
        return _answer(labels.pop()) if len(labels) == 1 else None

    def mentions(self, sentence: str) -> Sequence[Mention[str]]:
        return self._options.mentions(sentence)

    def _led_by(self, found: Mention[str], words: str) -> Answer[str] | None:
        """A clause that starts with a label, and may go on about it."""
        rest = words[found.end :]
        named = self._options.by_text(rest.lstrip(".:) -–—"))
        if named and named != found.value:
            raise NoAnswer(f"the reply gives label {found.value} with the text of {named}")
        if is_negated(words, 0, found.end):
            return None
        for other in self.mentions(words):
            span, between = (other.start, other.end), words[found.end : other.start]
            if other.start < found.end or other.value == found.value or is_negated(words, *span):
                continue
            is_item = between.endswith(", ") and self._item(words[other.start :])
            if JOINS.match(between) or is_hedged(words, *span) or is_item:
                raise NoAnswer(_SEVERAL)
        if rest.lstrip().startswith("?"):
            raise NoAnswer("the reply hedges")
        return _answer(found.value)

    def _picked(
        self, words: str, found: Sequence[Mention[str]], stressed: Collection[str] = ()
    ) -> Answer[str] | None:
        """The option that a sentence picks, and does not only mention."""
        found = asserted(words, _after_preamble(words, found))
        picked = {
            each.value
            for each in found
            if each.value in stressed
            or is_word(each.value)
            or _IS_RIGHT.match(words, each.end)
            or PICKS.search(words, max(each.start - 80, 0), each.start)
            or (each.start > 0 and not words[each.end :].strip(".)"))
        }
        is_list = any(
            a.value != b.value and JOINS.match(words[a.end : b.start]) for a, b in pairwise(found)
        )
        if is_list or len(picked) > 1:
            raise NoAnswer(_SEVERAL)
        return _answer(picked.pop() if picked else None)

    def _called_right(self, words: str) -> Iterator[str]:
        found = [m for m in self.mentions(words) if not is_negated(words, m.start, m.end)]
        for each in found:
            is_doubted = is_hedged(words, each.start, each.end) or is_question(words)
            if _IS_RIGHT.match(words, each.end) and not is_doubted:
                yield from (other.value for other in found)

    def _item(self, line: str) -> str | None:
        """The label of a line in a list of the options."""
        found = self._options.leading(_words(line[:200]).lstrip("* "), set_off=True)
        return found.value if found else None


def _after_preamble(words: str, found: Sequence[Mention[str]]) -> Sequence[Mention[str]]:
    """In "Of A and B, B is best", the first two are no picks."""
    preamble = _PREAMBLE.match(words)
    return [each for each in found if each.start >= preamble.end()] if preamble else found
