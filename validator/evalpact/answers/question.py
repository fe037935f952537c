"""What the prompt asks, which tells a sentence that answers from one that only goes with it."""

import re
from functools import cached_property

from evalpact.answers.sentences import sentences
from evalpact.answers.words import LISTS

_SMALL = frozenset(LISTS["small"])
_NEGATES = re.compile(r"(?i)\b(?:not|never|except|cannot)\b|n't\b")


def stems(text: str) -> set[str]:
    """The first four letters of each word that has a meaning of its own."""
    words = re.findall(r"[^\W\d_]{3,}", text.casefold())
    return {word.removesuffix("s")[:4] for word in words if word not in _SMALL}


class Question:
    def __init__(self, prompt: str = "") -> None:
        self.prompt = prompt

    @cached_property
    def asking(self) -> str:
        """The prompt's last question, or else its last sentence."""
        found = sentences(self.prompt[-5000:]) or [""]
        return next((each for each in reversed(found) if each.endswith(("?", "？"))), found[-1])

    @cached_property
    def _stems(self) -> set[str]:
        return stems(self.asking)

    @cached_property
    def is_negative(self) -> bool:
        return bool(_NEGATES.search(self.asking))

    def share_in(self, sentence: str) -> float:
        """How much of the question's wording the sentence repeats, from 0 to 1."""
        return len(self._stems & stems(sentence)) / (len(self._stems) or 1)

    def is_taken_up(self, sentence: str) -> bool:
        return self.share_in(sentence) > 1 / 3
