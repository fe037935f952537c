"""Numbers in text, each read whole: sign, separators, exponent, fraction and scale word."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from fractions import Fraction

from attrs import frozen

from evalpact.answers.markup import narrow, plain, straight
from evalpact.answers.words import LISTS

LONGEST = 400
"""Characters of one number, and the largest exponent."""

SCALES = {word: int(value) for value, words in LISTS["scales"].items() for word in words}
_LETTER_SCALES = {"k": "thousand", "m": "million", "b": "billion"}
_MONEY = "$€£¥₹₩₽¢"
_CURRENCIES = {"cent": "¢", "pence": "¢", "dollar": "$", "euro": "€", "yen": "¥", "rupee": "₹"}
_CURRENCY = re.compile(rf"(?i) ?(?:[{_MONEY}](?!\d)|({'|'.join(_CURRENCIES)})s?\b)")
_LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺−–\u2044\u066b\u066c\u066a", "0123456789-+--/.,%")
_DIGITS = r"(?:\d{1,3}(?:[ ']\d{3})+(?![\d/])|\d+|(?=[.]\d))(?:[.,\u066b\u066c]\d+)*"
_POWER = r"(?:(?: ?\^ ?|\*\*)(?:[{(] ?[-+−–]?\d+ ?[})]|[-+−–]?\d+(?!\.\d))|[⁻⁺]?[⁰¹²³⁴-⁹]+)"
_SCALE = "|".join(sorted(SCALES, key=len, reverse=True))
_NUMBER = re.compile(
    rf"(?:(?<![{_LATIN}\d)%-])(?P<sign>[-+−–]|(?<==\s)[-−]\s|(?i:minus|negative)\s|[负負]))?"
    rf"(?P<money>[{_MONEY}]\s?)?(?P<inner>(?<=[{_MONEY}])[-−–])?(?=\.?\d|[¼-¾⅐-⅞])"
    rf"(?<![{_LATIN}\d_^.](?=\.))(?P<digits>{_DIGITS})?"
    rf"(?: ?(?P<vulgar>[¼-¾⅐-⅞])|(?: and | |-)(?P<mixed>\d+/\d+)(?![\d/.]\d)"
    rf"|(?:[/\u2044]| / | in (?=\d+ chance))(?P<under>-?{_DIGITS})|[eE](?P<e>[-+−]?\d+)"
    rf"| ?[×x*·] ?10(?P<tens>{_POWER})|(?P<power>{_POWER}))?"
    rf"(?P<scale>(?:[ -]?(?i:{_SCALE})s?(?![{_LATIN}\u0400-\u04ff米克瓦卡分]))+"
    rf"|[kKmMbB](?![{_LATIN}/]))?"
    r"(?P<percent> ?(?:[%\u066a]|(?i:per ?cent)\b))?"
)
_SCALE_WORD = re.compile(_SCALE)
# What shows that digits are part of a name or a unit, or of an expression that is not one number.
_NAME = re.compile(
    rf"(?:(?<!\bRs)(?<!\bR)(?<!USD)(?<!US)[{_LATIN}](?<!\dx)|[\^_][{{(]?-?|\b[A-Z]{{2,}}-)\Z"
)
_OPERATOR_BEFORE = re.compile(
    r"(?:[√π±][ {(]*|\d:|[\w)][/÷]|\b(?:log|ln|sin|cos|tan|sqrt)[ {(]+"
    r"|(?i:\b(?:half(?: of)?|twice|double|triple|(?:third|quarter|root|square|cube)s? of)) )\Z"
)
_OPERATOR_AFTER = re.compile(
    r" ?(?:[√π^]|\\[a-z]|(?:pi|sqrt|squared|cubed|factorial|mil)\b|and a (?:half|third|quarter))"
    r"|[xyzinab]\b|[:/]\d|/[(√π]|\((?!or)|\.\.\.\d|(?<=[万亿萬億千百])\d"
)


@frozen
class Number:
    start: int
    end: int
    value: Fraction | None
    r"""None where the digits are not one number, as in `5\sqrt{3}` or `1/2/2024`."""
    is_percent: bool = False


def numbers_in(text: str, decimal_mark: str = ".", units: Collection[str] = ()) -> Iterator[Number]:
    """`text` is plain. A scale word among `units` is the unit that was asked for."""
    for found in _NUMBER.finditer(text):
        start, end = found.span()
        before = text[max(start - 12, 0) : start]
        if start == end or (not found["money"] and _NAME.search(before)):
            continue
        is_part = _OPERATOR_BEFORE.search(before) or _OPERATOR_AFTER.match(text, end)
        value = None if is_part else _value(found, decimal_mark, units, either_mark=True)
        yield Number(start, end, value, bool(found["percent"]))


def currency_of(text: str, start: int, end: int) -> str:
    """The sign of the currency that a number is in: ¢ for cents and pence, or "" for none."""
    found = re.search(f"[{_MONEY}]", text[start:end]) or _CURRENCY.match(text, end)
    return _CURRENCIES.get(found[found.lastindex or 0].lower(), found[0][-1]) if found else ""


def parse_number(text: str, decimal_mark: str = ".") -> Fraction | None:
    """The value of text that is one number alone, such as a task's gold."""
    if len(text) > LONGEST:
        return None
    if text.isdecimal():
        return Fraction(int(text))
    text = narrow(straight(plain(text) if "\\" in text else text))
    found = _NUMBER.fullmatch(text.strip().removesuffix(".").rstrip(f"{_MONEY} "))
    return found and _value(found, decimal_mark, (), either_mark=False)


def _value(
    found: re.Match[str], mark: str, units: Collection[str], *, either_mark: bool
) -> Fraction | None:
    if len(found[0]) > LONGEST or (found["sign"] and found["inner"]):
        return None
    try:
        value = _decimal(found["digits"] or "0", mark, either_mark)
        if vulgar := found["vulgar"]:
            value += Fraction(unicodedata.numeric(vulgar)).limit_denominator(10)
        elif found["mixed"]:
            value += Fraction(found["mixed"])
        elif under := found["under"]:
            value /= _decimal(under.lstrip("-"), mark, either_mark) * (-1 if "-" in under else 1)
        elif power := found["e"] or found["tens"] or found["power"]:
            exponent = int(re.sub(r"[^-\d]", "", power.translate(_RAISED)))
            if abs(exponent) > LONGEST:
                return None
            value = value**exponent if found["power"] else value * Fraction(10) ** exponent
    except (ValueError, ZeroDivisionError):
        return None
    scale = found["scale"] or ""
    # Without money, 5K is kelvin and 5m is metres.
    if scale in ("k", "M", "B") or (found["money"] and scale.lower() in _LETTER_SCALES):
        scale = "" if scale in units else _LETTER_SCALES[scale.lower()]
    elif scale == "b":
        return None
    for word in _SCALE_WORD.findall(scale.lower()):
        value *= 1 if word in units else SCALES[word]
    return -value if (found["sign"] or found["inner"] or "+") != "+" else value


def _decimal(digits: str, mark: str, either_mark: bool) -> Fraction:
    """With `either_mark`, digits that make no sense with `mark` are read with the other."""
    digits = digits.translate(_RAISED)
    other = "," if mark == "." else "."
    for point, group in ((mark, other), (other, mark))[: 1 + either_mark]:
        whole, _, part = digits.partition(point)
        grouped = rf"\d*|(?!0)\d{{1,3}}(?:[{group} ']\d{{3}})+|\d\d?(?:,\d\d)+,\d{{3}}"
        if re.fullmatch(grouped, whole) and (not part or part.isdecimal()):
            return Fraction(int(re.sub(r"\D", "", whole) + part), 10 ** len(part))
    raise ValueError(digits)
