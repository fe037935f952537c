"""Naming the cause of an error that a server reports."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from evalpact.rig import Failure
from evalpact.rig.retry import LONGEST_HINT_S
from evalpact_runner.routes.wire import get_path, label
from evalpact_runner.routes.wordings import says

_BY_WORDS = {
    # These come first, as they may quote the model.
    "unreadable-call": "tool.unreadable-call",
    "unreadable-json": "answer.format",
    "cap-spent": "budget.output-tokens",
    "context-overflow": "route.context-overflow",
    "content-filter": "route.content-filter",
}
_WAIT_IN_WORDS = re.compile(r"(?:retry|try again) in (\d+(?:\.\d+)?) ?(ms|s)")
_CODES = (
    *("type", "code", "status", "innererror.code", "details.error_code"),
    *("metadata.raw", "metadata.error_type"),
)
_READ_AT_MOST = 2000


def from_status(status: int, headers: Mapping[str, str], body: Any) -> Failure:
    """The failure for a response that is not a success. `body` is its JSON, or else its text."""
    message, words = _read(body)
    wait = retry_after(headers)
    if wait is None and status == 429 and (found := _WAIT_IN_WORDS.search(words)):
        wait = float(found[1]) / (1000 if found[2] == "ms" else 1)  # Gemini sends no header.
    advice = headers.get("x-should-retry")
    code = _by_status(status, words, asks_to_wait=wait is not None)
    if code == "route.redirect":
        message = f"moved to {headers.get('location', 'an unnamed address')}"
    elif code == "route.rejected" and advice == "true":
        code = "route.server-error"
    lasting = advice == "false" or (advice != "true" and says("lasting", words))
    detail = f"HTTP {status}: {message}" if message else f"HTTP {status}"
    if wait and wait > LONGEST_HINT_S:
        lasting, detail = True, f"{detail} (it asks for a wait of {wait:.0f} s)"
    return Failure(code, detail, status=status, retry_after=wait, lasting=lasting, raw=body)


def from_body(body: Any) -> Failure:
    """The failure for an error inside a successful response or its stream."""
    message, words = _read(body)
    number = get_path(body, "error", "code")
    if isinstance(number, str) and re.fullmatch(r"[0-9]{3}", number):  # As LiteLLM writes it.
        number = int(number)
    if type(number) is int and number >= 500:
        code = _by_words(words) or "route.error-in-reply"
    elif number == 402 or says("out-of-credit", words):
        code = "route.out-of-credit"
    elif number == 401 or says("bad-key", words):
        code = "route.auth"
    elif number == 429 or says("rate-limit", words):
        code = "route.rate-limit"
    else:
        code = _by_words(words) or "route.error-in-reply"
    lasting = number == 400 or says("invalid-request", words) or says("lasting", words)
    return Failure(code, message or "an error with no message", lasting=lasting, raw=body)


def _by_status(status: int, words: str, *, asks_to_wait: bool) -> str:
    if status < 400:
        return "route.redirect"
    if status >= 500:
        # It may quote the model, whose talk of an empty account must not halt the run.
        return _by_words(words) or "route.server-error"
    if says("unreadable-call", words):
        return "tool.unreadable-call"
    if status == 402:
        return "route.rate-limit" if asks_to_wait else "route.out-of-credit"
    if says("out-of-credit", words):
        return "route.out-of-credit"
    if status == 429:
        return "route.rejected" if says("above-the-limit", words) else "route.rate-limit"
    if status in (401, 407) or says("bad-key", words):
        return "route.auth"
    if code := _by_words(words):
        return code
    if status == 403:
        return "route.rate-limit" if says("rate-limit", words) else "route.auth"
    if status == 408:
        return "route.timeout"
    return "route.server-error" if status == 409 else "route.rejected"


def _by_words(words: str) -> str | None:
    return next((code for meaning, code in _BY_WORDS.items() if says(meaning, words)), None)


def _read(body: Any) -> tuple[str, str]:
    """An error's message, and all of its words and codes in lower case."""
    if isinstance(body, list) and body:
        body = body[0]
    error = get_path(body, "error") or body
    told = (get_path(error, "message"), get_path(error, "detail"), error)
    message = str(next(filter(None, told), ""))
    # A validation error quotes the request, and a task's words must not choose the cause.
    prose = next(filter(None, map(label, told)), "").partition("'input':")[0]
    codes = (label(get_path(error, *path.split("."))) or "" for path in _CODES)
    return message, " ".join(each[:_READ_AT_MOST] for each in (prose, *codes)).lower()


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers[name]) / per_second
        except (KeyError, ValueError):
            continue
        if 0 <= seconds < math.inf:
            return seconds
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        seconds = mktime_tz(date) - time.time() if date else 0
    except (ValueError, OverflowError):
        return None
    # A date in the past says only that the two clocks differ.
    return seconds if seconds > 0 else None
