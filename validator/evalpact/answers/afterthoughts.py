"""Sentences that take back an answer, or that speak of a case other than the one asked about."""

import re

from evalpact.answers.question import Question

CONCLUDES = re.compile(
    r"\W*(?:(?:therefore|thus|hence|so|in (?:total|conclusion|all|summary)|altogether|finally"
    r"|overall|consequently|also,|donc|por lo tanto)\b|所以|因此|したがって)",
    re.IGNORECASE,
)
_PAUSE = r"(?:wait|actually|oops|whoops|sorry|hm+|oh|hold on|hang on|on second thoughts?)\b"
SECOND_THOUGHT = re.compile(
    rf"\W*(?:(?:but|however|although),? )?(?:{_PAUSE}|no(?:pe)?\b(?! \w)|no wait|just kidding"
    r"|(?:edit|update|correction|corrected|revised)\W*:|(?:up)?on (?:\w+ )?(?:reflection|review"
    r"|inspection|thought)|(?:let me |after )?re-?(?:comput|calculat|check|read|consider|think|do)"
    r"|(?:looking|thinking)\b.{0,20} again|I(?:'ll| will|'d)? (?:meant?|switch|change|forgot)\b"
    r"|等等|不对|更正)",
    re.IGNORECASE,
)
_IS_WRONG = (
    r"(?:that|this|it|which)(?: answer| result)?(?:(?:'s| is| was| seems| looks| must be)"
    r"(?: \w+ly)? (?:wrong|incorrect|a mistake|not (?:quite )?(?:right|correct|it))"
    r"| (?:can't|cannot|isn't|wasn't|doesn't|does not)(?: \w+)? (?:right|correct|sense))\b"
)
_WITHDRAWS = re.compile(
    r"\b(?:I(?: have|'ve)? made an? (?:\w+ )?(?:mistake|error)|I was (?:wrong|mistaken)"
    r"|I (?:miscalculated|misread|miscounted|retract|withdraw|take (?:that|it) back)"
    r"|(?:scratch|ignore|disregard|strike) that|my mistake|just kidding|never mind"
    r"|(?:that|my|previous|above) answer (?:is|was) (?:wrong|incorrect|not))"
    rf"|\A\W*(?:but )?(?:{_PAUSE}|no\b).{{0,30}}\b(?:{_IS_WRONG}"
    r"|that (?:ignores|misses|can't be|cannot be)|I forgot|I(?:'m| am) not (?:so )?sure)"
    rf"|\A\W*(?:{_PAUSE}\W+(?:no|nope)|no\W+wait)(?:[.,!]|\Z)",
    re.IGNORECASE,
)
_REJECTS = re.compile(
    rf"(?i)\W*(?:(?:but|however|though),? )?(?:{_IS_WRONG}|wrong)(?:\W*\Z|[,:;]| because)"
)
CONFIRMS = re.compile(
    r"(?i)\W*(?:yes|yep|good|correct|right|ok(?:ay)?)(?:\W*\Z|,)"
    r"|.*\b(?:checks out|confirm(?:s|ed)|(?:is|'s) (?:right|correct)\W*\Z)"
)
_WOULD = re.compile(r"(?i)(?<!\bI )\b(?:would|could)\b(?! you)|(?<!\bI)'d (?:be|have|get|make)\b")
_CONDITION = re.compile(
    r"(?i)\b(?:if|without|otherwise|instead)\b|\A\W*(?:had|were|with|for|over|in|at|under)\b[^,]*,"
)
_OPENS_CONDITION = re.compile(r"(?i)\W*(?:(?:if|had)\b[^,\d]*,|without\b)(?!.*=)")
_CONTRARY = re.compile(
    r"(?i)\b(?:had|were|instead|without|otherwise|fewer|less|more|extra|another|different"
    r"|asked|meant|no|not)\b"
)


def withdraws(sentence: str, *, follows_answer: bool = True) -> bool:
    """Further from the answer, "That is wrong" is about something else."""
    return bool(_WITHDRAWS.search(sentence) or (follows_answer and _REJECTS.match(sentence)))


def is_conditional(sentence: str) -> bool:
    """Such as "With one more, it would be 9", unless it draws a conclusion or corrects one."""
    is_meant = CONCLUDES.match(sentence) or SECOND_THOUGHT.match(sentence)
    opens = _OPENS_CONDITION.match(sentence)
    is_unreal = _WOULD.search(sentence) or (opens and _CONTRARY.search(opens[0]))
    return bool(is_unreal and _CONDITION.search(sentence) and not is_meant)


def is_counterfactual(sentence: str, before: str, question: Question) -> bool:
    """A conditional that changes the question's terms, or follows a sentence that answers it."""
    if not before or not is_conditional(sentence):
        return False
    changes = any(word.lower() not in question.prompt for word in _CONTRARY.findall(sentence))
    return changes or (question.is_taken_up(before) and not _WOULD.search(question.asking))
