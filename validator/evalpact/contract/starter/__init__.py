"""Working out `spec.fields` and the checks for a file of tasks."""

from pathlib import Path

from attrs import evolve

from evalpact.contract.schema.nodes import task_schema
from evalpact.contract.starter import (
    answers,
    attachments,
    columns,
    conversation,
    golds,
    replies,
    sheet,
)
from evalpact.contract.starter.examples import examples_in, refuse_tasks
from evalpact.contract.starter.layout import read_rows
from evalpact.contract.starter.options import find_options, find_reading
from evalpact.contract.starter.question import find_template, take_question
from evalpact.contract.starter.survey import Guess, Means, Survey
from evalpact.contract.tasks.cells import text_of
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted
from evalpact.resources import Json

__all__ = ["Guess", "Means", "guess"]

_NOT_FIELDS = ("question", "answer", "shots", "shots_from", "replies")


def guess(path: Path, given: Json, means: Means) -> Guess:
    """Guess how a file's rows make up tasks, or stop where no guess would be safe.

    `given` holds the options of `init`, of which most are keys of `spec.fields`.
    """
    survey = read_rows(path, {k: v for k, v in given.items() if k not in _NOT_FIELDS})
    has_answer_column = "answer" in survey.rest
    column = None
    if "replies" in given:
        means = evolve(means, has_tools=replies.has_calls(survey, given["replies"]))
        survey, scaffold = replies.take(survey, given["replies"])
        column = scaffold["column"]
    survey.means = means
    found = evolve(_from_rows(survey, path, given), replies=column)
    if has_answer_column and "answer" not in found.fields:
        found.fields["skip"] = ["answer"]  # It would be taken for the gold by its name.
    if "shots_from" not in given:
        return found
    examples = examples_in(given["shots_from"], found, given.get("shots", 5))
    refuse_tasks(examples, path, found)
    return evolve(found, examples=examples)


def _from_rows(survey: Survey, path: Path, given: Json) -> Guess:
    own = task_schema().properties.keys()
    if all(isinstance(row.get("gold"), dict) and row.keys() <= own for row in survey.rows):
        return _own_form(survey)
    take_question(survey, given.get("question", ()))
    if "answer" in given:
        columns.take_answer(survey, given["answer"])
    attachments.find_images(survey, path)
    conversation.find_conversation(survey)
    sheet.find_expectations(survey)
    columns.find_named(survey)
    if "messages" in survey.fields or "calls" in survey.fields:
        _conversations(survey)
    else:
        _questions(survey)
    find_template(survey)
    unused = (*survey.rest.values(), *survey.unused)
    return evolve(_guess(survey, survey.records()), unused=unused)


def _questions(survey: Survey) -> None:
    find_options(survey)
    columns.find_others(survey, needs_answer=not sheet.has_expectations(survey))
    sheet.need_every_variable(survey)
    attachments.need_images(survey)
    answers.find_part(survey)
    sheet.judge_prose_answers(survey)
    golds.refuse_what_is_no_answer(survey)
    golds.find_classes(survey)
    columns.find_also_right(survey)
    answers.find_list(survey)
    answers.find_remarks(survey)
    find_reading(survey)
    answers.find_truths(survey)


def _conversations(survey: Survey) -> None:
    fields = survey.fields
    if conversation.has_replies(survey):
        if "answer" in fields:
            survey.notes.append(
                f"the gold is in {quoted(fields['answer'])}; last replies are not used"
            )
    elif "calls" not in fields:
        columns.find_others(survey, needs_answer=not sheet.has_expectations(survey))
    if "answer" in fields:
        answers.find_part(survey)
        if "calls" not in fields and not conversation.has_replies(survey):
            sheet.judge_prose_answers(survey)
        golds.refuse_what_is_no_answer(survey)
        answers.find_list(survey)
        answers.find_truths(survey)
    else:
        answers.find_part(survey, [record["gold"].get("answer") for record in survey.records()])
    if conversation.are_in_prompts(survey.records()):
        fields["choices_in_prompt"] = True


def _guess(survey: Survey, records: list[Json]) -> Guess:
    checks = answers.find_checks(survey, records)
    found = [record["gold"] for record in records]
    has_tools = any(record.get("tools") for record in records)
    has_calls = any(gold.get("calls") or gold.get("no_change") for gold in found)
    if has_tools and has_calls and "expected_tools" not in survey.fields:
        checks = _with_calls(survey, records, checks)
        checks += sheet.expected_checks(records, of_calls=False)
    else:
        expected = sheet.expected_checks(records, of_calls=has_tools or survey.means.has_tools)
        if expected or sheet.has_expectations(survey):
            checks = sheet.where_answered(records, checks) + expected
    if records and not any(found):
        _refuse_no_gold(survey)
    golds.need_judge(survey, records, checks)
    return Guess(
        survey.fields,
        # With no check, no row could be read. Loading the contract then says why, row by row.
        checks or ({"kind": "assertions"},),
        notes=tuple(survey.notes),
        has_instructions=conversation.has_instructions(records),
        names_files=any(record.get("images") or record.get("files") for record in records),
        uses_judge=survey.means.has_judge and _has_use_for_judge(survey, records, checks),
    )


def _with_calls(survey: Survey, records: list[Json], checks: tuple[Json, ...]) -> tuple[Json, ...]:
    # With tools on offer, a reply in words is one of many that would do.
    are_free = conversation.has_replies(survey) and any(map(conversation.is_text, records))
    by_words = survey.means.has_judge or not (are_free or golds.sentences_in(records))
    if not by_words:
        survey.notes.append(f"only calls are graded; to grade the words too, {golds.GIVE_A_JUDGE}")
    return conversation.with_calls(survey, records, checks, by_words=by_words)


def _has_use_for_judge(survey: Survey, records: list[Json], checks: tuple[Json, ...]) -> bool:
    """A judge has nothing to add to the rules where the answers are brackets or other signs."""
    kinds = {check["kind"] for check in checks}
    texts = (text_of(r["gold"]["answer"]) for r in records if conversation.is_text(r))
    return "rubric" in kinds or ("exact" in kinds and any(any(map(str.isalnum, t)) for t in texts))


def _refuse_no_gold(survey: Survey) -> None:
    if survey.ungraded:
        message = f"{quoted(survey.ungraded[0])} names tools, and there are none to call"
        raise Unreadable("no-gold", message, "give your agent with --agent")
    if "assertions" not in survey.fields:
        message = "no column was found that holds the right answers"
        raise Unreadable("no-gold", message, "name it with --answer COLUMN")


def _own_form(survey: Survey) -> Guess:
    listed = [row["gold"].get("answer") for row in survey.rows]
    if any(isinstance(answer, list) and len(set(map(text_of, answer))) > 1 for answer in listed):
        survey.notes.append("a list in gold.answer holds alternatives: any one of them is right")
    return _guess(survey, survey.rows)
