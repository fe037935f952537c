"""The steps of `normalize`. None of them makes two different names or numbers equal."""

import re
import unicodedata
from collections.abc import Callable, Collection

from evalpact.answers.markup import straight

_RAISED = re.compile("(?<=\\d)(?=[⁰¹²³⁴-⁹⁻])")
_MIXED = re.compile("(?<=\\d)(?=[¼-¾⅐-⅞])")
_MEANINGFUL = re.compile(
    r"(?<=\d)(?P<grouping>,)(?=\d{3}(?!\d))"
    r"|(?<=\d)[^\w\s]+(?=\d)|(?<![\w)])[-–]?\.(?=\d)|(?<![\w)])[-–](?=[$€£¥]?\d)"
    r"|(?<=[^\W\d])#|(?<=\b[^\W\d])[-*/](?=[^\W\d]\b|\d|\s|\Z)|(?<=\d)[-*/](?=[^\W\d]\b)"
    r"|(?<=\bab)-(?!\w)|(?<=\bAB)-(?!\w)|(?<=\d )[-*/](?= \d)|(?P<other>[^\w\s]|_)"
)


def _unicode(text: str) -> str:
    """NFKC alone would turn 10² into 102, and 6½ into 61/2."""
    spaced = _MIXED.sub(" ", _RAISED.sub("^", text))
    return unicodedata.normalize("NFKC", spaced).replace("\u2044", "/")


def _punctuation(text: str) -> str:
    def kept(found: re.Match[str]) -> str:
        is_dropped = found["other"] and unicodedata.category(found["other"])[0] == "P"
        return "" if is_dropped or found["grouping"] else found[0].replace("–", "-")

    return _MEANINGFUL.sub(kept, text) if re.search(r"[^\W_]", text) else text


# In the order in which they apply, whatever order a contract lists them in.
_STEPS: dict[str, Callable[[str], str]] = {
    "unicode": _unicode,
    "case": str.casefold,
    "punctuation": _punctuation,
    "articles": lambda text: re.sub(r"(?i)\b(?:a|an|the)\s+(?=\w)", "", text),
    "spaces": lambda text: re.sub(r"\s+", " ", text),
    "trim": str.strip,
}


def normalizer(names: Collection[str], *, as_typed: bool) -> Callable[[str], str]:
    """Unless `as_typed`, typographic quotes and the two spellings of an accent are one."""
    steps = [step for name, step in _STEPS.items() if name in names]

    def normalize(text: str) -> str:
        if not as_typed:
            text = unicodedata.normalize("NFC", straight(text))
        for step in steps:
            text = step(text)
        return text

    return normalize
