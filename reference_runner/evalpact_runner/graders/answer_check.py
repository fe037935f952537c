"""What the answer checks share: getting the answer from a reply, and wording a verdict."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from evalpact.answers.doubts import NoAnswer
from evalpact.contract.types import CheckSettings, Gold
from evalpact.rig import Case, Verdict
from evalpact.rig.reference import answer_text
from evalpact.rig.work import Found

Mode = Literal["read", "extracted", "whole"]
"""Whether the text is a reply for the reader, what `extract` matched, or a reply as it stands."""
_JSON = json.JSONEncoder(ensure_ascii=False)


class AnswerCheck(ABC):
    def __init__(self, settings: CheckSettings) -> None:
        pattern = settings.options.get("extract")
        self.extract = re.compile(pattern) if pattern else None
        is_whole = settings.options.get("whole_reply") or settings.options.get("normalize") == []
        self.mode: Mode = "whole" if is_whole else "extracted" if pattern else "read"

    @abstractmethod
    def compare(self, text: str, case: Case) -> Verdict:
        """May raise NoAnswer."""

    def reference(self, case: Case) -> str | None:
        """The reply of the reference solution, if it has one that this check can read."""
        return None if case.gold.answer is None else accepted(case.gold)[0]

    async def grade(self, case: Case) -> Verdict | None:
        text = self.reference(case) if case.work.is_reference else case.work.answer
        if text is None:
            return None
        # A gold has no prose around it for a pattern to match.
        if self.extract and text.strip() and not case.work.is_reference:
            matches = list(self.extract.finditer(text))
            if not matches:
                return Verdict("answer.missing", f"extract finds no answer in {quoted(text)}")
            text = next((g for g in matches[-1].groups() if g is not None), matches[-1][0])
        try:
            verdict = self.compare(text, case)
        except NoAnswer as none:
            verdict = Verdict("answer.missing", f"no answer, since {none}: {quoted_end(text)}")
        if verdict.cause and not text.strip():
            return empty()
        if self.mode == "extracted":
            verdict.found = "marked"
        return verdict


def empty() -> Verdict:
    return Verdict("answer.missing", "the answer is empty")


def accepted(gold: Gold) -> Sequence[str]:
    """Each right answer, as text."""
    if isinstance(gold.answer, str):
        return (gold.answer,)
    listed = isinstance(gold.answer, list | tuple) and gold.answer
    return [answer_text(each) for each in (listed or [gold.answer])]


def verdict_on(answer: str, gold: Gold, is_right: bool, found: Found = "alone") -> Verdict:
    if is_right:
        return Verdict(answer=shortened(answer), found=found)
    expected = " or ".join(map(quoted, accepted(gold)))
    detail = f"answered {quoted(answer)}, expected {expected}"
    return Verdict("answer.wrong", detail, answer=shortened(answer), found=found)


def format_failure(answer: str, why: str, found: Found = "alone") -> Verdict:
    return Verdict(
        "answer.format", f"{quoted(answer)} {why}", answer=shortened(answer), found=found
    )


def shortened(text: str, most: int = 500) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def quoted(text: str, most: int = 120) -> str:
    return _JSON.encode(shortened(text, most))


def quoted_end(text: str, most: int = 120) -> str:
    text = text.strip()
    return quoted(text if len(text) <= most else f"…{text[-most:]}", most + 1)
