"""The answer is the gold's label, out of a fixed set."""

import re

from evalpact.contract.types import CheckSettings, Contract, Gold
from evalpact.rig import Failure, Verdict
from evalpact_runner.graders._answers import PASSED, AnswerCheck, accepted, quoted, wrong


class Choice(AnswerCheck):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        self._choices: list[str] = settings.options["choices"]
        labels = "|".join(map(re.escape, sorted(self._choices, key=len, reverse=True)))
        # A label must be marked off from what follows, or "A dog" would count as choice A.
        self._form = re.compile(rf"(?is)[*(\[]*({labels})\**(?:[.:)\]]+\**(?:\s(.*))?)?")
        self._another = re.compile(rf"(?<![\w'])({labels})[)\]]|^\W*(?:or|and)\b")

    def compare(self, answer: str, gold: Gold) -> Verdict:
        rights = [self._label(each) for each in accepted(gold)]
        among = ", ".join(self._choices)
        if None in rights:
            detail = f"gold.answer {gold.answer!r} is not one of {among}"
            raise Failure("grader.unsound-task", detail)
        if (label := self._label(answer)) is None:
            return Verdict("answer.format", f"{quoted(answer)} is not one of {among}")
        return PASSED if label in rights else wrong(answer, gold)

    def _label(self, text: str) -> str | None:
        match = self._form.fullmatch(text.strip())
        if match is None or self._another.search(match[2] or ""):
            return None
        return match[1].casefold()


def build(settings: CheckSettings, contract: Contract) -> Choice:
    return Choice(settings)
