"""The answer holds a match of a pattern."""

import re

from evalpact.contract.types import CheckSettings, Contract, Gold
from evalpact.rig import Case, Failure, Verdict
from evalpact_runner.graders._answers import PASSED, AnswerCheck, accepted, quoted


class Regex(AnswerCheck):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        self._pattern: str | None = settings.options.get("pattern")

    def reference(self, case: Case) -> str | None:
        # The gold is a pattern, or a bare answer without the form that the pattern asks for.
        return None

    def compare(self, answer: str, gold: Gold) -> Verdict:
        patterns = [self._pattern] if self._pattern else accepted(gold)
        try:
            if any(re.search(pattern, answer) for pattern in patterns):
                return PASSED
        except re.error as error:
            raise Failure("grader.unsound-task", f"gold.answer is no pattern: {error}") from error
        return Verdict("answer.wrong", f"{quoted(answer)} does not match {' or '.join(patterns)}")


def build(settings: CheckSettings, contract: Contract) -> Regex:
    return Regex(settings)
