"""The answer is a number near the gold."""

import re
from fractions import Fraction

from evalpact.answers.number_form import Amount, NumberForm
from evalpact.answers.numbers import currency_of, parse_number
from evalpact.answers.question import Question
from evalpact.answers.reader import read_answer
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Failure, Verdict
from evalpact.rig.work import Found
from evalpact_runner.graders.answer_check import AnswerCheck, format_failure, verdict_on

_ASKS_PERCENT = re.compile(r"(?i)(?<![\d ])\s*%|(?<!\d )\bper ?cent(?:age)?s?\b")


class Number(AnswerCheck):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        # Exact arithmetic: in floats, 0.4 is not within 0.1 of 0.3.
        self._absolute = Fraction(str(settings.options["tolerance"]))
        self._relative = Fraction(str(settings.options["relative_tolerance"]))
        self._mark: str = settings.options["decimal_mark"]

    def compare(self, text: str, case: Case) -> Verdict:
        gold = case.gold.answer
        rights = [self._gold(each) for each in (gold if isinstance(gold, list | tuple) else [gold])]
        form = NumberForm(self._mark, case.task.prompt)
        found: Found = "alone"
        if self.mode == "whole" or text.isdecimal():
            given = self._amount(text)
        elif answer := read_answer(text, form) if self.mode == "read" else form.alone(text):
            text, given, found = answer.text, answer.value, answer.found
        else:
            given = Amount(None)
        if given.value is None:
            return format_failure(text, "is not a number alone")
        is_right = any(self._is_near(given, right, form.question) for right in rights)
        if given.currency == "¢" and "¢" not in text:
            text += "¢"
        return verdict_on(text, case.gold, is_right, found)

    def reference(self, case: Case) -> str | None:
        right = case.gold.answer
        right = right[0] if isinstance(right, list | tuple) and right else right
        if isinstance(right, float):
            return str(right).replace(".", self._mark)
        return super().reference(case)

    def _is_near(self, given: Amount, right: Amount, question: Question) -> bool:
        assert given.value is not None and right.value is not None
        values = [given.value]
        if given.currency and right.currency and given.currency != right.currency:
            if "¢" not in (given.currency, right.currency):
                return False
            values = [given.value / 100 if given.currency == "¢" else given.value * 100]
        # 50% is 50, and is also 0.5 unless the question may be asking for a percentage.
        if given.is_percent != right.is_percent and not _ASKS_PERCENT.search(question.asking):
            values.append(given.value / 100 if given.is_percent else given.value * 100)
        allowed = max(self._absolute, self._relative * abs(right.value))
        return any(abs(value - right.value) <= allowed for value in values)

    def _amount(self, text: str) -> Amount:
        return Amount(parse_number(text, self._mark), "%" in text, currency_of(text, 0, len(text)))

    def _gold(self, right: object) -> Amount:
        if isinstance(right, int | float) and not isinstance(right, bool):
            return Amount(Fraction(str(right)))
        if isinstance(right, str) and (amount := self._amount(right)).value is not None:
            return amount
        hint = " (spec.fields.answer_after can cut one out)" if "#" in str(right) else ""
        raise Failure("grader.unsound-task", f"gold.answer {right!r} is not a number{hint}")


def build(settings: CheckSettings, contract: Contract) -> Number:
    return Number(settings)
