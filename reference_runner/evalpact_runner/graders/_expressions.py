"""Whether two expressions are equal. math-verify decides, held to exact values."""

import logging
import re
from functools import lru_cache
from typing import Any

from evalpact.answers.markup import last_boxed, layers, plain
from evalpact.answers.numbers import SCALES
from evalpact.errors import missing_extra

try:
    import sympy
    from latex2sympy2_extended import NormalizationConfig
    from math_verify import LatexExtractionConfig, parse, verify
except ImportError:
    raise missing_extra("the math check", "math") from None

# It warns that its own time limits are off. They are for the main thread only, and end in a fail.
logging.getLogger("math_verify").setLevel(logging.ERROR)

_DIGITS = 500
"""A difference that is smaller than this many decimals counts as none."""
_MOST_DIGITS = 100_000
_MOST_FACTORS = 10_000
_MOST_TERMS = 500
_LARGE_BINOMIAL = re.compile(r"(?:binom ?\{[^{}]*\} ?\{|\\choose|\\Gamma ?\() ?\d{6}")
"""The parser itself would work it out."""
_SCALE = "|".join(each for each in SCALES if each.isascii())
_AS_LATEX = (
    (r"\*\*", "^"),
    (r"(?:(?<!\\)sqrt|√) ?(?:\(((?:[^()]|\([^()]*\))*)\)|(\w+))", r"\\sqrt{\1\2}"),
    (r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)(?![A-Za-z])", r"\\\1 "),
    (r"\^\(([^()]*)\)|\^(-\d+|\d\d+)", r"^{\1\2}"),
    *(("π", r"\\pi "), ("∞", r"\\infty "), ("−", "-"), ("×", r"\\times ")),
    *(("²", "^2"), ("³", "^3")),
    # 2e-1 is left alone, since it may be twice Euler's number less one.
    (r"(?:(?<=\.\d)|(?<=\d\d)|(?<=\b1)|(?<=\d)(?=e\d|e[-+]\d\d))e\+?(-?\d+)", r"\\times 10^{\1}"),
    (r"(?<=\d)(?:,\\! ?|\{,\}|\\,)(?=\d{3})|(?<=\d),(?=(?:\d{3},)*\d{3}\.\d)", ""),
)
_SCALED = re.compile(rf"(?<=\d)[\\, ]*(\\(?:text|mbox|mathrm) ?\{{ ?)?({_SCALE})\b")
_UNIT = re.compile(
    r"(?<=[\w})])(?:[\\,;~ ]*\\(?:text\w*|mbox|mathrm) ?\{"
    r"(?![^{}]*\b(?:or|and|not|more|less|least|most|[ap]\.?m|[ie])\b)[^{}\d]*\}"
    r"|(?<=[\d}]) (?:[ckm]m|[km]g|ft|lbs?|mph|m/s)|(?<=\d) [mgs])(?:\^\{?\d\}?)?\Z"
)
_DECIMAL = re.compile(r"(?<![\d.])(\d*)\.(\d+)(?![\d.]|\\(?:overline|bar|dot))")
_PERCENT = re.compile(r" ?\\?%\Z")
_BASE = re.compile(r"(?<=\d)_\{?(\d+)")
_NO_VALUE = re.compile(r"(?i)[a-z]{4,}(?: [a-z]+)*|\d\d?:[0-5]\d(?: ?[ap]\.?m\.?)?")
"""A word or a time of day."""
_ARGUMENTS = re.compile(r"_\{[^{}]*\}|_\w|(?<=[A-Za-z'])\([^()]*\)")
_OPERATION = re.compile(r"[-+*^|!\d]|\\(?:a?(?:sin|cos|tan)|log|ln|sqrt|cdot|times)")


def are_equal(gold: str, answer: str, prompt: str) -> bool:
    gold, answer = _latex(gold), _latex(answer)
    if gold.split() == answer.split():
        return True
    if _NO_VALUE.fullmatch(plain(gold)):
        return _letters(gold) == _letters(answer)
    if len({tuple(_BASE.findall(each)) for each in (gold, answer)} - {()}) > 1:
        return False
    if gold.startswith(("(", r"\left(")) and answer.startswith((r"\{", r"\left\{")):
        return False
    if "=" in answer and "=" not in gold and not _is_solved(answer.partition("=")[0], prompt):
        return False
    # 50% is one half, and it is 50 too.
    bare = [_PERCENT.sub("", each) for each in (gold, answer)]
    whole = [_PERCENT.sub(r"\\div 100", each) for each in (gold, answer)]
    return _have_one_value(*bare) or (whole != bare and _have_one_value(*whole))


def _latex(text: str) -> str:
    text = layers(last_boxed(text) or text)[-1]
    for pattern, latex in _AS_LATEX:
        text = re.sub(pattern, latex, text)
    text = _SCALED.sub(lambda found: rf"\times {SCALES[found[2]]} {found[1] or ''}", text)
    return _UNIT.sub("", text.strip())


def _letters(latex: str) -> str:
    return re.sub(r"[\s.]", "", plain(latex)).casefold()


def _is_solved(left: str, prompt: str) -> bool:
    """Whether an equation's left side is a name, a constant, or what the prompt asks for."""
    has_unknown = re.search(r"[A-Za-z]", re.sub(r"\\[A-Za-z]+", "", left))
    asked = re.escape(re.sub(r"[\s{}]", "", left)) + r"(?![-+=^\d])"
    is_name = not _OPERATION.search(_ARGUMENTS.sub("", left))
    return bool(not has_unknown or is_name or re.search(asked, re.sub(r"[\s{}]", "", prompt)))


def _have_one_value(gold: str, answer: str) -> bool:
    if _LARGE_BINOMIAL.search(answer):
        return False
    right, given = _parsed(gold), _parsed(answer)
    if not right or not given or _is_too_large(given[0]) or _is_too_large(right[0]):
        return False
    # A decimal with 15 digits or more is a float, which was rounded.
    is_float = any(len((a + b).strip("0")) >= 15 for a, b in _DECIMAL.findall(f"{gold} {answer}"))
    if is_float and all(isinstance(e, sympy.Expr) and e.is_number for e in (right[0], given[0])):
        near, far = right[0].evalf(30), given[0].evalf(30)
        return bool(near.is_finite and far.is_finite and abs(near - far) <= abs(near) * 1e-14)
    return bool(
        verify(
            right,
            given,
            float_rounding=_DIGITS,
            numeric_precision=_DIGITS,
            allow_set_relation_comp=True,
            timeout_seconds=None,
        )
    )


def _is_too_large(parsed: Any) -> bool:
    """Whether working it out would not end. Each part is sized before what holds it."""
    return any(map(_is_large_step, sympy.postorder_traversal(parsed)))


def _is_large_step(part: Any) -> bool:
    if isinstance(part, sympy.Pow):
        base, power = _size(part.base), _size(part.exp)
        if base:
            return bool(power * abs(sympy.log(base, 10).evalf()) > _MOST_DIGITS)
        return bool(part.base.is_Add and power > _MOST_TERMS)
    if isinstance(part, sympy.factorial | sympy.binomial | sympy.gamma):
        return bool(max(map(_size, part.args)) > _MOST_FACTORS)
    if isinstance(part, sympy.Sum | sympy.Product):
        return bool(max(_size(end) for limit in part.limits for end in limit) > _MOST_TERMS)
    return False


def _size(part: Any) -> Any:
    """The magnitude of a finite number, and 0 for anything else."""
    value = abs(part.evalf()) if isinstance(part, sympy.Expr) and part.is_number else 0
    return value if isinstance(value, sympy.Float) else 0


@lru_cache(1024)
def _parsed(latex: str) -> Any:
    """In a box, the whole of the text is the expression, and no part of it is searched for."""
    exact = _DECIMAL.sub(lambda d: rf"(\frac{{{int(d[1] + d[2])}}}{{1{'0' * len(d[2])}}})", latex)
    # Its own list of units has letters such as m and t, and any word at the end.
    rules = NormalizationConfig(
        basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="all"
    )
    return parse(
        rf"\boxed{{{exact}}}",
        [LatexExtractionConfig(boxed_match_priority=0, normalization_config=rules)],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=0,
    )
