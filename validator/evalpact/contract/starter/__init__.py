"""Working out `spec.fields` and the checks for a file of tasks."""

from pathlib import Path

from evalpact.contract.schema.nodes import task_schema
from evalpact.contract.starter.answers import find_checks, find_list, find_part, find_truths
from evalpact.contract.starter.columns import find_named, find_others
from evalpact.contract.starter.layout import read_rows
from evalpact.contract.starter.options import find_options, find_reading
from evalpact.contract.starter.question import find_template, take_question
from evalpact.contract.starter.survey import Guess, Survey
from evalpact.contract.tasks.cells import text_of
from evalpact.resources import Json

__all__ = ["Guess", "guess"]


def guess(path: Path, given: Json) -> Guess:
    """`given` holds the keys of `spec.fields` that the user has settled, and `question`."""
    survey = read_rows(path, {k: v for k, v in given.items() if k != "question"})
    own = task_schema().properties.keys()
    if all(isinstance(row.get("gold"), dict) and row.keys() <= own for row in survey.rows):
        return _own_form(survey)
    take_question(survey, given.get("question", ()))
    find_named(survey)
    find_options(survey)
    find_others(survey)
    find_part(survey)
    find_list(survey)
    find_reading(survey)
    find_template(survey)
    find_truths(survey)
    checks = find_checks(survey, survey.records())
    return Guess(survey.fields, checks, tuple(survey.rest.values()), tuple(survey.notes))


def _own_form(survey: Survey) -> Guess:
    answers = [row["gold"].get("answer") for row in survey.rows]
    if any(isinstance(answer, list) and len(set(map(text_of, answer))) > 1 for answer in answers):
        survey.notes.append("a list in gold.answer holds alternatives: any one of them is right")
    checks = find_checks(survey, survey.rows)
    return Guess(survey.fields, checks, notes=tuple(survey.notes))
