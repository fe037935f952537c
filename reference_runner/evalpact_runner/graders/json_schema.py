"""The answer is JSON that meets a schema."""

import orjson

from evalpact.contract.types import CheckSettings, Contract, Gold
from evalpact.rig import Case, Verdict
from evalpact.rig.conformity import SchemaCheck
from evalpact.rig.reference import answer_text
from evalpact_runner.graders._answers import PASSED, AnswerCheck, quoted


class JsonSchema(AnswerCheck):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        self._schema = SchemaCheck(settings.options["schema"])

    def reference(self, case: Case) -> str | None:
        right = case.gold.answer
        # Any other gold is there for another check, such as one that extracts a field.
        return answer_text(right) if isinstance(right, dict) else None

    def compare(self, answer: str, gold: Gold) -> Verdict:
        try:
            value = orjson.loads(answer)
        except orjson.JSONDecodeError:
            return Verdict("answer.format", f"{quoted(answer)} is not JSON")
        if mistake := self._schema.mistake(value):
            return Verdict("answer.format", mistake)
        return PASSED


def build(settings: CheckSettings, contract: Contract) -> JsonSchema:
    return JsonSchema(settings)
