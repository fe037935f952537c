"""The forms of text that a schema names and does not check."""

import datetime
import re
import warnings
from urllib.parse import urlsplit

from evalpact.resources import Json

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)")


def format_fault(text: str, notes: Json) -> tuple[str, str] | None:
    """What is wrong with the text, and a help line."""
    if notes.get("format") == "regex" and (fault := _regex_fault(text)):
        return f"is not a regular expression: {fault}", "correct it, in Python's syntax"
    if notes.get("format") == "date-time" and not _is_moment(text):
        return "is not a date and time with an offset", "write it like 2026-03-02T09:00:00Z"
    if notes.get("x-url") and not _is_url(text):
        return "is not a URL with a host and a valid port", "write it like http://127.0.0.1:8000/v1"
    return None


def _regex_fault(pattern: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        return str(error)
    return None


def _is_moment(text: str) -> bool:
    try:
        return bool(_MOMENT.fullmatch(text) and datetime.datetime.fromisoformat(text.upper()))
    except ValueError:
        return False


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        _ = parts.port  # Reading it checks it.
        return bool(parts.hostname) and not re.search(r"\s", text)
    except ValueError:
        return False
