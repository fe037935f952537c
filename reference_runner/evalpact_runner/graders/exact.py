"""The answer equals the gold."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal

from evalpact.answers.dates import only_date
from evalpact.answers.doubts import NoAnswer, is_hedged
from evalpact.answers.json_text import last_json
from evalpact.answers.markup import layers
from evalpact.answers.normalize import normalizer
from evalpact.answers.question import Question
from evalpact.answers.reader import read_answer
from evalpact.answers.search import asserts, passage
from evalpact.answers.sentences import sentences
from evalpact.answers.text_form import TextForm
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Check, Verdict
from evalpact_runner.graders._answers import EMPTY, AnswerCheck, accepted, verdict_on
from evalpact_runner.graders._dates import Dates, instructions
from evalpact_runner.graders._values import form
from evalpact_runner.graders._wording import with_judge

_ASKS_FOR_A_LAYOUT = re.compile(
    r"(?i)\b(?:minif|prettif|indent|whitespace|(?:no|without) spaces)"
    r"|\b(?:compact|pretty|canonical)(?:ly|\W+(?:json|print|form))"
    r"|\b(?:sort|order)\w*(?: \w+){0,2} keys\b|\bkeys?(?: \w+){0,2} (?:order|sorted|alphabetical)"
)
_LEADS_UP = re.compile(r"(?i)(?:\A|[:=\n]|\b(?:is|are|be|returns?|gives?) )(?:[\s*`$]|json)*\Z")
_MARKED = re.compile(r"(?i)\n[*# ]*(?:final )?answer\**:(?:[\s*`]|json)*\Z")
_ENDS = re.compile(r"[ *`$.]*(?:\n|\Z)")
_ANOTHER_RESULT = re.compile(r"(?im)^\W*(?:output|result|returns?)\W*:")


class Exact(AnswerCheck):
    def __init__(self, settings: CheckSettings, contract: Contract) -> None:
        super().__init__(settings)
        self._normalize = normalizer(settings.options["normalize"], as_typed=self.mode == "whole")
        self._contract, self._dates = contract, Dates(contract, self._as_text)

    def compare(self, text: str, case: Case) -> Verdict:
        if text.strip() == text and text in accepted(case.gold):
            return verdict_on(text, case.gold, True)
        if self.mode == "whole":
            return self._as_text(text, case)
        return self._as_json(text, case) or self._dates.compare(text, case)

    def _as_json(self, text: str, case: Case) -> Verdict | None:
        """A pass, if the gold and the reply are the same JSON in another layout or key order."""
        rights = [_value(each) for each in accepted(case.gold) if each.startswith(("{", "["))]
        if not any(rights):
            return None
        if any(map(_ASKS_FOR_A_LAYOUT.search, instructions(self._contract, case))):
            return None
        with suppress(NoAnswer):
            found = last_json(text)
            if (value := _value(found)) and value in rights and _is_stated(found, text, case):
                return verdict_on(found, case.gold, True)
        return None

    def _as_text(self, text: str, case: Case) -> Verdict:
        golds = accepted(case.gold)
        rights = set(map(self._normalize, golds if self.mode == "whole" else _letters(golds)))

        def matching(wordings: Iterable[str]) -> str | None:
            return next((each for each in wordings if self._normalize(each) in rights), None)

        found = text if self._normalize(text) in rights else None
        if not text:  # As in the preflight's test of doing nothing, on every task.
            return EMPTY if found is None else verdict_on(text, case.gold, True)
        if found is None and self.mode != "whole":
            found = matching(layers(text))
        if found is None and self.mode == "read":
            reply, prompt = text, case.task.prompt
            answer = read_answer(reply, TextForm(prompt))
            found, text = matching(answer.value), answer.text
            if found is None and (day := only_date(passage(reply, prompt), prompt)):
                concludes = any(day in each and text in each for each in sentences(reply))
                found = matching([day] * (concludes and asserts(day, reply, str, Question(prompt))))
        return verdict_on(text if found is None else found.strip(), case.gold, found is not None)


def _value(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return form(json.loads(text, parse_float=Decimal, object_pairs_hook=_once_each))
    return None


def _once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key stands twice")
    return found


def _is_stated(found: str, reply: str, case: Case) -> bool:
    """Whether the value is the reply's only or marked answer, and no part of a longer one."""
    before, _, after = reply.rpartition(found)
    others = after if _MARKED.search(before[-40:]) else before + after
    if re.search(r"[}\]]", others) or is_hedged(reply, len(before), len(before + found)):
        return False
    if not (_LEADS_UP.search(before[-40:]) and _ENDS.match(after)) or _ANOTHER_RESULT.search(after):
        return False
    return passage(after, case.task.prompt) == after


def _letters(golds: Iterable[str]) -> Iterator[str]:
    """Each gold, and an option's letter both with its brackets and without."""
    for gold in golds:
        yield gold
        if len(gold) < 4 and (letter := re.fullmatch(r"([A-Z])|\(([A-Z])\)", gold)):
            yield letter[2] or f"({letter[1]})"


def build(settings: CheckSettings, contract: Contract) -> Check:
    return with_judge(Exact(settings, contract), settings, contract)
