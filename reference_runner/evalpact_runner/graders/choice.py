"""The answer is the gold's label, out of a fixed set."""

from evalpact.answers.choice_form import ChoiceForm
from evalpact.answers.options import options_in
from evalpact.answers.reader import read_answer
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner.graders.answer_check import AnswerCheck, accepted, format_failure, verdict_on


class Choice(AnswerCheck):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        self._labels: list[str] = settings.options["choices"]

    def compare(self, text: str, case: Case) -> Verdict:
        options = case.task.choices or options_in(case.task.prompt, self._labels)
        form, among = ChoiceForm(options, case.task.prompt), ", ".join(options)
        rights = [form.stated(each.strip()) for each in accepted(case.gold)]
        if None in rights:
            detail = f"gold.answer {case.gold.answer!r} is not one of {among}"
            raise Failure("grader.unsound-task", detail)
        if self.mode == "read":
            answer = read_answer(text, form)
            return verdict_on(answer.text, case.gold, answer in rights, answer.found)
        if label := (form.stated if self.mode == "extracted" else form.label)(text.strip()):
            return verdict_on(label.text, case.gold, label in rights)
        return format_failure(text, f"is not one of {among}")


def build(settings: CheckSettings, contract: Contract) -> Choice:
    return Choice(settings)
