"""The answer holds the gold, as whole words and whole numbers."""

from evalpact.answers.normalize import normalizer
from evalpact.answers.question import Question
from evalpact.answers.search import asserts, last_place, passage, ungrouped
from evalpact.contract.types import CheckSettings, Contract
from evalpact.errors import InputError
from evalpact.rig import Case, Check, Verdict
from evalpact_runner.graders._answers import AnswerCheck, accepted, quoted, verdict_on
from evalpact_runner.graders._dates import Dates
from evalpact_runner.graders._wording import with_judge


class Contains(AnswerCheck):
    def __init__(self, settings: CheckSettings, contract: Contract) -> None:
        super().__init__(settings)
        self._normalize = normalizer(settings.options["normalize"], as_typed=self.mode == "whole")
        self._dates = Dates(contract, self._as_text)

    def compare(self, text: str, case: Case) -> Verdict:
        return (self._as_text if self.mode == "whole" else self._dates.compare)(text, case)

    def _as_text(self, text: str, case: Case) -> Verdict:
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


class Mentions:
    """Each fact of the gold stands in one of the agent's messages, even inside a word."""

    def __init__(self, settings: CheckSettings) -> None:
        self._normalize = normalizer(settings.options["normalize"], as_typed=True)
        self._replaced: dict[str, str] = settings.options.get("replace", {})

    def _form(self, text: str) -> str:
        for old, new in self._replaced.items():
            text = text.replace(old, new)
        return self._normalize(text)

    async def grade(self, case: Case) -> Verdict | None:
        if case.gold.answer is None:
            return None
        facts, work = accepted(case.gold), case.work
        spoken = (work.answer, *(each.text for each in work.dialogue if each.role == "assistant"))
        said = [self._form(text) for text in (facts if work.is_reference else spoken)]
        untold = [fact for fact in facts if not any(self._form(fact) in text for text in said)]
        share = 1 - len(untold) / len(facts)
        if not untold:
            return Verdict(share=share)
        detail = f"it never said {' or '.join(map(quoted, untold))}"
        return Verdict("answer.wrong" if any(said) else "answer.missing", detail, share=share)


def build(settings: CheckSettings, contract: Contract) -> Check:
    if not settings.options.get("mentions"):
        return with_judge(Contains(settings, contract), settings, contract)
    if clash := settings.options.keys() & {"extract", "whole_reply"}:
        raise InputError(f"mentions reads every message, so {min(clash)} has no use", "remove it")
    return Mentions(settings)
