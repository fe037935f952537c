"""The answer equals the gold."""

from evalpact.contract.types import CheckSettings, Contract, Gold
from evalpact.rig import Verdict
from evalpact_runner.graders._answers import PASSED, AnswerCheck, accepted, wrong


class Exact(AnswerCheck):
    def compare(self, answer: str, gold: Gold) -> Verdict:
        if self.normalised(answer) in map(self.normalised, accepted(gold)):
            return PASSED
        return wrong(answer, gold)


def build(settings: CheckSettings, contract: Contract) -> Exact:
    return Exact(settings)
