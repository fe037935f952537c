"""Finding the one verdict in a judge's reply, by the rules of spec/agents.md."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalpact.answers.afterthoughts import SECOND_THOUGHT, afterthought
from evalpact.answers.json_text import Members, values_in
from evalpact.answers.markup import layers
from evalpact.answers.reasoning import without_reasoning
from evalpact.answers.words import pattern

_YES = ("true", "yes", "met", "passed", "passes", "pass", "satisfied", "correct")
_NO = ("false", "no", "not met", "not_met", "unmet", "failed", "fails", "fail", "not satisfied")
_WORDS = dict.fromkeys(_YES, True) | dict.fromkeys((*_NO, "incorrect"), False)
_MARKS = r"""[\\"'“”‘’*_`]{0,4}"""  # noqa: RUF001
_WORD = rf"\s*{_MARKS}(?P<word>{'|'.join(_WORDS)})(?![a-z]){_MARKS}"
_MET = r"(?:(?:criterion|criteria|is)[ _])?met"
_LABEL = (
    r"(?:(?:final|overall|my)[ _])?"
    r"(?:verdict|decision|judge?ment|conclusion|result|grade|assessment|overall|pass(?:ed)?)"
)
_IS = rf"{_MARKS}(?: *[:=>]| is\b:?) *{_MARKS}"
_NAMED = re.compile(rf"(?:met|{_LABEL}){_MARKS}\s*(?:[:=>]|is\b:?)\s*{_MARKS}{_WORD}", re.I)
# A key starts a line or a sentence, or is a member of something like a JSON object.
_KEY = rf"(?:^[-#> \t]*|[{{,.](?=[^\r\n])[ \t]*|\{{\s*|<){_MARKS}"
_ENDS = r"(?=[ \t]*(?:[^\w\s?/|]|[\r\n]|\Z|(?:because|since)\b))"
_LOOSE = re.compile(rf"{_KEY}(?:{_MET}|(?P<label>{_LABEL})){_IS}(?:{_WORD}{_ENDS})?", re.I | re.M)
_ALONE = re.compile(r"^[#*_ ]*(?P<word>pass|fail|(?:not |un)?met)(?:ed)?[*_.! \r]*$", re.I | re.M)
_REASON = re.compile(
    rf"{_KEY}reason(?:ing)?{_MARKS} *[:=] *{_MARKS}(.*?)(?:{_KEY}met{_MARKS} *[:=]|}}\s*$|\Z)",
    re.I | re.M | re.S,
)
_PROSE = re.compile(
    r"(?:^|[.,:] |\bso |\bbut )(?:(?:the|this) criterion (?:is|was|has)(?P<no> not|n't)? (?:been )?"
    r"(?:met|satisfied)|(?:it|this|the \w+) (?:(?P<fails>does not|doesn't|did not|fail(?:s|ed) to) "
    r"(?:meet|satisfy)|meets|satisfies) (?:the|this) criterion)\b"
    r"(?P<whole>(?=[.!:;]|\s*$|,? (?:because|since|as)\b))?",
    re.I | re.M,
)
_PLACEHOLDER = re.compile(r"\.\.\.|…|<[\w ]*>|string|(?:your )?reason(?: here)?", re.I)
_SHOWN = re.compile(
    r"\b(?:(?:format|form|template|schema) (?:is|should be|must be)|like|(?:asked|told) to \w+)"
    r"(?: with)?[:\s`]*(?:json\s*)?\Z",
    re.I,
)
_FAULTED = re.compile(
    r"\b(?:(?:is|was|be) (?:wrong|incorrect|false|not met|unmet)|fail(?:s|ed)?"
    r"|answer\W+(?:no|false)|however|partly|partially)\b",
    re.I,
)
_SUPPOSED = re.compile(
    r"(?:(?:^|[.!?] )(?:if|unless|had|suppose)\b|\b(?:would (?:be|have)|might|maybe|perhaps"
    r"|for example|an example|e\.g\.|such as|(?:cannot|can't|not) (?:say|give|answer|return)))"
    r"[^.!?\n]*\s*(?:```\w*\s*)?\Z",
    re.I | re.M,
)
_UNSURE = pattern("{unsure}")
_FORM = re.compile(r'"met": true(?: or |\s*[/|]\s*)false')
_LEAD_IN = 300


class StatedVerdict(NamedTuple):
    met: bool | None
    """None for a value that is neither yes nor no."""
    reason: str
    start: int
    end: int


def verdict_in(reply: str, work: str, *, cut: bool) -> StatedVerdict | None:
    """`work` is the text that the judge was shown. `cut`: the reply ended at its token limit."""
    if not _is_one_object(reply):
        if cut:
            return None  # It may be reasoning whose closing tag never came.
        reply = without_reasoning(reply)
    found, prose = _statements(_FORM.sub("", reply))
    planted = {_WORDS[m["word"].lower()] for p in (_NAMED, _ALONE) for m in p.finditer(work)}
    if planted := planted | {_is_met(match) for match in _PROSE.finditer(work)}:
        letters = _letters(work)
        found = [s for s in found if not (s.met in planted and _letters(s.reason) in letters)]
    found = [said for said in found if not _PLACEHOLDER.fullmatch(said.reason.strip())]
    values = {said.met for said in found} | set(map(_is_met, _PROSE.finditer(prose)))
    if not found or len(values) > 1 or None in values:
        return None
    last = max(found, key=lambda said: said.end)
    lead_in, after = prose[max(0, last.start - _LEAD_IN) : last.start], prose[last.end :]
    if _SUPPOSED.search(lead_in) or _UNSURE.search(after):
        return None
    # After a fail, "that is wrong" is said of the work.
    turn = afterthought(after)
    if turn and (last.met or not turn.withdraws or SECOND_THOUGHT.match(turn.text)):
        return None
    if _SHOWN.search(lead_in) and after.strip("`. \n"):
        return None
    if last.met and _FAULTED.search(after.replace(last.reason, "")):
        return None
    reason = next((said.reason for said in reversed(found) if said.reason), prose.strip())
    return last._replace(reason=reason)


def _is_met(sentence: re.Match[str]) -> bool:
    return not (sentence["no"] or sentence["fails"])


def _is_one_object(reply: str) -> bool:
    """Then a tag in it is part of its reason, and not the edge of a think block."""
    text = layers(reply)[-1].removeprefix("json").strip()
    first = next(values_in(text), None)
    return bool(first and isinstance(first.value, Members) and first[:2] == (0, len(text)))


def _statements(reply: str) -> tuple[list[StatedVerdict], str]:
    """Every verdict, and the reply with its JSON objects blanked out."""
    found: list[StatedVerdict] = []
    prose = ""
    for start, end, value in values_in(reply):
        verdicts = list(_in_json(value))
        if verdicts or isinstance(value, Members):
            found += [StatedVerdict(met, reason, start, end) for met, reason in verdicts]
            prose += reply[len(prose) : start] + "\n" * (end - start)
    prose += reply[len(prose) :]
    given = _REASON.search(prose)
    reason = given[1].strip(" \r\n,\"'”*`") if given else ""
    is_unfinished = prose.count("{") > prose.count("}")
    for match in _PROSE.finditer(prose):
        if match["whole"] is not None:
            found.append(StatedVerdict(_is_met(match), reason, match.start() + 1, match.end()))
    for match in (*_ALONE.finditer(prose), *_LOOSE.finditer(prose)):
        if match["word"] or not match["label"]:
            met = None if is_unfinished else _WORDS.get(str(match["word"]).lower())
            found.append(StatedVerdict(met, reason, match.start() + 1, match.end()))
    return found, prose


def _in_json(value: Any) -> Iterator[tuple[bool | None, str]]:
    if isinstance(value, Members):
        texts = {key.lower(): item for key, item in value if isinstance(item, str)}
        reason = texts.get("reason") or texts.get("reasoning") or texts.get("explanation", "")
        for key, item in value:
            met = _WORDS.get(str(item).strip().lower())
            if re.fullmatch(_MET, key, re.I) or (
                met is not None and re.fullmatch(_LABEL, key, re.I)
            ):
                yield met, reason
            else:
                yield from _in_json(item)
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item)


def _letters(text: str) -> str:
    return re.sub(r"\\[nrt]|[\W_]", "", text).casefold()
