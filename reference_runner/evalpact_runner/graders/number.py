"""The answer is a number near the gold."""

import re
from fractions import Fraction

from evalpact.contract.types import CheckSettings, Contract, Gold
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner.graders._answers import PASSED, AnswerCheck, quoted, wrong

_LONGEST = 400


class Number(AnswerCheck):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        # Exact arithmetic: in floats, 0.4 is not within 0.1 of 0.3.
        self._absolute = Fraction(str(settings.options["tolerance"]))
        self._relative = Fraction(str(settings.options["relative_tolerance"]))
        self._mark: str = settings.options["decimal_mark"]
        mark, group = (r"\.", ",") if self._mark == "." else (",", r"\.")
        self._form = re.compile(
            rf"(?P<sign>[-+−]?)[$€£¥]?\s?(?P<inner_sign>[-−]?)(?={mark}?\d)"
            rf"(?P<whole>[1-9]\d{{0,2}}(?:[{group} \u00a0\u202f]\d{{3}})+|\d*)"
            rf"(?:{mark}(?P<part>\d+))?(?P<power>[eE][-+]?\d{{1,3}})?\s?[%$€£¥]?\.?"
        )

    def compare(self, answer: str, gold: Gold) -> Verdict:
        listed = gold.answer if isinstance(gold.answer, list | tuple) else [gold.answer]
        rights = [self._gold(each) for each in listed]
        if (value := self._read(answer)) is None:
            return Verdict("answer.format", f"{quoted(answer)} is not a number alone")
        for right in rights:
            if abs(value - right) <= max(self._absolute, self._relative * abs(right)):
                return PASSED
        return wrong(answer, gold)

    def reference(self, case: Case) -> str | None:
        right = case.gold.answer
        right = right[0] if isinstance(right, list | tuple) and right else right
        if isinstance(right, float):
            return str(right).replace(".", self._mark)
        return super().reference(case)

    def _gold(self, right: object) -> Fraction:
        if isinstance(right, int | float) and not isinstance(right, bool):
            return Fraction(str(right))
        if isinstance(right, str) and (value := self._read(right)) is not None:
            return value
        hint = " (spec.fields.answer_after can cut one out)" if "#" in str(right) else ""
        raise Failure("grader.unsound-task", f"gold.answer {right!r} is not a number{hint}")

    def _read(self, text: str) -> Fraction | None:
        text = text.strip()
        match = self._form.fullmatch(text) if len(text) <= _LONGEST else None
        if match is None or (match["sign"] and match["inner_sign"]):
            return None
        whole = re.sub(r"\D", "", match["whole"])
        value = Fraction(f"0{whole}.{match['part'] or 0}{match['power'] or ''}")
        return value if match["sign"] + match["inner_sign"] in ("", "+") else -value


def build(settings: CheckSettings, contract: Contract) -> Number:
    return Number(settings)
