"""The answer contains the gold."""

from evalpact.contract.types import CheckSettings, Contract, Gold
from evalpact.rig import Verdict
from evalpact_runner.graders._answers import PASSED, AnswerCheck, accepted, wrong


class Contains(AnswerCheck):
    def compare(self, answer: str, gold: Gold) -> Verdict:
        text = self.normalised(answer)
        if any(self.normalised(right) in text for right in accepted(gold)):
            return PASSED
        return wrong(answer, gold)


def build(settings: CheckSettings, contract: Contract) -> Contains:
    return Contains(settings)
