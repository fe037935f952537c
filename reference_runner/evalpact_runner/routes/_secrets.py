"""Reading secrets from the environment, and taking them out of whatever a server sends back."""

import os
import re
from collections.abc import Iterable
from typing import Any

import orjson

from evalpact.errors import InputError
from evalpact.rig import Failure

MASK = "[secret]"
SHORTEST_IN_REPLIES = 8
"""A shorter value, such as the placeholder `none`, may well be a word of a right answer."""
LONGEST_DETAIL = 600
LONGEST_RAW = 16_384


def secret(variable: str, key: str) -> str:
    """The value of the variable that the contract's `key` names."""
    value = os.environ.get(variable, "")
    if not value.strip():
        raise InputError(
            f"{key} names the environment variable {variable}, which is "
            + ("empty" if variable in os.environ else "not set"),
            f"export {variable}, or remove {key} if the server needs no key",
        )
    if not (value.isascii() and value.isprintable()) or value != value.strip():
        raise InputError(
            f"the value of {variable} cannot go in a header: it has a line break, a space at one "
            "end, or a character that is not printable ASCII",
            f"set {variable} to the bare value; a file or a paste often adds a line break",
        )
    return value


class Scrubber:
    def __init__(self, values: Iterable[str]) -> None:
        whole = set(values)
        # A server may quote a token without its scheme.
        tokens = {re.sub(r"(?i)^(bearer|basic|token) +", "", value) for value in whole}
        secrets = sorted(whole | tokens, key=len, reverse=True)
        long = [_spellings(each) for each in secrets if len(each) >= SHORTEST_IN_REPLIES]
        short = [rf"\b{_spellings(each)}\b" for each in secrets[len(long) :]]
        self._in_replies = re.compile("|".join(long)) if long else None
        self._in_errors = re.compile("|".join(long + short)) if secrets else None

    def reply(self, document: Any) -> Any:
        if self._in_replies and self._in_replies.search(orjson.dumps(document).decode()):
            return _masked(document, self._in_replies)
        return document

    def data(self, data: bytes) -> bytes:
        """Mask a body that is passed on unread."""
        if not self._in_replies:
            return data
        text = self._in_replies.sub(MASK, data.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape")

    def failure(self, failure: Failure) -> Failure:
        """A copy fit for a record. It is shortened last, so that no part of a secret is left."""
        detail, raw = failure.detail[: 2 * LONGEST_RAW], failure.raw
        if len(written := orjson.dumps(raw)) > LONGEST_RAW:
            raw = written[: 2 * LONGEST_RAW].decode(errors="replace")
        if self._in_errors:
            detail, raw = _masked([detail, raw], self._in_errors)
        detail = " ".join(detail[:LONGEST_RAW].encode(errors="replace").decode().split())
        return Failure(
            failure.code,
            detail if len(detail) <= LONGEST_DETAIL else detail[:LONGEST_DETAIL] + "...",
            status=failure.status,
            retry_after=failure.retry_after,
            lasting=failure.lasting,
            raw=raw[:LONGEST_RAW] if isinstance(raw, str) else raw,
        )


def _spellings(value: str) -> str:
    """A pattern for the value as it is, escaped for JSON up to three times, or for a URL."""
    return "".join(
        char
        if char.isalnum()
        else rf"(?:\\{{0,7}}{re.escape(char)}|(?i:\\{{1,4}}u{ord(char):04x}|%{ord(char):02x}))"
        for char in value
    )


def _masked(value: Any, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, str):
        return pattern.sub(MASK, value)
    if isinstance(value, list):
        return [_masked(each, pattern) for each in value]
    if isinstance(value, dict):
        return {_masked(key, pattern): _masked(each, pattern) for key, each in value.items()}
    return value
