"""Naming the cause of an error that a server reports."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from evalpact.rig import Failure
from evalpact.rig.retry import LONGEST_HINT_S
from evalpact_runner.routes._wire import dig, label

_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|credit|balance|funds)|credit[_ ]balance|billing_(error|hard_limit)"
    r"|(spend|usage)_limit_(exceeded|reached)|specified (workspace )?api usage limits"
    r"|budget_exceeded|budget has been exceeded"
)
_BAD_KEY = re.compile(
    r"authentication_error|(invalid|incorrect)[_ ](x-)?api[_ -]key"
    r"|api[_ ]key[_ ](invalid|not valid)"
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|(prompt|input) (is )?too long"
    r"|maximum (context|model|prompt) length|context (size|length|window) (has been |is )?exceeded"
    r"|(exceeds?|longer than|greater than) .{0,30}(context (size|length|window|limit))"
    r"|input token count .{0,30}exceeds"
)
_FILTERED = re.compile(
    r"content_filter|(content|bio|misalignment)_policy|responsibleaipolicy|moderation|was flagged"
)
_RATE = re.compile(r"rate[_ ]limit|too[_ ]many[_ ]requests|slow_down|resource_exhausted")
_INVALID = re.compile(
    r"invalid_(request_error|prompt|image|base64)|(not_found|permission)_error|data_residency"
    r"|image_(too|parse|file|media)"
)
# Servers answer 500 to these, though the same request must fail again.
_LASTING = re.compile(
    r"requires --jinja|(image|audio|video) input is not supported|does not support (tools|images)"
    r"|jinja exception|raise_exception|failed to parse (tools|messages|tool call arguments)"
    r"|tool call id.{0,60}(length of 9|9 alphanumeric)|not_supported_error"
)
_READ_AT_MOST = 2000


def from_status(status: int, headers: Mapping[str, str], body: Any) -> Failure:
    """The failure for a response that is not a success. `body` is its JSON, or else its text."""
    message, words = _read(body)
    wait = _retry_after(headers)
    advice = headers.get("x-should-retry")
    code = _by_status(status, words, asks_to_wait=wait is not None)
    if code == "route.redirect":
        message = f"moved to {headers.get('location', 'an unnamed address')}"
    elif code == "route.rejected" and advice == "true":
        code = "route.server-error"
    lasting = advice == "false" or (advice != "true" and bool(_LASTING.search(words)))
    detail = f"HTTP {status}: {message}" if message else f"HTTP {status}"
    if wait and wait > LONGEST_HINT_S:
        lasting, detail = True, f"{detail} (it asks for a wait of {wait:.0f} s)"
    return Failure(code, detail, status=status, retry_after=wait, lasting=lasting, raw=body)


def from_body(body: Any) -> Failure:
    """The failure for an error inside a successful response or its stream."""
    message, words = _read(body)
    number = dig(body, "error", "code")
    if type(number) is int and number >= 500:
        code = _by_words(words) or "route.error-in-reply"
    elif number == 402 or _NO_CREDIT.search(words):
        code = "route.out-of-credit"
    elif number == 401 or _BAD_KEY.search(words):
        code = "route.auth"
    elif number == 429 or _RATE.search(words):
        code = "route.rate-limit"
    else:
        code = _by_words(words) or "route.error-in-reply"
    lasting = number == 400 or bool(_INVALID.search(words) or _LASTING.search(words))
    return Failure(code, message or "an error with no message", lasting=lasting, raw=body)


def _by_status(status: int, words: str, *, asks_to_wait: bool) -> str:
    if status < 400:
        return "route.redirect"
    if status >= 500:
        # It may quote the model, whose talk of an empty account must not halt the run.
        return _by_words(words) or "route.server-error"
    if status == 402:
        return "route.rate-limit" if asks_to_wait else "route.out-of-credit"
    if _NO_CREDIT.search(words):
        return "route.out-of-credit"
    if status == 429:
        return "route.rate-limit"
    if status in (401, 407) or _BAD_KEY.search(words):
        return "route.auth"
    if code := _by_words(words):
        return code
    if status == 403:
        return "route.rate-limit" if _RATE.search(words) else "route.auth"
    if status == 408:
        return "route.timeout"
    return "route.server-error" if status == 409 else "route.rejected"


def _by_words(words: str) -> str | None:
    if _OVERFLOW.search(words):
        return "route.context-overflow"
    return "route.content-filter" if _FILTERED.search(words) else None


def _read(body: Any) -> tuple[str, str]:
    """An error's message, and all of its words and codes in lower case."""
    if isinstance(body, list) and body:
        body = body[0]
    error = dig(body, "error") or body
    told = (dig(error, "message"), dig(error, "detail"), error)
    message = str(next(filter(None, told), ""))
    # A validation error quotes the request, and a task's words must not choose the cause.
    prose = next(filter(None, map(label, told)), "").partition("'input':")[0]
    paths = ("type", "code", "status", "innererror.code", "details.error_code", "metadata.raw")
    codes = (label(dig(error, *path.split("."))) or "" for path in paths)
    return message, " ".join(each[:_READ_AT_MOST] for each in (prose, *codes)).lower()


def _retry_after(headers: Mapping[str, str]) -> float | None:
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
