"""Cutting a reply into sentences."""

import re

LONGEST = 2000
"""Characters of a sentence that are read."""

_OPENERS = (
    "The|This|That|These|It|Its|So|Therefore|Thus|Hence|However|But|Wait|Or|Actually|No|Yes|If"
    "|I|We|In|Note|Option|Answer|Final|Let|There|Since|Because|Maybe|Perhaps|Although|While"
    "|Hmm+|Oops|Sorry|Oh|On|Upon|Just|Edit|Update|Correction|With|Without|Had|Were|Otherwise|For"
    "|wait|actually|no,? wait|[A-Z] (?:is|and|would|could|might|may|also)"
)
_SHORTENED = "Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|approx|Rs|sq|Fig|Eq|ca|cf|Ans"
_END = re.compile(
    r"\n|[。！？।]|[.!?][\"')\]*_$]*(?= )"
    # A speaker who breaks off starts a new sentence.
    r"|(?<![Nn]o)[,…—](?= ?(?:no,? wait|wait,|I mean\b|actually,? \S+(?:\n|\Z)))"
)
_INITIAL = re.compile(rf"(?:(?<![\w°'/])[A-Za-z]|\b(?:{_SHORTENED})|\.\.|^[ *#-]*\d\d?)\Z", re.M)
_NEW = re.compile(rf" +[*(]*(?:{_OPENERS})\b(?!\.)")
_GOES_ON = re.compile(r" +[a-z]")


def end_of(text: str, start: int) -> int:
    """Where the sentence that goes on at `start` ends."""
    for found in _END.finditer(text, start, start + LONGEST):
        if found[0][0] in ".!?" and not _NEW.match(text, found.end()):
            is_short = _INITIAL.search(text, max(found.start() - 8, 0), found.start())
            if (is_short and found[0][0] == ".") or _GOES_ON.match(text, found.end()):
                continue
        return found.end()
    return min(start + LONGEST, len(text))


def lead_in(text: str, place: int) -> str:
    """What comes before `place` in its sentence."""
    start = max(place - 300, 0)
    while (end := end_of(text, start)) <= place and end > start:
        start = end
    return text[start:place]


def sentences(text: str) -> list[str]:
    """Each that has a letter or a digit."""
    found, start = [], 0
    while start < len(text):
        end = end_of(text, start)
        found.append(text[start:end].strip())
        start = end
    return [each for each in found if re.search(r"\w", each)]
