"""What `exact` and `contains` share: reading text, dates, and which failures are sure."""

import re
from collections.abc import Iterator, Sequence
from datetime import date

from evalpact.answers import dates
from evalpact.answers.json_text import canonical
from evalpact.answers.normalize import normalizer
from evalpact.answers.number_words import other_spelling
from evalpact.answers.reader import read_answer
from evalpact.answers.text import TextForm
from evalpact.contract.types import CheckSettings
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner.graders.answer_check import (
    AnswerCheck,
    accepted,
    empty,
    quoted,
    shortened,
    verdict_on,
)

_LETTER = re.compile(r"([A-Z])|\(([A-Z])\)")
_TOKEN_GAP = re.compile(r" (?=[,.;:%)]|'s\b)|(?<=[($]) |(?<=\b[A-Z]\.) (?=[A-Z]\.)")
"""A space that a tokeniser leaves, as in "the Queen 's son", or one between initials."""
_WORD_CHARACTER = re.compile(r"\w")


class TextCheck(AnswerCheck):
    is_exact: bool

    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        steps, as_typed = settings.options["normalize"], self.mode == "whole"
        self.normalize = normalizer(steps, as_typed=as_typed)
        # Punctuation is what brackets and JSON are made of.
        self._as_symbols = normalizer({*steps} - {"punctuation", "articles"}, as_typed=as_typed)
        self.is_literal = bool(settings.options.get("literal"))
        self._order: dates.Order | None = settings.options.get("date_order")
        self._is_final = as_typed or settings.options.get("judge") is False

    async def grade(self, case: Case) -> Verdict | None:
        verdict = await super().grade(case)
        if verdict is None:
            return None
        is_sure = verdict.passed or self._is_sure_failure(verdict, case)
        verdict.decided_by = "rules" if is_sure else "wording"
        return verdict

    def _is_sure_failure(self, verdict: Verdict, case: Case) -> bool:
        reply = case.work.answer
        if self._is_final or not reply.strip():
            return True
        golds = accepted(case.gold)
        # A judge would pass the right answer in a form that the check's keys rule out.
        if self.extract and not self.extract.search(reply):
            return True
        if self.is_literal and all(is_json(each) or dates.readings(each) for each in golds):
            return True
        return verdict.found in ("alone", "marked") and all(map(_is_symbols, golds))

    def compare(self, text: str, case: Case) -> Verdict:
        verdict = self.as_text(text, accepted(case.gold), case)
        if verdict.passed or self.is_literal or self.mode == "whole" or not text.strip():
            return verdict
        for gold in accepted(case.gold):
            days = dates.readings(gold, self._order) or dates.readings(gold)
            for day in sorted(days):
                if again := self._as_day(text, day, case):
                    if len(days) == 1:
                        return again
                    both = " or ".join(map(str, sorted(days)))
                    detail = f"the gold {quoted(gold)} could be {both}, and the reply gives {day}"
                    raise Failure("grader.date-undecided", f"{detail}: set the check's date_order")
        return verdict

    def _as_day(self, text: str, day: date, case: Case) -> Verdict | None:
        """A pass, if the reply gives the day in a spelling of its own."""
        spelled = {found[0] for found, each in dates.days_in(text, self._order) if each == day}
        verdict = self.as_text(text, sorted(spelled), case) if spelled else None
        return verdict if verdict and verdict.passed else None

    def as_text(self, text: str, golds: Sequence[str], case: Case) -> Verdict:
        """The verdict if `golds` are the right answers. May raise NoAnswer."""
        is_symbols = all(map(_is_symbols, golds))
        normalize = self._as_symbols if is_symbols else self.normalize
        if self.mode == "whole" or not text.strip():
            is_right = normalize(text) in map(normalize, golds)
            return verdict_on(text, case.gold, is_right) if is_right or text.strip() else empty()
        if not self.is_literal:
            golds = [*_spellings(golds), *_without_glosses(golds, case.task.prompt, text)]
        form = TextForm(golds, normalize, case.task.prompt, is_exact=self.is_exact)
        if self.mode == "extracted":
            given = form.equal(text)
            return verdict_on(given or text, case.gold, given is not None)
        answer = read_answer(text, form)
        if self.is_exact and is_symbols and not _LETTER.fullmatch(golds[0]):
            given = form.equal(answer.value)
        else:
            given = form.given(answer)
        if given is None:
            return verdict_on(answer.text, case.gold, False, answer.found)
        return Verdict(answer=shortened(given), found=answer.found)


def is_json(gold: str) -> bool:
    return gold.startswith(("{", "[")) and canonical(gold) is not None


def _is_symbols(gold: str) -> bool:
    """Whether a gold is no words, so that it has no other wording: brackets, JSON or a letter."""
    return not _WORD_CHARACTER.search(gold) or bool(_LETTER.fullmatch(gold)) or is_json(gold)


def _spellings(golds: Sequence[str]) -> Iterator[str]:
    """Each gold, and its other ways of being written: (B) for B, six for 6, "and" for &."""
    for gold in golds:
        yield gold
        if letter := _LETTER.fullmatch(gold):
            yield letter[2] or f"({letter[1]})"
        elif count := re.fullmatch(r"(\w+)((?: [A-Za-z]+)*)", gold):
            yield other_spelling(count[1]) + count[2]
        if re.search("[A-Za-z]{3}", gold):
            yield _TOKEN_GAP.sub("", gold)
        if pair := re.fullmatch(r"([^,&]+) (?:and|&) ([^,&]+)", gold):
            yield from (f"{pair[1]} and {pair[2]}", f"{pair[1]} & {pair[2]}")


def _without_glosses(golds: Sequence[str], prompt: str, reply: str) -> Iterator[str]:
    """Each gold less a remark in brackets at its end, as in "Echidna (spiny anteater)".

    The remark is needed where the prompt has the name already, or the reply gives its own.
    """
    for gold in golds:
        if glossed := re.fullmatch(r"([^()]{3,}) \([^()]+\)", gold):
            name = glossed[1].casefold()
            if name not in prompt.casefold() and f"{name} (" not in reply.casefold():
                yield glossed[1]
