"""The answer holds the gold, as whole words and whole numbers."""

from collections.abc import Sequence

from evalpact.answers.normalize import normalizer
from evalpact.answers.search import last_place
from evalpact.contract.types import CheckSettings, Contract
from evalpact.errors import InputError
from evalpact.rig import Case, Check, Verdict
from evalpact_runner.graders._text import TextCheck
from evalpact_runner.graders._wording import with_judge
from evalpact_runner.graders.answer_check import accepted, quoted, verdict_on


class Contains(TextCheck):
    is_exact = False

    def as_text(self, text: str, golds: Sequence[str], case: Case) -> Verdict:
        if self.mode == "read":
            return super().as_text(text, golds, case)
        whole = self.normalize(text)
        is_held = any(last_place(self.normalize(each), whole) for each in golds)
        return verdict_on(text, case.gold, is_held)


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
        return with_judge(Contains(settings), settings, contract)
    if clash := settings.options.keys() & {"extract", "whole_reply"}:
        raise InputError(f"mentions reads every message, so {min(clash)} has no use", "remove it")
    return Mentions(settings)
