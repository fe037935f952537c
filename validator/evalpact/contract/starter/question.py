"""The columns that make up the question with the prompt. None is left out in silence."""

import re
import shlex
from collections.abc import Sequence

from evalpact.contract import templates
from evalpact.contract.starter.attachments import image_column
from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks.cells import is_blank, text_of
from evalpact.contract.tasks.sheets import plain_name
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted, suggestion

# By the last word of a name. The second kind could also be an answer, so must come before it.
_PASSAGE = re.compile(
    r"(?:.*_)?(?:passage|context|article|paragraph|para|story|premise|instruction|body|scenario"
    r"|background|document|table|dialog(?:ue)?|hypothesis|excerpt)s?_?\d?"
)
_PART = re.compile(r"(?:.*_)?(?:sentence|statement|claim|text|input|stem|fact)s?_?\d?|question_?\d")
_NOT_ASKED = re.compile(
    r"answer|solution|rationale|expla|reason|support|evidence|output|response|target|gold|correct"
    r"|equation|formula|revis|feedback|comment|source$|title|categor|topic|subject|canary|licen"
    r"|expect|should|must|behavio|criteri|actual"
    r"|(?:^|_)(?:exp|cot|pred|notes?|ref|reference|meta|metadata|other|id|url|link|type)(?:_|$)"
)
_PROSE = re.compile(r"(?:\S+\s+){3}\S|[^\x00-\u052f]{8}")


def take_question(survey: Survey, names: Sequence[str]) -> None:
    """The columns that the user named."""
    for name in names:
        column = survey.take([plain_name(name)]) or name
        if not survey.values(column):
            message = f"the file has nothing in a column {quoted(name)}"
            raise Unreadable("missing-column", message, suggestion(name, survey.rest.values()))
        if images := image_column(survey, column):
            survey.fields.setdefault("images", []).append(images)
        else:
            survey.question.append(column)
            survey.fields["prompt"] = column


def find_template(survey: Survey) -> None:
    fields = survey.fields
    if "prompt" not in fields:
        return
    columns = survey.question or _question(survey)
    parts = [f"{{{{{column}}}}}" for column in columns]
    if fields.get("choices") == "endings":
        parts.append("Which ending is the most likely?")
    if "classes" in fields:
        parts.append("Which of these classes fits best?")
    if len(parts) > 1:
        if odd := [c for c in columns if not templates.sole_variable(f"{{{{{c}}}}}")]:
            message = f"the heading {quoted(odd[0])} cannot stand in a template"
            raise Unreadable("bad-value", message, "head the column with plain words")
        del fields["prompt"]
        fields["template"] = "\n\n".join(parts)
        if optional := [c for c in columns if any(map(is_blank, survey.column(c)))]:
            fields["optional"] = optional


def _question(survey: Survey) -> list[str]:
    prompt, answer = survey.fields["prompt"], survey.fields.get("answer", "").split(".")[0]
    order = list(dict.fromkeys(name for row in survey.rows for name in row))
    before = order[: order.index(answer)] if answer in order else order
    shown = [survey.passage] if survey.passage and survey.values(survey.passage) else []
    doubtful = []
    for name, column in list(survey.rest.items()):
        pairs = zip(survey.column(column), survey.column(prompt), strict=True)
        texts = [(text_of(cell), text_of(asked)) for cell, asked in pairs if not is_blank(cell)]
        # A column that repeats the prompt may be the prompt with its answer.
        if not texts or most(t in p or p in t or t.isdigit() for t, p in texts):
            continue
        if _NOT_ASKED.search(name):
            doubtful += [column] if _PASSAGE.fullmatch(name) else []
        elif _PASSAGE.fullmatch(name) or (_PART.fullmatch(name) and column in before):
            shown.append(survey.rest.pop(name))
        elif most(_PROSE.search(text) for text, _ in texts) and (
            column in before or most(len(text) > len(asked) for text, asked in texts)
        ):
            doubtful.append(column)
    if doubtful:
        flags = " ".join(f"--question {shlex.quote(c)}" for c in (*shown, *doubtful, prompt))
        message = f"the column {quoted(doubtful[0])} could be part of the question"
        help = f"name each column that the model should see, in order, as in {flags}"
        raise Unreadable("missing-key", message, help)
    # Among its like, as one of two sentences is, the prompt keeps its place.
    name = plain_name(prompt)
    is_last = prompt not in order or not (_PASSAGE.fullmatch(name) or _PART.fullmatch(name))
    in_order = [column for column in order if column in shown or (column == prompt and not is_last)]
    return [*in_order, prompt] if is_last else in_order
