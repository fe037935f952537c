"""JSON as the answer."""

import json
import re

from evalpact.answers.markup import fenced, layers

_OPENING = re.compile(r"[{\[]")
_CANDIDATE = re.compile(r"\{(?=\s*[\"'{}\[])|\[")
_FOOTNOTE = re.compile(r"\[\d*\]")
_DECODER = json.JSONDecoder()


def last_json(reply: str) -> str:
    """The reply if it is JSON, else its last code fence, else its last object or list.

    A broken value is given as it is: a part of it must not be taken for the answer.
    """
    text = reply.strip()
    if _end_of_value(text, 0) == len(text):
        return text
    if blocks := fenced(text):
        return ([each for each in blocks if _OPENING.match(each)] or blocks)[-1]
    found, place = layers(text)[-1], 0
    while opening := _CANDIDATE.search(text, place):
        start = opening.start()
        if end := _end_of_value(text, start):
            found = found if _FOOTNOTE.fullmatch(text, start, end) and place else text[start:end]
        elif re.match(r"[{\[\s]+[\"'{\[]", text[start : start + 200]):
            return text[start:]
        place = end or start + 1
    return found


def _end_of_value(text: str, start: int) -> int | None:
    try:
        return _DECODER.raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return None
