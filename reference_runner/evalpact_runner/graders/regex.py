"""The reply holds a match of a pattern. The pattern says where, so the reader is not used."""

import re

from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner.graders.answer_check import AnswerCheck, accepted, quoted, shortened


class Regex(AnswerCheck):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        self._pattern: str | None = settings.options.get("pattern")

    def reference(self, case: Case) -> str | None:
        # The gold is a pattern, or a bare answer without the form that the pattern asks for.
        return None

    def compare(self, text: str, case: Case) -> Verdict:
        patterns = [self._pattern] if self._pattern else accepted(case.gold)
        try:
            for pattern in patterns:
                if found := re.search(pattern, text):
                    is_all = found[0].strip() == text.strip()
                    return Verdict(answer=shortened(found[0]), found="alone" if is_all else "prose")
        except re.error as error:
            raise Failure("grader.unsound-task", f"gold.answer is no pattern: {error}") from error
        detail = f"{quoted(text)} does not match {' or '.join(patterns)}"
        return Verdict("answer.wrong", detail, answer=shortened(text), found="prose")


def build(settings: CheckSettings, contract: Contract) -> Regex:
    return Regex(settings)
