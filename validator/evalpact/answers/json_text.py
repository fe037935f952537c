"""JSON as the answer."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from evalpact.answers.afterthoughts import afterthought
from evalpact.answers.doubts import REFUSAL, NoAnswer, is_hedged, is_negated
from evalpact.answers.markup import fences, layers
from evalpact.answers.reader import Answer, Form
from evalpact.answers.statements import statements

_CANDIDATE = re.compile(r"\{(?=\s*(?:[\"'{}\[]|\w+:))|\[")
_BROKEN = re.compile(r"[{\[\s]+[\"'{\[]|\{\s*\w+:")
_MOST_TRIES = 1000
"""Brackets that open no value. Python's decoder counts the lines before each."""
_FOOTNOTE = re.compile(r"\[\d*\]")
_LEADS_UP = re.compile(r"(?i)(?:\A|[:=\n]|\b(?:is|are|be|returns?|gives?) )(?:[\s*`$]|json)*\Z")
_MARKED = re.compile(r"(?i)\banswer\**(?::| is)(?:[\s*`:]|json)*\Z")
_ENDS = re.compile(r"[ *`$]*(?:\.\s|\.?(?:\n|\Z))")
_ANOTHER_RESULT = re.compile(r"(?im)^\W*(?:output|result|returns?)\W*:")


class Members(list[tuple[str, Any]]):
    """An object as pairs, so that a key which stands twice is not read by its last value."""


class Value(NamedTuple):
    start: int
    end: int
    value: Members | list[Any] | None
    """None where a bracket opens no value."""


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=Members, parse_float=Decimal)


def values_in(text: str) -> Iterator[Value]:
    """Each object or list among prose, and each bracket that only seems to open one."""
    place = tries = 0
    while tries < _MOST_TRIES and (opening := _CANDIDATE.search(text, place)):
        try:
            value, place = _DECODER.raw_decode(text, opening.start())
        except (ValueError, ArithmeticError, RecursionError):
            value, place, tries = None, opening.end(), tries + 1
        yield Value(opening.start(), place, value)


def canonical(text: str) -> object:
    """A form that is equal for the same JSON in any layout. None if the text is not JSON."""
    with suppress(ValueError, ArithmeticError, RecursionError):
        return _hashable(_DECODER.decode(text))
    return None


def _hashable(value: Any) -> object:
    if isinstance(value, Members):
        return frozenset((key, _hashable(item)) for key, item in value)
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return isinstance(value, bool), value


def last_json(reply: str) -> str:
    """The reply if it is JSON, else its last code fence, else its last object or list.

    A broken value is given as it is: a part of it must not be taken for the answer.
    Raises NoAnswer if the words around the value disown it.
    """
    text = reply.strip()
    if canonical(text) is not None:
        return text
    blocks = fences(text)
    holding = [each for each in blocks if each.code.lstrip().startswith(("{", "["))]
    if holding or (blocks and not _last_value(text[: blocks[-1].start])):
        block = (holding or blocks)[-1]
        found, before, after = block.code.strip(), text[: block.start], text[block.end :]
    else:
        found = _last_value(text) or layers(text)[-1]
        before, _, after = text.rpartition(found) if found else ("", "", "")
    if turn := afterthought(after[:2000].lstrip("`.\n ")):
        if corrected := _last_value(after):
            return corrected
        if turn.withdraws:
            raise NoAnswer("the reply withdraws its answer")
    lead = before[-400:]
    is_sample = REFUSAL.search(lead) and re.search(r"(?i)\b(?:would|example)\b", lead)
    if is_sample or is_negated(lead, len(lead), len(lead)):
        raise NoAnswer("the reply does not give its JSON as the answer")
    return found


def placed(found: str, reply: str) -> Answer[str]:
    """The JSON that `last_json` found, with how it stands in the reply."""
    if found in layers(reply):
        return Answer(found, found, "alone")
    before = reply.rpartition(found)[0] if found else ""
    return Answer(found, found, "marked" if _MARKED.search(before[-40:]) else "prose")


def stated_json(reply: str) -> Answer[str] | None:
    """The reply's only or marked JSON value, if it is no part of a longer answer."""
    answer = placed(last_json(reply), reply)
    if not answer.text.startswith(("{", "[")):
        return None
    before, _, after = reply.rpartition(answer.text)
    others = after if answer.found == "marked" else before + after
    if re.search(r"[}\]]", others) or is_hedged(reply, len(before), len(reply) - len(after)):
        return None
    if _ANOTHER_RESULT.search(after) or any(statements(after, Form.markers)):
        return None
    return answer if _LEADS_UP.search(before[-40:]) and _ENDS.match(after) else None


def _last_value(text: str) -> str | None:
    found = None
    for start, end, value in values_in(text):
        if value is None and _BROKEN.match(text, start, start + 200):
            return text[start:]
        if value is not None and not (found and _FOOTNOTE.fullmatch(text, start, end)):
            found = text[start:end]
    return found
