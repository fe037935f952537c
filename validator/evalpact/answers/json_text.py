"""JSON as the answer."""

import json
import re

from evalpact.answers.afterthoughts import SECOND_THOUGHT, withdraws
from evalpact.answers.doubts import REFUSAL, NoAnswer, is_negated
from evalpact.answers.markup import fenced, layers
from evalpact.answers.sentences import sentences

_OPENING = re.compile(r"[{\[]")
_CANDIDATE = re.compile(r"\{(?=\s*(?:[\"'{}\[]|\w+:))|\[")
_BROKEN = re.compile(r"[{\[\s]+[\"'{\[]|\{\s*\w+:")
_MOST_TRIES = 1000
"""Brackets that open no value. Python's decoder counts the lines before each."""
_FOOTNOTE = re.compile(r"\[\d*\]")
_DECODER = json.JSONDecoder()


def last_json(reply: str) -> str:
    """The reply if it is JSON, else its last code fence, else its last object or list.

    A broken value is given as it is: a part of it must not be taken for the answer.
    Raises NoAnswer if the words around the value disown it.
    """
    text = reply.strip()
    if _end_of_value(text, 0) == len(text):
        return text
    if blocks := fenced(text):
        found = ([each for each in blocks if _OPENING.match(each)] or blocks)[-1]
    else:
        found = _last_value(text) or layers(text)[-1]
    before, _, after = text.rpartition(found) if found else ("", "", "")
    later = sentences(after[:2000].lstrip("`.\n "))
    if any(map(SECOND_THOUGHT.match, later)) and (corrected := _last_value(after)):
        return corrected
    if any(withdraws(each, follows_answer=each is later[0]) for each in later):
        raise NoAnswer("the reply withdraws its answer")
    lead = re.sub(r"```\w*\s*\Z", "", before[-400:])
    is_sample = REFUSAL.search(lead) and re.search(r"(?i)\b(?:would|example)\b", lead)
    if is_sample or is_negated(lead, len(lead), len(lead)):
        raise NoAnswer("the reply does not give its JSON as the answer")
    return found


def _last_value(text: str) -> str | None:
    found, place, tries = None, 0, 0
    while tries < _MOST_TRIES and (opening := _CANDIDATE.search(text, place)):
        start = opening.start()
        if end := _end_of_value(text, start):
            found = found if _FOOTNOTE.fullmatch(text, start, end) and place else text[start:end]
        elif _BROKEN.match(text, start, start + 200):
            return text[start:]
        place, tries = end or start + 1, tries + (not end)
    return found if tries < _MOST_TRIES else text


def _end_of_value(text: str, start: int) -> int | None:
    try:
        return _DECODER.raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return None
