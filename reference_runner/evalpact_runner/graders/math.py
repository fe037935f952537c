"""The answer is an expression that equals the gold, by math-verify."""

from evalpact.answers.expression_form import ExpressionForm, joined_boxes
from evalpact.answers.reader import Answer, read_answer
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Verdict
from evalpact_runner.graders._expressions import are_equal
from evalpact_runner.graders.answer_check import AnswerCheck, accepted, format_failure, verdict_on

_LONGEST = 2000


class Math(AnswerCheck):
    def compare(self, text: str, case: Case) -> Verdict:
        answer = Answer(text, text, "alone")
        if self.mode == "read" and text not in accepted(case.gold):
            answer = read_answer(joined_boxes(text), ExpressionForm(case.task.prompt))
        text = answer.text
        if len(text) > _LONGEST:
            return format_failure(text, f"is longer than {_LONGEST} characters", answer.found)
        is_right = any(are_equal(each, text, case.task.prompt) for each in accepted(case.gold))
        return verdict_on(text, case.gold, is_right, answer.found)


def build(settings: CheckSettings, contract: Contract) -> Math:
    return Math(settings)
