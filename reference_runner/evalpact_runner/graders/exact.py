"""The answer equals the gold."""

from evalpact.answers.json_text import canonical, stated_json
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Check, Verdict
from evalpact_runner.graders._text import TextCheck, is_json
from evalpact_runner.graders._wording import with_judge
from evalpact_runner.graders.answer_check import accepted, verdict_on


class Exact(TextCheck):
    is_exact = True

    def compare(self, text: str, case: Case) -> Verdict:
        golds = accepted(case.gold)
        if text.strip() == text and text in golds:
            return verdict_on(text, case.gold, True)
        values = list(filter(is_json, golds))
        if values and self.mode != "whole" and (answer := stated_json(text)):
            same = str if self.is_literal else canonical
            if same(answer.text) in map(same, values):
                return verdict_on(answer.text, case.gold, True, answer.found)
        return super().compare(text, case)


def build(settings: CheckSettings, contract: Contract) -> Check:
    return with_judge(Exact(settings), settings, contract)
