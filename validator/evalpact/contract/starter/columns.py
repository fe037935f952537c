"""Which column is which, by its name or else by what it holds."""

import re

from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks.cells import text_of
from evalpact.contract.tasks.sheets import plain_name
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted, suggestion

PROMPTS = (
    *("prompt", "question", "question_stem", "question_text", "input", "problem", "query"),
    *("user_message", "user_input", "user_query", "user_question", "user_prompt", "utterance"),
    *("customer_message", "instruction", "ctx", "sentence", "goal", "text", "questions"),
)
ANSWERS = (
    *("answer", "answerkey", "answer_key", "correct_answer", "correct_option", "final_answer"),
    *("expected_answer", "best_answer", "answers", "target", "targets", "expected"),
    *("expected_output", "ground_truth", "gold", "reference", "ideal", "correct", "cop"),
    *("answer_index", "answer_idx", "final_decision", "label", "output", "key"),
    "reward_model",
)
_IDS = ("id", "task_id", "question_id", "questionid", "unique_id", "uid", "qid", "no.", "#")
_TAGS = ("tags", "category", "subject", "subject_name", "topic", "subdomain", "type")
_PASSAGES = ("passage", "context", "article", "paragraph", "story", "premise", "instruction")
# Working and other models' replies give the answer away, however long or lonely their column is.
_HIDDEN = {"solution", "rationale", "explanation", "cot_content", "model_outputs", "pred"}
_SAID = re.compile(r"(?:^|_)(?:user|customer|message|request|input|prompt|query)(?:_|$)")
_WANTED = re.compile(
    r"(?:expected|ideal|desired|reference|gold\w*|correct|good|right|true)"
    r"_?(?:(?:bot|agent|assistant|final)_)?(?:answer|resp|reply|result|output)(?!s_|_?\d)"
)
# These say something about a task, so are no answer even where no other column is left.
_ABOUT = re.compile(
    r"(?:.*_)?(?:note|comment|source|author|owner|date|difficulty|level|priority|status|split"
    r"|lang(?:uage)?|meta(?:data)?|description|kwarg)s?"
)
_ALSO_RIGHT = re.compile(
    r"(?:correct|accept\w+|alternat\w+|other|valid|possible|all)_answers|answers|(?:answer_)?aliases"
    r"|also_(?:accept\w*|right|correct)|accept(?:ed|able)?|synonyms|alternat\w+_answer(?:_?\d)?"
)


def take_answer(survey: Survey, name: str) -> None:
    """Take the column that the user named, which may reach into JSON."""
    column = survey.take([plain_name(name)]) or name
    if not survey.values(column):
        message = f"the file has nothing in a column {quoted(name)}"
        raise Unreadable("missing-column", message, suggestion(name, survey.rest.values()))
    survey.take([plain_name(name.partition(".")[0])])
    survey.fields["answer"], survey.is_answer_given = column, True


def find_also_right(survey: Survey) -> None:
    """Take the columns that list more right answers."""
    if "answer" in survey.fields and not survey.has_options and not survey.is_answer_given:
        names = [name for name in survey.rest if _ALSO_RIGHT.fullmatch(name)]
        if columns := [c for c in map(survey.rest.pop, names) if survey.values(c)]:
            survey.fields["also_right"] = columns


def find_named(survey: Survey) -> None:
    rest, fields = survey.rest, survey.fields
    filled = [name for name in ANSWERS if survey.values(rest.get(name))] or list(ANSWERS)
    filled += [name for name in rest if _WANTED.match(name)]
    if survey.is_answer_given:
        filled = []
    # Rows that are numbered from 1 again in each section have no ids.
    ids = (name for name in _IDS if name in rest and (name == "id" or _are_ids(survey, rest[name])))
    found = {"id": survey.take(ids)}
    if survey.question or "messages" in fields:
        found["answer"] = survey.take(filled)
    elif {"q", "a"} <= rest.keys() and "b" not in rest and filled:
        found |= {"prompt": rest.pop("q"), "answer": rest.pop("a")}
    else:
        found |= {"prompt": survey.take(PROMPTS), "answer": survey.take(filled)}
    found |= {"tags": survey.take(_TAGS), "cluster": survey.take(("cluster",))}
    fields |= {name: column for name, column in found.items() if column}
    if "prompt" in fields and not survey.question:
        survey.passage = survey.take(_PASSAGES)
        _reach_into_question(survey, fields["prompt"])


def _are_ids(survey: Survey, column: str) -> bool:
    return len(set(map(text_of, survey.values(column)))) == len(survey.rows)


def _reach_into_question(survey: Survey, column: str) -> None:
    for key in ("stem", "text"):
        if most(isinstance(each, str) for each in survey.column(f"{column}.{key}")):
            survey.fields["prompt"] = f"{column}.{key}"
            if survey.values(f"{column}.choices"):
                survey.rest["choices"] = f"{column}.choices"
            return


def find_others(survey: Survey, *, needs_answer: bool = True) -> None:
    """Take the prompt and the answer, if no usual name gave them."""
    rest, fields = survey.rest, survey.fields
    is_chat = "messages" in fields
    for field, word in (("prompt", "question"), ("answer", "correct"), ("answer", "answer")):
        named = [name for name in rest if word in name and "incorrect" not in name]
        is_sought = needs_answer if field == "answer" else not is_chat
        if field not in fields and len(named) == 1 and is_sought:
            fields[field] = rest.pop(named[0])
    free = [name for name in rest if name not in _HIDDEN]
    free = [name for name in free if _SAID.search(name) and not needs_answer] or free
    if "prompt" not in fields and free and not is_chat:
        fields["prompt"] = rest.pop(max(free, key=lambda name: _length(survey, rest[name])))
    last = [name for name in rest if len(rest) == 1 and not _ABOUT.fullmatch(name)]
    if "answer" not in fields and needs_answer and (column := survey.take(["solution", *last])):
        fields["answer"] = column
    if "answer" in fields:
        fields["answer"] += _path_to_answers(survey, fields["answer"])


def _length(survey: Survey, column: str) -> int:
    return sum(len(value) for value in survey.values(column) if isinstance(value, str))


def _path_to_answers(survey: Survey, column: str) -> str:
    """SQuAD and TriviaQA keep their answers beside other things."""
    for path in (".aliases", ".Aliases", ".text", ".value", ".ground_truth", ".*.text"):
        found = survey.values(column + path)
        if any(each is not None for f in found for each in (f if isinstance(f, list) else [f])):
            return path
    return ""
