"""The text that a workbook's cell shows, from its value and its number format (ECMA-376)."""

import calendar
import datetime
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

Moment = datetime.datetime | datetime.date | datetime.time | datetime.timedelta
Token = tuple[str, bool]
"""Some text, and whether it is a code. Otherwise it is shown as it is."""

_TOKEN = re.compile(
    r"""
      "(?P<quoted>[^"]*)" | \\(?P<escaped>.) | \[\$(?P<currency>[^\]-]*)[^\]]*\]
    | (?P<code> \[(?:h+|m+|s+|[<>=]+-?\d+(?:\.\d+)?)\] | general | am/pm | a/p | e[+-]
              | y+ | m+ | d+ | h+ | s+ | [0\#?.,%/;@] )
    | \[[^\]]*\] | [_*].  # A colour, a locale, or padding.
    | (?P<other>.)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[\d.]+)\]")
_TESTS = {"<": operator.lt, "<=": operator.le, "=": operator.eq}
_TESTS |= {">": operator.gt, ">=": operator.ge, "<>": operator.ne}
_DIGITS = ("0", "#", "?")
_LONGEST_FORMAT = 255
_EXACT = Context(prec=1200, rounding=ROUND_HALF_UP)


@lru_cache(maxsize=256)
def _sections(style: str) -> list[list[Token]]:
    sections: list[list[Token]] = [[]]
    for match in _TOKEN.finditer(style[:_LONGEST_FORMAT]):
        if match["code"] == ";":
            sections.append([])
        elif match["code"]:
            sections[-1].append((match["code"].lower(), True))
        elif match.lastgroup:
            sections[-1].append((match[match.lastgroup], False))
    return sections


def significant(value: float) -> Decimal:
    """To the 15 digits that a spreadsheet keeps, so that 0.1 + 0.2 is 0.3 and 42.0 is 42."""
    return Decimal(value if isinstance(value, int) else f"{value:.15g}")


def shown_number(value: float, style: str) -> str:
    """A number as its format shows it, with a point and commas whatever the locale."""
    number = significant(value)
    tokens, signed = _section_for(number, _sections(style or "General")[:3])
    codes = [text for text, is_code in tokens if is_code]
    size = abs(number).scaleb(2 * codes.count("%"))
    if not number.is_finite() or not tokens:
        return f"{number:f}"  # A format that hides the value does not make the cell empty.
    if "general" in codes or "@" in codes:
        text = "".join(f"{size:f}" if c and t in ("general", "@") else t for t, c in tokens)
    elif "/" in codes and "?" in codes:
        text = _fraction(size, tokens)
    elif marks := [n for n, token in enumerate(tokens) if token in (("e+", True), ("e-", True))]:
        text = _scientific(size, tokens, marks[0])
    else:
        text = _fixed(size, tokens)
    is_negative = signed and number < 0 and re.search("[1-9]", text)
    return ("-" if is_negative else "") + text.strip()


def _section_for(number: Decimal, sections: list[list[Token]]) -> tuple[list[Token], bool]:
    """The part of a format that applies, and whether a minus sign must be put before it."""
    conditions = [_CONDITION.fullmatch(each[0][0]) if each else None for each in sections]
    if any(conditions):
        for tokens, condition in zip(sections, conditions, strict=True):
            if not condition:
                return tokens, True
            if _TESTS[condition[1]](number, Decimal(condition[2])):
                return tokens[1:], True
        return [], True
    if number < 0 and len(sections) > 1:
        return sections[1], False
    return sections[2 if number == 0 and len(sections) > 2 else 0], True


def _places(tokens: list[Token]) -> list[int]:
    return [n for n, (text, is_code) in enumerate(tokens) if is_code and text in _DIGITS]


def _split(tokens: list[Token]) -> tuple[list[int], list[int]]:
    """The places of the digits before the point, and of those after it."""
    point = tokens.index((".", True)) if (".", True) in tokens else len(tokens)
    places = _places(tokens)
    return [n for n in places if n < point], [n for n in places if n > point]


def _rounded(size: Decimal, decimals: int) -> Decimal:
    return size.quantize(Decimal(1).scaleb(-decimals), context=_EXACT)


def _fixed(size: Decimal, tokens: list[Token]) -> str:
    whole, part = _split(tokens)
    texts = [text for text, _ in tokens]
    if not (whole or part):
        return "".join(texts)
    commas = [n for n, token in enumerate(tokens) if token == (",", True) and n > (whole + part)[0]]
    grouping = [n for n in commas if whole and n < whole[-1]]
    size = size.scaleb(-3 * (len(commas) - len(grouping)))  # A comma at the end means thousands.
    before, _, after = f"{_rounded(size, len(part)):f}".partition(".")
    before = before.lstrip("0").zfill(sum(texts[n] == "0" for n in whole))
    after = after.rstrip("0").ljust(sum(texts[n] == "0" for n in part), "0")
    for n in (*whole, *part, *commas):
        texts[n] = ""
    for n, digit in zip(part, after, strict=False):
        texts[n] = digit
    if grouping:
        before = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", before)
    for n in reversed(() if grouping else whole[1:]):
        texts[n], before = before[-1:], before[:-1]
    first = whole[0] if whole else tokens.index((".", True))
    texts[first] = before + texts[first]
    return "".join(texts)


def _scientific(size: Decimal, tokens: list[Token], mark: int) -> str:
    whole, part = _split(tokens[:mark])
    step = max(len(whole), 1)
    power = size.adjusted() // step * step if size else 0
    if _rounded(size.scaleb(-power), len(part)) >= 10**step:
        power += step
    sign = "-" if power < 0 else tokens[mark][0][1].strip("-")
    exponent = _fixed(Decimal(abs(power)), tokens[mark + 1 :])
    return f"{_fixed(size.scaleb(-power), tokens[:mark])}E{sign}{exponent}"


def _fraction(size: Decimal, tokens: list[Token]) -> str:
    written = "".join(text for text, _ in tokens)
    found = re.search(r"([0#?]+ +)?[0#?]+/(?:([1-9]\d*)|([0#?]+))", written)
    if not found:
        return f"{size:f}"
    whole = int(size) if found[1] else 0
    rest = Fraction(size) - whole
    below = int(found[2] or rest.limit_denominator(10 ** len(found[3]) - 1).denominator)
    above = round(rest * below)
    if found[1] and above == below:
        whole, above = whole + 1, 0
    text = f"{whole or ''} {above}/{below}".strip() if above else str(whole)
    return written[: found.start()] + text + written[found.end() :]


def shown_moment(value: Moment, style: str) -> str:
    """A date or a time as its format shows it.

    A date in figures alone is written as 1969-07-20: the order of 1/2/2024 depends on the reader.
    """
    tokens = _with_minutes(_sections(style)[0])
    codes = {text for text, is_code in tokens if is_code}
    letters = {code.lstrip("[")[0] for code in codes}
    if letters.isdisjoint("ymdhns"):
        return str(value).removesuffix(" 00:00:00")
    has_day = not codes.isdisjoint(("d", "dd"))
    if has_day and {"y", "m"} <= letters and not ("yyyy" in codes and codes & {"mmm", "mmmm"}):
        date = [n for n, (text, is_code) in enumerate(tokens) if is_code and text[0] in "ymd"]
        tokens[date[0] : date[-1] + 1] = _sections("yyyy-mm-dd")[0]
    moment, elapsed = _moment(value, has_fraction="0" in codes)
    is_12 = not codes.isdisjoint(("am/pm", "a/p"))
    parts, fraction = _parts(moment, elapsed, is_12), iter(f"{moment.microsecond:06}")
    texts = (
        text if not is_code else next(fraction, "0") if text == "0" else parts.get(text, text)
        for text, is_code in tokens
    )
    return "".join(texts).strip()


def _with_minutes(tokens: list[Token]) -> list[Token]:
    """Write `n` for each `m` that means minutes: one after hours, or before seconds."""
    units = [(n, text) for n, (text, is_code) in enumerate(tokens) if is_code and text[-1] != "0"]
    units = [(n, text.lstrip("[")[0]) for n, text in units if text.lstrip("[")[0] in "ymdhs"]
    letters, changed = " " + "".join(letter for _, letter in units) + " ", list(tokens)
    for place, (n, _) in enumerate(units):
        if tokens[n][0] in ("m", "mm") and (letters[place] == "h" or letters[place + 2] == "s"):
            changed[n] = "n" * len(tokens[n][0]), True
    return changed


def _moment(value: Moment, *, has_fraction: bool) -> tuple[datetime.datetime, int]:
    """The value as a date with a time, and as the seconds since a spreadsheet's day zero."""
    zero = datetime.datetime.fromisoformat("1899-12-30")
    match value:
        case datetime.datetime():
            moment = value
        case datetime.date():
            moment = datetime.datetime.combine(value, datetime.time())
        case datetime.time():
            moment = datetime.datetime.combine(zero, value)
        case _:
            moment = zero + value
    if not has_fraction and moment.year < datetime.MAXYEAR:
        moment += datetime.timedelta(seconds=0.5)
    return moment, int((moment - zero).total_seconds())


def _parts(moment: datetime.datetime, elapsed: int, is_12: bool) -> dict[str, str]:
    hour = (moment.hour % 12 or 12) if is_12 else moment.hour
    counts = {"m": moment.month, "d": moment.day, "h": hour, "n": moment.minute, "s": moment.second}
    parts = {code * n: f"{count:0{n}}" for code, count in counts.items() for n in (1, 2)}
    totals = {"h": elapsed // 3600, "m": elapsed // 60, "s": elapsed}
    parts |= {f"[{code * n}]": f"{count:0{n}}" for code, count in totals.items() for n in (1, 2)}
    month, day = calendar.month_name[moment.month], calendar.day_name[moment.weekday()]
    parts |= {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "dddd": day}
    year, half = f"{moment.year:04}", "AM" if moment.hour < 12 else "PM"
    parts |= {"y": year[2:], "yy": year[2:], "yyy": year, "yyyy": year}
    return parts | {"am/pm": half, "a/p": half[0], "@": ""}
