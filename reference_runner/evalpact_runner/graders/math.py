"""The answer is an expression that equals the gold, by math-verify."""

import logging
import re
from functools import lru_cache
from typing import Any

from evalpact.answers.expression_form import ExpressionForm
from evalpact.answers.markup import last_boxed, layers
from evalpact.answers.reader import read_answer
from evalpact.contract.types import CheckSettings, Contract
from evalpact.errors import InputError
from evalpact.rig import Case, Verdict
from evalpact_runner.graders._answers import AnswerCheck, accepted, misshapen, verdict_on

try:
    from math_verify import LatexExtractionConfig, parse, verify
except ImportError:
    raise InputError(
        "the math check needs math-verify", 'in evalpact\'s folder: pip install ".[math]"'
    ) from None

# It warns that its own time limits are off. They are for the main thread only, and end in a fail.
logging.getLogger("math_verify").setLevel(logging.ERROR)

_LONGEST = 2000
_DECIMALS = 15
"""Its default of 6 would make 0.0000001 equal 0.0000002."""
_AS_LATEX = (
    (r"\*\*", "^"),
    (r"(?:(?<!\\)sqrt|√) ?(?:\(((?:[^()]|\([^()]*\))*)\)|(\w+))", r"\\sqrt{\1\2}"),
    (r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)(?![A-Za-z])", r"\\\1 "),
    (r"\^\(([^()]*)\)|\^(-\d+|\d\d+)", r"^{\1\2}"),
    *(
        ("π", r"\\pi "),
        ("∞", r"\\infty "),
        ("−", "-"),
        ("×", r"\\times "),
        ("²", "^2"),
        ("³", "^3"),
    ),
)


class Math(AnswerCheck):
    def compare(self, text: str, case: Case) -> Verdict:
        if self.mode == "read" and text not in accepted(case.gold):
            text = read_answer(text, ExpressionForm()).text
        if len(text) > _LONGEST:
            return misshapen(text, f"is longer than {_LONGEST} characters")
        is_right = any(_are_equal(_latex(each), _latex(text)) for each in accepted(case.gold))
        return verdict_on(text, case.gold, is_right)


def _latex(text: str) -> str:
    text = layers(last_boxed(text) or text)[-1]
    for pattern, latex in _AS_LATEX:
        text = re.sub(pattern, latex, text)
    return text


def _are_equal(gold: str, answer: str) -> bool:
    if gold.split() == answer.split():
        return True
    return bool(
        verify(_parsed(gold), _parsed(answer), float_rounding=_DECIMALS, timeout_seconds=None)
    )


@lru_cache(1024)
def _parsed(latex: str) -> Any:
    """In a box, the whole of the text is the expression, and no part of it is searched for."""
    return parse(
        rf"\boxed{{{latex}}}",
        [LatexExtractionConfig(boxed_match_priority=0)],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=0,
    )


def build(settings: CheckSettings, contract: Contract) -> Math:
    return Math(settings)
