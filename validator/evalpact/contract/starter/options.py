"""Where a file's options are, and how its answers name them."""

import itertools
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks.cells import decoded, is_blank, text_of
from evalpact.contract.tasks.choices import READINGS, Options, letter, right_places, written_in
from evalpact.contract.tasks.fields import Fields
from evalpact.contract.tasks.golds import stated_answer
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted

_LISTS = (
    *("choices", "options", "endings", "answer_choices", "answer_options", "candidates"),
    *("alternatives", "mc1_targets", "target_scores"),
)
_FAMILIES = {"", "option", "opt", "op", "choice", "answer", "ans", "ending", "sol", "alternative"}
_MEMBER = re.compile(r"(.*?)_?\(?([a-z]|\d+)[).:]?")
_WRONG = re.compile(r"(best_)?(incorrect|wrong|distractor)(_answer|_option|_choice)?s?_?\d*")
_FLAGS = ("", ".labels", ".*.correct", ".*.is_correct")
_LETTER = re.compile(r"\(?[A-Z][).]?")


def find_options(survey: Survey) -> None:
    fields = survey.fields
    if "classes" in fields:
        return
    answers = survey.values(fields.get("answer"))
    lettered = most(_LETTER.fullmatch(text_of(answer)) for answer in answers)
    if column := survey.take(n for n in _LISTS if survey.values(survey.rest.get(n))):
        fields["choices"] = column
        _find_flags(survey, column)
    elif columns := _family(survey, any_name=lettered):
        fields["choices"] = columns
    elif answers and (columns := _wrong_answers(survey)):
        fields |= {"choices": [fields["answer"], *columns], "shuffle": True}
        fields.setdefault("answer_as", "text")
    elif lettered and (column := survey.take(_lists(survey))):
        fields["choices"] = column
    elif _are_in_prompts(survey):
        fields["choices_in_prompt"] = True


def _lists(survey: Survey) -> list[str]:
    return [
        name
        for name, column in survey.rest.items()
        if most(isinstance(decoded(cell), list | dict) for cell in survey.column(column))
    ]


def _find_flags(survey: Survey, column: str) -> None:
    """The options may say which of them is right."""
    reader = Fields({"choices": column, "answer_as": "flags"})
    for path in () if "answer" in survey.fields else _FLAGS:
        pairs = zip(survey.rows, survey.column(column + path), strict=True)
        rights = [reader.options(row, "").right(gold, "flags") for row, gold in pairs]
        if most(rights):
            survey.fields |= {"answer": column + path, "answer_as": "flags"}
            if most(right == [0] for right in rights):
                survey.fields["shuffle"] = True
            return


def _family(survey: Survey, *, any_name: bool) -> list[str]:
    """Columns such as A to D, or choice1 to choice4."""
    families: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in survey.rest:
        if match := _MEMBER.fullmatch(name):
            families[match[1]][match[2]] = name
    for prefix, members in sorted(families.items(), key=lambda pair: pair[0] not in _FAMILIES):
        letters = (letter(place).lower() for place in itertools.count())
        for marks in (letters, map(str, itertools.count(0)), map(str, itertools.count(1))):
            names = [members[mark] for mark in itertools.takewhile(members.__contains__, marks)]
            if len(names) > 1 and (any_name or _are_options(survey, prefix, len(names))):
                return [survey.rest.pop(name) for name in names]
    return []


def _are_options(survey: Survey, prefix: str, count: int) -> bool:
    """By their name, or because each answer is the number of one of them."""
    if prefix in _FAMILIES or _WRONG.fullmatch(prefix):
        return prefix in _FAMILIES
    # The column of answers may not have been found yet.
    named = [column for name, column in survey.rest.items() if "correct" in name]
    answers = survey.values(survey.fields.get("answer", named[0] if named else None))
    marks = {*map(str, range(count + 1)), *map(letter, range(count))}
    are_marks = most(text_of(answer) in marks for answer in answers)
    return bool(re.search("option|choice", prefix)) or (
        are_marks and (count > 2 or "ans" in prefix)
    )


def _wrong_answers(survey: Survey) -> list[str]:
    names = [name for name in survey.rest if _WRONG.fullmatch(name)]
    # One text cell under a plural name joins several, in some way of its own.
    names = [n for n in names if not n.endswith("s") or n in _lists(survey)]
    return [survey.rest.pop(name) for name in names]


def _are_in_prompts(survey: Survey) -> bool:
    prompts, answers = (survey.column(survey.fields.get(name)) for name in ("prompt", "answer"))
    listed = [(written_in(text_of(p)), a) for p, a in zip(prompts, answers, strict=True)]
    return most(Options(texts).right(answer, "label") for texts, answer in listed if texts)


def find_reading(survey: Survey) -> None:
    """The reading that fits the most rows. If two fit as well and disagree, the user must say."""
    fields = survey.fields
    if "answer_as" in fields or not (rows := _answered(survey)):
        return
    readings: list[str | None] = [*READINGS, None]
    if "classes" in fields:
        readings = ["text", "index-from-0", "index-from-1"]
    found = {r: [right_places(options, gold, r) for options, gold in rows] for r in readings}
    best = max(sum(map(bool, places)) for places in found.values())
    first, *others = [r for r in readings if sum(map(bool, found[r])) == best]
    if first == "label" and all(options.labels for options, _ in rows):
        others = [reading for reading in others if reading == "text"]
    if "classes" in fields and first == "index-from-0":
        others = []  # Classes count from 0, unless the file shows otherwise.
    if rivals := [reading for reading in others if reading and found[reading] != found[first]]:
        message = (
            f"the answers in {quoted(fields['answer'])} fit the options in more than one way: "
            f"as {' and as '.join(map(str, [first, *rivals]))}"
        )
        raise Unreadable("bad-value", message, f"say which, as in --answer-as {first}")
    if first and best:
        fields["answer_as"] = first


def _answered(survey: Survey) -> list[tuple[Options, Any]]:
    fields, found = survey.fields, []
    reader = Fields(fields)
    prompts, answers = (survey.column(fields.get(name)) for name in ("prompt", "answer"))
    for row, prompt, answer in zip(survey.rows, prompts, answers, strict=True):
        if not is_blank(answer) and any((options := reader.options(row, text_of(prompt))).texts):
            with suppress(Unreadable):
                is_class = "classes" in fields and isinstance(answer, bool)
                found.append((options, int(answer) if is_class else stated_answer(answer, fields)))
    return found
