"""The answer is JSON that meets a schema."""

import orjson

from evalpact.answers.json_text import last_json, placed
from evalpact.contract.types import CheckSettings, Contract
from evalpact.rig import Case, Verdict
from evalpact.rig.conformity import SchemaCheck
from evalpact.rig.reference import answer_text
from evalpact_runner.graders.answer_check import AnswerCheck, format_failure, shortened


class JsonSchema(AnswerCheck):
    def __init__(self, settings: CheckSettings) -> None:
        super().__init__(settings)
        self._schema = SchemaCheck(settings.options["schema"])

    def reference(self, case: Case) -> str | None:
        right = case.gold.answer
        # Any other gold is there for another check, such as one that extracts a field.
        return answer_text(right) if isinstance(right, dict) else None

    def compare(self, text: str, case: Case) -> Verdict:
        answer = placed(last_json(text) if self.mode == "read" else text, text)
        text, found = answer.text, answer.found
        try:
            value = orjson.loads(text)
        except orjson.JSONDecodeError:
            return format_failure(text, "is not JSON", found)
        mistake = self._schema.mistake(value)
        cause = "answer.format" if mistake else None
        return Verdict(cause, mistake or "", answer=shortened(text), found=found)


def build(settings: CheckSettings, contract: Contract) -> JsonSchema:
    return JsonSchema(settings)
