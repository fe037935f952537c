"""A gold that is a date, which a spreadsheet and a model each spell in their own way."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import Literal

Order = Literal["day-first", "month-first"]

_LIKELY = re.compile(
    r"(?i)(?:\d{1,4}|[a-z]{3,9}\.?)(?:st|nd|rd|th)?[-/. ].{1,18}\d\d(?:[ T]00:00(?::00)?)?\.?"
)
_NOISE = re.compile(r"(?i)(?<=\d)(?:st|nd|rd|th)\b|\bof\b|[ T]00:00(?::00)?\Z|(?<=\bsep)t\b")
_NUMBERS = re.compile(r"(\d\d?)([-/])(\d\d?)\2(\d{4}|\d\d)")
_PLAIN_FORMATS = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_DAY, _MONTH = r"\d\d?(?:st|nd|rd|th)?", r"[A-Za-z]{3,9}\.?"
_MENTION = re.compile(
    rf"\b(?:(?:the )?{_DAY} (?:of )?{_MONTH},? \d{{4}}|{_MONTH} {_DAY},? \d{{4}}"
    r"|\d\d?-[A-Za-z]{3}-\d{4}|\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})\b"
)
_BOUND = re.compile(
    r"(?i)(?:\b(?:before|after|prior to|(?:later|earlier) than)(?: or on)?(?: the)? [*_]*"
    r"|\b\d\d?(?:st|nd|rd|th)?(?: ?[-\u2013] ?| and | to )|ty-)\Z"
)
_BOUND_AFTER = re.compile(r"(?i)[*_]*(?: B\.?C|,? at the (?:latest|earliest))")


def readings(text: str, order: Order | None = None) -> set[date]:
    """Each day that the whole text can mean."""
    if not _LIKELY.fullmatch(text := text.strip()):
        return set()
    found = set()
    for spelled, form in _candidates(_NOISE.sub("", text.rstrip(".")), order):
        with suppress(ValueError):
            found.add(datetime.strptime(spelled, form).date())
    return found


def _candidates(text: str, order: Order | None) -> Iterator[tuple[str, str]]:
    words = " ".join(re.split(r"[-/.,\s]+", text))
    if numbers := _NUMBERS.fullmatch(text):
        forms = {"day-first": "%d %m %Y", "month-first": "%m %d %Y"}
        if len(numbers[4]) == 4 or numbers[2] == "/":  # 3-2-10 may be a score or a code.
            yield from _centuries(words, [forms[order]] if order else forms.values())
    elif re.fullmatch(r"\d\d?\.\d\d?\.\d{4}", text):
        yield words, "%d %m %Y"
    elif re.fullmatch(r"\d\d?-[A-Za-z]{3}-\d\d", text):
        yield from _centuries(words, ["%d %b %Y"])
    elif not re.fullmatch(r"[\d ,]+", text):  # Those are three numbers.
        yield from ((words, form) for form in _PLAIN_FORMATS)


def _centuries(words: str, forms: Iterable[str]) -> Iterator[tuple[str, str]]:
    start, _, year = words.rpartition(" ")
    years = [year] if len(year) == 4 else [f"19{year}", f"20{year}"]
    return ((f"{start} {each}", form) for form in forms for each in years)


def days_in(text: str, order: Order | None = None) -> Iterator[tuple[re.Match[str], date]]:
    """Each whole date in the text that can mean only one day, with that day."""
    for found in _MENTION.finditer(text):
        if len(days := readings(found[0].removeprefix("the "), order)) == 1:
            yield found, days.pop()


def is_bound(text: str, start: int, end: int) -> bool:
    """Whether a date or a year only bounds the answer, as in "before 20 July 1969"."""
    return bool(_BOUND.search(text[max(start - 40, 0) : start]) or _BOUND_AFTER.match(text, end))


def order_in(texts: Iterable[str]) -> Order | None:
    """How a file writes 01/02/2024, if its other dates show it and none disagrees."""
    shown: set[Order] = set()
    for text in texts:
        if (numbers := _NUMBERS.fullmatch(text.strip())) and readings(text):
            if int(numbers[1]) > 12:
                shown.add("day-first")
            elif int(numbers[3]) > 12:
                shown.add("month-first")
    return shown.pop() if len(shown) == 1 else None
