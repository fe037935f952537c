"""Sentences that take back an answer, or that speak of a case other than the one asked about."""

import re

from attrs import frozen

from evalpact.answers.markup import plain
from evalpact.answers.question import Question
from evalpact.answers.sentences import sentences
from evalpact.answers.words import pattern

CONCLUDES = pattern(r"\W*{concluding}")
SECOND_THOUGHT = pattern(
    r"\W*(?:(?:but|however|although),? )?"
    r"(?:{second_thought}|no(?:pe)?\b(?! \w)|{apology}[,.!]+(?: \S+){0,3}\Z|{apology}, I mean)"
)
_WITHDRAWS = pattern(
    r"{withdrawal}|\A\W*(?:but )?(?:{pause}|{apology}|no\b).{0,30}{objection}"
    r"|\A\W*(?:(?:{pause}|{apology})\W+(?:no|nope)|no\W+wait)(?:[.,!]|\Z)"
)
_REJECTS = pattern(r"\W*(?:(?:but|however|though),? )?(?:{is_wrong}|wrong)(?:\W*\Z|[,:;]| because)")
_CONFIRMS = re.compile(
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


@frozen
class Afterthought:
    text: str
    """From the sentence in which the reply turns, to its end."""
    withdraws: bool
    """The answer is called wrong. Otherwise the question is only opened again."""


def afterthought(rest: str) -> Afterthought | None:
    """Where the text that follows an answer takes it back, if it does."""
    after = sentences(rest)
    said = [plain(each) for each in after]
    for place, sentence in enumerate(said):
        # Further from the answer, "That is wrong" is about something else.
        if _WITHDRAWS.search(sentence) or (place == 0 and _REJECTS.match(sentence)):
            return Afterthought("\n".join(after[place:]), withdraws=True)
    for place, sentence in enumerate(said):
        if SECOND_THOUGHT.match(sentence) and not any(map(_CONFIRMS.match, said[place:][-2:])):
            return Afterthought("\n".join(after[place:]), withdraws=False)
    return None


def withdraws(rest: str) -> bool:
    found = afterthought(rest)
    return bool(found and found.withdraws)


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
