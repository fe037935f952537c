"""What the answer checks share: taking the answer out of a reply, and normalising it."""

import json
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from evalpact.contract.types import CheckSettings, Gold
from evalpact.rig import Case, Verdict
from evalpact.rig.reference import answer_text

PASSED = Verdict()

# In the order in which they apply, whatever order a contract lists them in.
_NORMALISERS: dict[str, Callable[[str], str]] = {
    "unicode": lambda text: unicodedata.normalize("NFKC", text),
    "case": str.casefold,
    "punctuation": lambda text: "".join(c for c in text if unicodedata.category(c)[0] != "P"),
    "articles": lambda text: re.sub(r"(?i)\b(?:a|an|the)\b\s*", "", text),
    "spaces": lambda text: re.sub(r"\s+", " ", text),
    "trim": str.strip,
}


class AnswerCheck(ABC):
    def __init__(self, settings: CheckSettings) -> None:
        pattern = settings.options.get("extract")
        self._extract = re.compile(pattern) if pattern else None
        declared = settings.options.get("normalize", ())
        self._steps = [step for name, step in _NORMALISERS.items() if name in declared]

    @abstractmethod
    def compare(self, answer: str, gold: Gold) -> Verdict: ...

    def reference(self, case: Case) -> str | None:
        """The answer of the reference solution, if it has one that this check can read."""
        return None if case.gold.answer is None else accepted(case.gold)[0]

    async def grade(self, case: Case) -> Verdict | None:
        if case.work.is_reference:
            right = self.reference(case)
            return None if right is None else self.compare(right, case.gold)
        answer = case.work.answer
        if self._extract and answer.strip():
            matches = list(self._extract.finditer(answer))
            if not matches:
                return Verdict("answer.missing", f"extract finds no answer in {quoted(answer)}")
            answer = next((g for g in matches[-1].groups() if g is not None), matches[-1][0])
        verdict = self.compare(answer, case.gold)
        if not verdict.passed and not answer.strip():
            return Verdict("answer.missing", "the answer is empty")
        return verdict

    def normalised(self, text: str) -> str:
        for step in self._steps:
            text = step(text)
        return text


def accepted(gold: Gold) -> Sequence[str]:
    """Each right answer, as text."""
    listed = isinstance(gold.answer, list | tuple) and gold.answer
    return [answer_text(each) for each in (listed or [gold.answer])]


def wrong(answer: str, gold: Gold) -> Verdict:
    expected = " or ".join(quoted(each) for each in accepted(gold))
    return Verdict("answer.wrong", f"answered {quoted(answer)}, expected {expected}")


def quoted(text: str, most: int = 120) -> str:
    return json.dumps(text if len(text) <= most else f"{text[:most]}…", ensure_ascii=False)
