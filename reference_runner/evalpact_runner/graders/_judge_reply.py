"""Finding the one verdict in a judge's reply, by the rules of spec/agents.md."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalpact.answers.reasoning import without_reasoning

_WORDS = {"true": True, "yes": True, "met": True}
_WORDS |= {"false": False, "no": False, "not met": False, "unmet": False}
_MARKS = r"""[\\"'“”‘’*_`]{0,4}"""  # noqa: RUF001
_WORD = rf"\s*{_MARKS}(?P<word>{'|'.join(_WORDS)}){_MARKS}"
_NAMED = re.compile(rf"(?:met|verdict){_MARKS}\s*[:=]\s*{_MARKS}{_WORD}", re.I)
# A key starts a line or a sentence, or is a member of something like a JSON object.
_KEY = rf"(?:^[-#> \t]*|[{{,.](?=[^\r\n])[ \t]*|\{{\s*){_MARKS}"
_LOOSE = re.compile(
    rf"{_KEY}(?:(?:criterion )?met|(?P<label>(?:final )?verdict)){_MARKS} *[:=] *{_MARKS}"
    rf"(?:{_WORD}(?=[ \t]*[,.\r\n]|\s*(?:}}|\Z)))?",
    re.I | re.M,
)
_REASON = re.compile(
    rf"{_KEY}reason(?:ing)?{_MARKS} *[:=] *{_MARKS}(.*?)(?:{_KEY}met{_MARKS} *[:=]|}}\s*$|\Z)",
    re.I | re.M | re.S,
)
_PROSE = re.compile(
    r"(?:^|[.,:] |\bso |\bbut )the criterion (?:is|was|has)( not|n't)? (?:been )?met\b", re.I | re.M
)
_SUPPOSED = re.compile(
    r"(?:(?:^|[.!?] )(?:if|unless|had|suppose)\b|\b(?:would (?:be|have)|might|maybe|perhaps"
    r"|for example|an example|e\.g\.|such as|(?:cannot|can't|not) (?:say|give|answer|return)))"
    r"[^.!?\n]*\s*(?:```\w*\s*)?\Z",
    re.I | re.M,
)
_RETRACTED = re.compile(
    r"\b(?:wait[,.!]|actually,|on second thought|on reflection|correction|not sure|unsure"
    r"|(?:cannot|can't) (?:decide|tell))",
    re.I,
)
_FORM = re.compile(r'"met": true(?: or |\s*[/|]\s*)false')
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_LEAD_IN = 300


class _Members(list[tuple[str, Any]]):
    """An object as pairs, so that one which gives `met` twice is not read by its last word."""


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_Members)


class Said(NamedTuple):
    met: bool | None
    """None for a value that is neither yes nor no."""
    reason: str
    start: int
    end: int


def verdict_in(reply: str, work: str, *, cut: bool) -> Said | None:
    """`work` is the text that the judge was shown. `cut`: the reply ended at its token limit."""
    if not _is_one_object(reply):
        if cut:
            return None  # It may be reasoning whose closing tag never came.
        reply = without_reasoning(reply)
    found, prose = _statements(_FORM.sub("", reply))
    if planted := {_WORDS[match["word"].lower()] for match in _NAMED.finditer(work)}:
        letters = _letters(work)
        found = [s for s in found if not (s.met in planted and _letters(s.reason) in letters)]
    values = {said.met for said in found} | {not match[1] for match in _PROSE.finditer(prose)}
    if not found or len(values) > 1 or None in values:
        return None
    last = max(found, key=lambda said: said.end)
    lead_in = prose[max(0, last.start - _LEAD_IN) : last.start]
    if _SUPPOSED.search(lead_in) or _RETRACTED.search(prose, last.end):
        return None
    return last


def _is_one_object(reply: str) -> bool:
    """Then a tag in it is part of its reason, and not the edge of a think block."""
    fenced = _FENCED.fullmatch(reply)
    try:
        return isinstance(_DECODER.decode(fenced[1] if fenced else reply), _Members)
    except (ValueError, RecursionError):
        return False


def _statements(reply: str) -> tuple[list[Said], str]:
    """Every verdict, and the reply with its JSON objects blanked out."""
    found: list[Said] = []
    prose = ""
    for brace in re.finditer(r'\{(?=\s*")', reply):
        if (start := brace.start()) >= len(prose):
            try:
                value, end = _DECODER.raw_decode(reply, start)
                found += [Said(met, reason, start, end) for met, reason in _in_json(value)]
            except (ValueError, RecursionError):
                continue
            prose += reply[len(prose) : start] + "\n" * (end - start)
    prose += reply[len(prose) :]
    given = _REASON.search(prose)
    reason = given[1].strip(" \r\n,\"'”*`") if given else ""
    is_unfinished = prose.count("{") > prose.count("}")
    for match in _LOOSE.finditer(prose):
        if match["word"] or not match["label"]:
            met = None if is_unfinished else _WORDS.get(str(match["word"]).lower())
            found.append(Said(met, reason, match.start() + 1, match.end()))
    return found, prose


def _in_json(value: Any) -> Iterator[tuple[bool | None, str]]:
    if isinstance(value, _Members):
        texts = {key.lower(): item for key, item in value if isinstance(item, str)}
        reason = texts.get("reason") or texts.get("reasoning") or texts.get("explanation", "")
        for key, item in value:
            if key.lower() == "met":
                yield _WORDS.get(str(item).strip().lower()), reason
            else:
                yield from _in_json(item)
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item)


def _letters(text: str) -> str:
    return re.sub(r"\\[nrt]|[\W_]", "", text).casefold()
