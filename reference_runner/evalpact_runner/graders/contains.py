"""The answer holds the gold, as whole words and whole numbers."""

from evalpact.answers.normalize import normalizer
from evalpact.answers.question import Question
from evalpact.answers.search import asserts, last_place, passage, ungrouped
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Verdict
from evalpact_runner.graders._answers import AnswerCheck, accepted, verdict_on


class Contains(AnswerCheck):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        self._normalize = normalizer(settings.options["normalize"], as_typed=self.mode == "whole")

    def compare(self, text: str, case: Case) -> Verdict:
        rights = accepted(case.gold)
        if self.mode != "read":
            whole = self._normalize(text)
            found = any(last_place(self._normalize(each), whole) for each in rights)
            return verdict_on(text, case.gold, found)
        if text in rights:
            return verdict_on(text, case.gold, True)
        answer, question = passage(text, case.task.prompt), Question(case.task.prompt)
        found = any(
            asserts(form(right), form(answer), self._normalize, question)
            for form in (str, ungrouped)
            for right in rights
        )
        return verdict_on(answer, case.gold, found)


def build(settings: CheckSettings, contract: Contract) -> Contains:
    return Contains(settings)
