"""Where a sentence names an option, by its label or by its text."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from evalpact.answers.doubts import OR
from evalpact.answers.markup import narrow, plain, straight
from evalpact.answers.reader import Mention
from evalpact.answers.search import last_place

_NOUN = r"(?i:(?:option|choice|answer|letter|alternative|opción)(?: letter)?|选项)"
SURE = (
    r"(?i:(?:therefore|thus|so|hence|then|clearly|definitely|indeed|still|actually|probably"
    r"|(?:most )?likely|closest to|approximately|given (?:by|in)|the|of course),? )*"
)
PICKS = re.compile(
    r"(?i)(?:\b(?:is|be|it's|choose|pick|select|with|say|guess|to|matches|ist|est|es)\b:?"
    rf"|[:是选为→]|\b(?:therefore|thus|so|hence),?) ?{SURE}(?:{_NOUN} ?)?\Z"
)
"""What comes before the option that a sentence picks."""
JOINS = re.compile(rf"(?i)[\s,(]*(?:and|&|/|,|、|和|{OR})?[\s,(]*(?:and |also |possibly )?\Z")
_LEADS = re.compile(
    r"(?i)\b(?:not|maybe|perhaps|possibly|or|actually|rather|meant?|leaves|wait|no|sorry),? \Z"
)
_GOES_ON = re.compile(rf",? ?(?:{OR}|and\b)| (?:is|would|could|might|seems)\b")
_AFTER_ARTICLE = re.compile(
    r" (?!(?:is|because|since|as|or|and|which|seems|would|was|\w+ also)\b)[a-z]|'"
)
_IN_FORMULA = re.compile(r" ?[=≈×*<>]|\(")
_UNSPOKEN = r"[ {}$\\\"',]{0,9}"


def options_in(prompt: str, labels: Sequence[str]) -> dict[str, str]:
    """Each label's text, where the prompt lists the options one to a line."""
    listed = dict(re.findall(r"(?m)^ *\(?(\w+)[.):] +(.+)$", prompt))
    return {label: listed.get(label, "") for label in labels}


@lru_cache(64)
def _pattern(labels: tuple[str, ...]) -> re.Pattern[str]:
    each = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    return re.compile(
        rf"(?P<named>{_NOUN}s?:? ?)?(?P<open>[(\[【\"] ?)?(?<![A-Za-z\d°'_^\\])(?<!\d[.,])"
        rf"(?P<label>(?i:{each}))(?![A-Za-z\d_^+#]|[.,]\d|\.[A-Za-z]\.|-\w)(?P<close> ?[)\]】\"])?"
    )


def _key(text: str) -> str:
    return re.sub(r"[\s{}$\\]|(?<=\d),(?=\d{3})", "", text).rstrip(".\"'").lstrip("\"'").casefold()


def is_word(label: str) -> bool:
    """Such as `yes`, and unlike `B` or `2`."""
    return len(label) > 2 or label.casefold() == "no"


class Options:
    """`texts` gives each label's text, which is empty where it is not known."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._labels = {label.casefold(): label for label in texts}
        self._pattern = _pattern(tuple(texts))

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {label: _key(narrow(plain(straight(text)))) for label, text in self._texts.items()}

    def by_label(self, text: str) -> str | None:
        return self._labels.get(text.casefold())

    def by_text(self, words: str) -> str | None:
        keys = {_key(words), _key(words.rstrip(".").removeprefix("(").removesuffix(")"))} - {""}
        labels = [label for label, key in self._keys.items() if key in keys]
        return labels[0] if len(labels) == 1 else None

    def leading(self, words: str, *, set_off: bool = False) -> Mention[str] | None:
        """The label that the words start with. `set_off` asks for punctuation after it."""
        found = self._pattern.match(words)
        if found is None:
            return None
        label, after = found["label"], words[found.end() :]
        is_set_off = bool(found["close"] or re.match(r"[.:,。]| [-–—(]|\Z", after))
        if label not in self._texts and not is_word(label):
            # Before a whole sentence, (a) is the first part of the question.
            is_label = is_set_off and not re.search(r"\w.*\w +\w+ +\w+ +\w", after)
        else:
            is_label = is_set_off or (not set_off and bool(found["named"] or not _is_prose(found)))
        return self._mention(found) if is_label else None

    def mentions(self, words: str) -> list[Mention[str]]:
        """Each label, with its option's text if that follows."""
        found: list[Mention[str]] = []
        for each in self._pattern.finditer(words):
            if found and each.start() < found[-1].end:
                continue  # It is a word of the option before, as in "Both A and B".
            follows = bool(found and JOINS.match(words[found[-1].end : each.start()]))
            if self._is_label(each, follows):
                found.append(self._mention(each))
        return found

    def named_in(self, words: str) -> list[Mention[str]]:
        """Each option whose text stands in the words, and not as a part of another's."""
        found = [
            Mention(*place, label)
            for label, text in self._texts.items()
            if (place := last_place(plain(text).rstrip(".").lower(), words.lower()))
        ]
        return [
            one
            for one in found
            if not any(m != one and m.start <= one.start and one.end <= m.end for m in found)
        ]

    def _is_label(self, found: re.Match[str], follows: bool) -> bool:
        before = found.string[max(found.start() - 80, 0) : found.start()]
        if is_word(found["label"]):
            return not _is_prose(found)
        if found["label"] not in self._texts or _IN_FORMULA.match(found.string, found.end()):
            return False
        if found["named"] or found["close"]:
            return bool(found["named"]) or not re.search(r"\([^)]*\Z|[A-Za-z\d]\Z", before)
        if _is_prose(found) or re.search(r"\d ?\Z", before):
            return False
        is_led = PICKS.search(before) or _LEADS.search(before) or not re.search(r"\w", before)
        return bool(follows or is_led or _GOES_ON.match(found.string, found.end()))

    def _mention(self, found: re.Match[str]) -> Mention[str]:
        label = self._labels[found["label"].casefold()]
        return Mention(found.start(), self._end_of_text(found.string, found.end(), label), label)

    def _end_of_text(self, words: str, start: int, label: str) -> int:
        """Where the option's text ends, if that is what follows its label."""
        text = _UNSPOKEN.join(map(re.escape, self._keys[label]))
        found = re.match(rf"(?i)[-–—.:,() ]*{_UNSPOKEN}{text}(?!\w|\.\d)[\"')]?", words[start:])
        return start + found.end() if text and found else start


def _is_prose(found: re.Match[str]) -> bool:
    """The article A, the pronoun I, the no of "no doubt", or a letter in a formula."""
    is_english = found["label"].casefold() in ("a", "i", "no")
    text, end = found.string, found.end()
    return bool((is_english and _AFTER_ARTICLE.match(text, end)) or _IN_FORMULA.match(text, end))
