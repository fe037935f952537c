"""The words that make a mention no answer: a negation, a hedge, a list or a refusal."""

import re

from evalpact.answers.words import pattern


class NoAnswer(Exception):
    """The message says why, as in "the reply hedges"."""


def _any(*templates: str) -> re.Pattern[str]:
    return pattern("|".join(templates))


_OPEN, _CLOSE = r"[\s:\"'(\[$]*\Z", r"[\"')\]]*"
OR = pattern("(?:{or}| [ou] )").pattern
REFUSAL = pattern("{refusal}")
_NOT_BEFORE = _any(
    "(?<!none ){not}(?: {filler})*" + _OPEN,
    # In "those who do not swim number 5", the negation belongs to the subject.
    r"(?<!who )(?<!that )(?<!which ){does_not}(?! (?:is|are|was|were|only|until)\b)"
    r"(?: \w+ly)? \w+(?: {link})* [\"'(\[$]*\Z",
    r"(?:\bnot|n't) the [a-z]+ of \Z",
    r"{disowning} [\"'(\[$]*\Z|\bnon-\Z",
    r"{disbelief}[^,;]*\Z",
)
_NOT_AFTER = _any(
    # B is clearly wrong
    _CLOSE + r"(?: \w+)?(?:,? which)?(?: (?:is|was|are|would be|seems)(?: \w+ly| also)?| ?[-–—:(])"
    r" ?{wrong}",
    _CLOSE
    + r"(?: \w+)? (?:is|was|are)n't (?:it\b|(?:the |an? )?(?:correct|right|answer|valid|true))",
    _CLOSE + r" ?{denial}|\? *no\b",
    # B by their count, but they are mistaken
    r"[^,;]{0,40}, (?:but|though|which)(?: \w+)?"
    r"(?:(?: is|'s| are|'re| was) (?:wrong|incorrect|mistaken|false)| disagree)\W*\Z",
)
_HEDGE_BEFORE = _any(
    r"{hedge}(?:(?!\b(?:but|so|therefore|thus)\b)[^;])*\Z",
    OR + r"(?: (?:else|even|about|option|choice))?[\s\"'(\[$]*\Z",
    r"(?:{trying}|\A\W*(?:suppose|assume)\b)[^,;=]*\Z",
    r"\bone of:? *\Z|\byes and \Z",
    r"(?:\A|\bis |: )[^\W\d]{3,}/\Z",  # positive/negative
)
_HEDGE_AFTER = _any(
    _CLOSE
    + r"(?:(?<=\d)(?: [^\W\d]+){2}|(?: [^\W\d]+)?)[,.\s(]*"
    + OR
    + r"(?! (?:so|equivalently|in other words)\b)",
    _CLOSE + r"(?:,? \(?{maybe}| ?[?？]|(?: \w+)? {rival})",
    # B, though it might be C
    _CLOSE + r",? \(?(?:but|(?:al)?though) it (?:might|may|could)(?: \w+){0,3} be (?!\w+ed\b)",
    r"(?: \w+)? if\b.{0,100}\b(?:otherwise|else|if not)\b",
    r"(?<=[^\W\d]{2})/[^\W\d]{3,}[.!]?\Z|(?<=yes) and no\b|か(?![らもなっ])",
)
_BOUND = _any(
    r"{bound}\s*\Z",
    r"(?:\A|\b(?:is|be|are) )(?:at least|at most|over|under|above|below|up to)\s*\Z",
)
_LIMIT = pattern(r"\b(?:(?!add|sum|c[oa]m|round|total)\w+ up to|at least|at most) \Z")
_WANTS = pattern(r"\b(?:least|most|minimum|maximum|the \w{3,}est|needs?|must|should|can|up to)\b")
_ASKS = re.compile(r"[?？][\"')*\s]*\Z")
_NEAR = 200


def is_negated(sentence: str, start: int, end: int) -> bool:
    before = sentence[max(start - _NEAR, 0) : start]
    return bool(_NOT_BEFORE.search(before) or _NOT_AFTER.match(sentence, end))


def is_hedged(sentence: str, start: int, end: int) -> bool:
    before = sentence[max(start - _NEAR, 0) : start]
    return bool(_HEDGE_BEFORE.search(before) or _HEDGE_AFTER.match(sentence, end))


def is_bounded(sentence: str, start: int, question: str) -> bool:
    """Whether a number is only a bound. Where a limit is asked for, "at least 5" gives it."""
    before = sentence[max(start - 40, 0) : start]
    if _LIMIT.search(before) and not _WANTS.search(f"{question} {_LIMIT.sub('', before)}"):
        return True
    return bool(_BOUND.search(before))


def is_question(sentence: str) -> bool:
    return bool(_ASKS.search(sentence[-20:]))
