"""What a file's answers are, and so which checks fit them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from evalpact.answers.dates import order_in, readings
from evalpact.answers.markup import last_boxed
from evalpact.answers.numbers import parse_number
from evalpact.contract.starter.golds import are_words
from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks.cells import decoded, text_of
from evalpact.contract.tasks.golds import REMARKED, TRUTHS, answer_after, answer_tag, is_number
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted
from evalpact.resources import Json

_MARKERS = ("####", "\nA:", "\nAnswer:", "The answer is:", "The answer is")
_ALIASES = re.compile(r"(?i)answers|ideal|alias|accept|alternativ")
_LABELS = re.compile(r"(?i)(?:labels|tags|classes|categories|topics|intents|entities)\Z")
_LATEX = re.compile(r"\\(?:[dt]?frac|sqrt|pi|cdot|times|infty|left|begin|pm|log|sin|cos)|\w\^[\w{]")
_CALCULATION = re.compile(
    r"(?i)\$.+\$|\\[(\[]|\d ?[+*^] ?\d|how many|\b(?:find|compute|calculate|sum|remainder)\b"
)
_CODE = re.compile(r"(?i)\b(?:(?:post|zip|bar)?code|zip|pin|id|isbn|phone|serial|binary|zeroe?s)\b")
_DATE_FORMAT = re.compile(r"(?i)\b(?:yyyy|mm?|dd?)[-/. ](?:mm?|dd?)\b|\biso\b|\brfc ?3339|%[dmy]")
_JSON_LAYOUT = re.compile(
    r"(?i)\b(?:minif(?:y|ied)|indent\w*|(?:no|without) (?:white)?spaces?|pretty.print\w*)\b"
    r"|\b(?:compact|canonical) json|\bsort\w*(?: \w+)? keys|\bkeys(?: \w+)? (?:sorted|alphabetical)"
)
_NORMALIZE = ["trim", "spaces", "case", "unicode"]


def find_part(survey: Survey, replies: Sequence[Any] = ()) -> None:
    """An answer may be the end of a worked solution."""
    fields = survey.fields
    cells = replies or survey.values(fields.get("answer"))
    solutions = survey.values(survey.rest.get("solution"))
    if marker := next((m for m in _MARKERS if most(answer_after(m, c) for c in cells)), None):
        fields["answer_after"] = marker
        survey.is_math = marker != "####" and most(last_boxed(text_of(cell)) for cell in cells)
    elif most(last_boxed(text_of(cell)) for cell in cells):
        fields["answer_boxed"] = survey.is_math = True
    else:
        survey.is_math = most(last_boxed(text_of(cell)) for cell in solutions)


def find_list(survey: Survey) -> None:
    """A list may be one answer or several. That is said aloud, or asked if nothing shows which."""
    fields = survey.fields
    cells = survey.values(fields.get("answer"))
    if fields.get("answer_as") == "flags" or fields.keys() & {"answer_after", "answer_boxed"}:
        return
    found = list(map(decoded, cells))
    # The text [0, 1] may be an interval, or what an option says.
    if survey.is_math or ("choices" in fields and not most(isinstance(f, list) for f in found)):
        found = cells
    lists = [each for each in found if isinstance(each, list)]
    if not lists:
        _find_separator(survey, cells)
        return
    several = [each for each in lists if len(each) > 1]
    if "answer_list" not in fields and several and not _are_aliases(fields, several, len(cells)):
        message = f"the answer {quoted(several[0])} could be one answer or several"
        help = "pass --answer-list any if each item is right alone, or else --answer-list whole"
        raise Unreadable("bad-value", message, help)
    if fields.setdefault("answer_list", "any") == "whole":
        survey.notes.append("a list is one answer: a reply must give all of it, in order")
    elif several:
        survey.notes.append(
            f"a list such as {quoted(several[0])} holds alternatives, and any one is right; "
            "if it is one answer, pass --answer-list whole"
        )


def _are_aliases(fields: Json, several: list[list[Any]], rows: int) -> bool:
    """By the column's name, or as words that overlap or that most rows have only one of."""
    named = bool(_ALIASES.search(fields["answer"]))
    if named and "." in fields["answer"]:
        return True
    if fields.keys() & {"choices", "choices_in_prompt"} or most(map(is_number, several)):
        return False
    if _LABELS.search(fields["answer"]):
        return False
    words = (re.findall(r"\w+", " ".join(map(text_of, each)).casefold()) for each in several)
    return named or 2 * len(several) <= rows or most(len(set(w)) < len(w) for w in words)


def _find_separator(survey: Survey, cells: list[Any]) -> None:
    fields = survey.fields
    for mark in ("|", ";", "\n", " / ", ","):
        joined = [cell for cell in cells if isinstance(cell, str) and mark in cell.strip()]
        if mark == ",":  # It is in too many single answers to be a sign of alternatives.
            is_choice = "choices" in fields
            joined = joined if is_choice or fields.get("answer_list") == "whole" else []
        if joined and re.search(r"(?i)(?:correct|accept\w+).answers|aliases", fields["answer"]):
            fields.setdefault("answer_list", "any")
        if joined and "answer_list" in fields:
            fields["answer_separator"] = mark
            return
        if joined and not survey.is_math and "choices" not in fields:
            survey.notes.append(
                f"{quoted(joined[0])} is read as one answer; "
                "if it holds alternatives, pass --answer-list any"
            )
            return


def find_remarks(survey: Survey) -> None:
    """An answer may end with a unit or a remark in brackets."""
    cells = survey.values(survey.fields.get("answer"))
    is_plain = not (survey.is_math or survey.has_options)
    if is_plain and any(isinstance(c, str) and REMARKED.fullmatch(c.strip()) for c in cells):
        survey.fields["answer_remarks"] = True


def find_truths(survey: Survey) -> None:
    said = {text_of(each).lower() for each in survey.values(survey.fields.get("answer"))}
    if said <= TRUTHS.keys() and not said <= {"0", "1"} and not survey.has_options:
        survey.fields.setdefault("answer_as", "boolean")


def find_checks(survey: Survey, records: list[Json]) -> tuple[Json, ...]:
    """One for each kind of answer that the file has."""
    kinds: defaultdict[str, list[Any]] = defaultdict(list)
    for record in records:
        if (answer := record["gold"].get("answer")) not in (None, []):
            kinds[answer_tag(record)] += answer if isinstance(answer, list) else [answer]
    numbers, texts = kinds["answer:number"], kinds["answer:text"]
    if are_padded := _are_padded_numbers(records, texts):
        survey.notes.append(f"{quoted(texts[0])} is read as a number, and not as a code")
        numbers, texts = numbers + texts, []
    formulas = sum(bool(_LATEX.search(text_of(text))) for text in texts)
    checks: dict[str, Json] = {}
    if (survey.is_math and (numbers or texts)) or 4 * formulas > len(texts):
        checks["answer:text"] = {"kind": "math"}
    elif texts:
        is_one_list = survey.fields.get("answer_list") == "whole"
        loose = ["punctuation", "articles"] if are_words(texts) and not is_one_list else []
        checks["answer:text"] = {"kind": "exact", "normalize": _NORMALIZE + loose}
        checks["answer:text"] |= _spelling(records, list(map(text_of, texts)))
    if numbers and checks.get("answer:text") != {"kind": "math"}:
        checks["answer:number"] = {"kind": "number", **_decimal_mark(survey, numbers)}
    if kinds["answer:choice"]:
        checks["answer:choice"] = {"kind": "choice"}
    if len(checks) < 2:
        return (next(iter(checks.values()), {"kind": "exact", "normalize": _NORMALIZE}),)
    survey.fields["answer_tags"] = True
    tags = {tag: [tag] for tag in checks}
    if numbers and "answer:number" not in checks:
        tags["answer:text"] = ["answer:text", "answer:number"]
    elif are_padded:
        tags["answer:number"] = ["answer:number", "answer:text"]
    return tuple(check | {"tags": tags[tag]} for tag, check in checks.items())


def _spelling(records: list[Json], golds: list[str]) -> Json:
    """The keys that say how dates and JSON are written."""
    keys: Json = {}
    if order := order_in(golds):
        keys["date_order"] = order
    asked = [text_of([each.get("history"), each.get("prompt")]) for each in records]
    has_dates = any(map(readings, golds))
    has_json = any(isinstance(decoded(gold), dict | list) for gold in golds)
    if (has_dates and most(map(_DATE_FORMAT.search, asked))) or (
        has_json and most(map(_JSON_LAYOUT.search, asked))
    ):
        keys["literal"] = True
    return keys


def _are_padded_numbers(records: list[Json], texts: list[Any]) -> bool:
    """AIME writes 25 as 025. Only the questions tell that from a code such as 007."""
    if not all(re.fullmatch(r"0\d+", text_of(text)) for text in texts):
        return False
    asked = [text_of(r.get("prompt")) for r in records if answer_tag(r) == "answer:text"]
    return bool(texts) and most(_CALCULATION.search(q) and not _CODE.search(q) for q in asked)


def _decimal_mark(survey: Survey, numbers: list[Any]) -> Json:
    values = {n: (parse_number(n), parse_number(n, ",")) for n in numbers if isinstance(n, str)}
    points = [text for text, (_, with_comma) in values.items() if with_comma is None]
    commas = [text for text, (with_point, _) in values.items() if with_point is None]
    if points and commas:
        survey.notes.append(
            f"{quoted(points[0])} has a decimal point and {quoted(commas[0])} a comma; "
            "answers with the rarer mark cannot be scored until they are rewritten"
        )
    if len(commas) > len(points):
        survey.notes.append(f'guessed decimal_mark = ",", from {quoted(commas[0])}')
        return {"decimal_mark": ","}
    if not points and (text := next((t for t, (a, b) in values.items() if a != b), None)):
        survey.notes.append(
            f"{quoted(text)} is read as {float(parse_number(text) or 0):.15g}; "
            'if the file has decimal commas, give the number check decimal_mark = ","'
        )
    return {}
