"""Golds that no right reply would match as they stand: ids, objects, classes and sentences."""

import re
import shlex
from typing import Any

from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks.cells import decoded, text_of
from evalpact.contract.tasks.golds import TRUTHS
from evalpact.contract.tasks.sheets import plain_name
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted
from evalpact.resources import Json

GIVE_A_JUDGE = "give a server with --model and --base-url, and perhaps --judge-model"
_ID = re.compile(r"(?:^|_)(?:ids?|uu?id|guid|idx|index|row|hash|url)(?:_|$)")
_HASH = re.compile(r"(?i)[\da-f-]{16,}")
_CLASS = re.compile(r"(?:.*_)?(?:labels?|class|sentiment|intent|emotion|polarity|stance|y)")
_STATEMENT = re.compile(r"(?:text|sentence|premise|hypothesis|review|tweet|claim)_?\d?")
_ASKS = re.compile(
    r"(?i)[?\uff1f=]|\d ?[-+*/^] ?\d|\b(?:how many|find|compute|calculate|solve|count)\b"
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_CODE = re.compile(r"[{}\[\]=<>\\]|\w\(")
_SHORT_WORDS = 8
_MOST_CLASSES = 100


def asks_for_json(survey: Survey) -> bool:
    return most("json" in text_of(row).casefold() for row in survey.rows)


def refuse_what_is_no_answer(survey: Survey) -> None:
    """Stop if the guessed column holds ids or objects."""
    fields = survey.fields
    if "answer" not in fields or survey.is_answer_given or survey.has_options:
        return
    column, cells = fields["answer"], survey.values(fields["answer"])
    name, texts = plain_name(column), list(map(text_of, cells))
    are_keys = len(set(texts)) == len(texts) and all(re.fullmatch(r"\S*\d\S*", t) for t in texts)
    is_named_id = _ID.search(name) and ("answer" not in name or all(map(_HASH.fullmatch, texts)))
    if is_named_id or (name == "key" and are_keys):
        message = f"the column {quoted(column)} seems to hold ids, and no other holds answers"
        raise Unreadable("missing-column", message, "name the right answers with --answer COLUMN")
    objects = [found for found in map(_object_in, cells) if found]
    if 2 * len(objects) > len(cells) and not survey.is_math and not asks_for_json(survey):
        is_listed = isinstance(decoded(cells[0]), list)
        part = shlex.quote(f"{column}{'.*' if is_listed else ''}.{next(iter(objects[0]))}")
        message = f"the answer {quoted(objects[0])} is an object, which no question asks for"
        fix = (
            f"name its part that is the answer, as in --answer {part}; "
            f"if a reply must give all of it, pass --answer {shlex.quote(column)}"
        )
        raise Unreadable("bad-value", message, fix)


def _object_in(cell: Any) -> Json | None:
    found = decoded(cell)
    found = found[0] if isinstance(found, list) and found else found
    return found if isinstance(found, dict) else None


def find_classes(survey: Survey) -> None:
    """Offer the labels as options if they are names. Stop if they only stand for names."""
    fields = survey.fields
    if "answer" not in fields or survey.has_options or "answer_as" in fields:
        return
    cells = survey.values(fields["answer"])
    if not cells or any(isinstance(decoded(cell), list | dict) for cell in cells):
        return
    labels = sorted(set(map(text_of, cells)))
    prompts = [text_of(each) for each in survey.values(fields.get("prompt"))]
    asks, name = most(map(_ASKS.search, prompts)), plain_name(fields["answer"])
    if (asks and survey.is_answer_given) or len(labels) > _MOST_CLASSES:
        return
    if len(labels) > 1 and most(_names_all(prompt, labels) for prompt in prompts):
        return
    are_digits = all(re.fullmatch(r"-?\d(?:\.0)?", label) for label in labels)
    is_statement = not asks and _STATEMENT.fullmatch(plain_name(fields.get("prompt", "")))
    are_few = are_digits or 2 * len(labels) <= len(cells)
    is_class = bool(_CLASS.fullmatch(name) or (is_statement and are_few))
    are_numbers = all(re.fullmatch(r"-?\d+(?:\.\d+)?", label) for label in labels)
    are_truths = all(label.casefold() in TRUTHS for label in labels)
    are_letters = most(re.fullmatch(r"\(?[A-E][).]?", text_of(cell)) for cell in cells)
    is_unasked = not asks and (is_class or (name == "target" and are_digits))
    if (is_class and are_digits) or (is_unasked and (are_numbers or are_truths)):
        message = f"{quoted(fields['answer'])} holds classes such as {labels[0]}, with no names"
        fix = (
            "name them in order from the lowest, as in --classes negative,positive; "
            "for questions of yes or no, pass --answer-as boolean"
        )
        raise Unreadable("bad-value", message, fix)
    if are_letters and not survey.is_answer_given:
        message = "the answers are letters, and no options were found to show the model"
        fix = "name the columns of the question and its options with --question, and pass --answer"
        raise Unreadable("missing-column", message, fix)
    is_closed = len(labels) < len(cells) or not asks
    are_names = not (are_numbers or are_truths or any(map(is_sentence, labels)))
    if is_class and is_closed and are_names and len(labels) > 1:
        fields |= {"classes": labels, "answer_as": "text"}


def _names_all(prompt: str, labels: list[str]) -> bool:
    return all(re.search(rf"(?i)(?<!\w){re.escape(label)}(?!\w)", prompt) for label in labels)


def is_sentence(text: str, prompt: str = "") -> bool:
    """Whether a right reply would say this in other words, unlike a name or a rearranged prompt."""
    words = text.split()
    if text.endswith("\u3002"):
        return True
    if len(words) < 3 or text[0] in "[{" or not most(_WORD.search(word) for word in words):
        return False
    if text.endswith((".", "!")) and not words[-1][0].isupper():
        return text not in prompt
    return len(words) > _SHORT_WORDS and not set(words) <= set(re.findall(r"\S*\w", prompt))


def are_words(texts: list[Any]) -> bool:
    """Whether punctuation and articles are no part of these answers, as they are of code."""
    return most(_WORD.search(text) and not _CODE.search(text) for text in map(text_of, texts))


def sentences_in(records: list[Json]) -> list[str]:
    """An answer of each task that has nothing but sentences for its gold."""
    found = []
    for record in records:
        answer, prompt = record["gold"].get("answer"), text_of(record.get("prompt"))
        texts = list(map(text_of, answer if isinstance(answer, list) else [answer]))
        if texts and "choices" not in record and all(is_sentence(t, prompt) for t in texts):
            found.append(texts[0])
    return found


def need_judge(survey: Survey, records: list[Json], checks: tuple[Json, ...]) -> None:
    """Stop if there is no judge, and right replies would fail for want of one."""
    if survey.means.has_judge:
        return
    fix = "leave out --no-judge" if survey.means.declines_judge else GIVE_A_JUDGE
    criteria = [each for record in records for each in record["gold"].get("rubric", ())]
    if criteria and any(check["kind"] == "rubric" for check in checks):
        raise Unreadable("no-judge", f"only a judge can decide {quoted(criteria[0])}", fix)
    sentences = sentences_in(records) if any(c["kind"] == "exact" for c in checks) else []
    # A large set of short answers has a few long titles, which a reply does give word for word.
    if 10 * len(sentences) > len(records):
        message = f"the answer {quoted(sentences[0])} is a sentence, which only a judge can grade"
        raise Unreadable("no-judge", message, fix)
    if sentences:
        survey.notes.append(
            f"answers that are sentences: {len(sentences):,}, such as {quoted(sentences[0])}; "
            f"they fail in other words, so {fix}"
        )
