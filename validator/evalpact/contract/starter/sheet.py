"""The columns in which a team says what a reply should do, known by their headings."""

import re
import shlex

from evalpact.contract.starter.columns import ANSWERS
from evalpact.contract.starter.golds import is_sentence
from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks.cells import decoded, text_of
from evalpact.contract.tasks.expectations import COLUMNS, TEMPLATES, asks_nothing, has_arguments
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted
from evalpact.resources import Json

_TOOLS = r"tools?|functions?|call(?:s|ed)?"
_WANTED = r"expect\w*|should|must|required|needed|desired|ideal"
_BANNED = r"not|never|no|dont|shouldnt|mustnt|cannot|forbidden|banned|prohibited|disallowed"
_SAYING = r"mentions?|includes?|contains?|says?|covers?|states?|have"
_ITEMS = r"keywords?|phrases?|words|terms|facts|points|strings?|substrings?"
# Of things that no reply shows, or of an earlier run.
_UNSEEN = r"latency|cost|time|tokens|score|contexts?|docs?|documents?|sources?|chunks?|sql|ids?"
_OBSERVED = r"actual|observed|current|met|passed|available|count|num"
_ANSWER = r"answers?|outputs?|responses?|reply|results?"
_DESCRIPTIONS = re.compile(r"(?:test_?|case_)*(?:case|description|name|scenario|purpose|steps?)")
_DESCRIBES = re.compile(r"(?:[A-Z][a-z]+s|Should|Must)(?: \S+)* [a-z]+")
_PROMPTFOO = re.compile(r"__expected\d*")
_PROMPTFOO_NOTES = re.compile(r"__(?:description|metric|metadata)")

_EXPECTED = "The reply agrees in substance with this expected answer or behaviour: "
_MENTIONS = "The reply mentions this, in these words or others: "
_AVOIDS = "The agent gives a reply, and it does not say or do any of this: "
_CALLS = "The agent's tool calls are as this expects, with any arguments that it gives: "
_AVOIDS_CALLS = "The agent makes no tool call that this forbids, going by any arguments too: "


def find_expectations(survey: Survey) -> None:
    """Take each column that is headed as something to say, not to say, to do or to call."""
    for name, column in list(survey.rest.items()):
        if name in ANSWERS or not (found := _expectation(survey, column)):
            continue
        del survey.rest[name]
        key, entry = found
        if all(map(asks_nothing, survey.column(column))):
            continue
        is_for_calls = key.endswith("_tools") or entry.startswith((_CALLS, _AVOIDS_CALLS))
        is_of_calls = is_for_calls or re.search("tool|function|argument", name)
        if is_of_calls and not (survey.means.has_tools or "tools" in survey.fields):
            survey.ungraded.append(column)
            survey.notes.append(
                f"{quoted(column)} is not graded, since there are no tools to call; "
                "to grade it, give your agent with --agent, or its logs with --replies"
            )
        else:
            survey.fields.setdefault(key, []).append(entry)
    if has_expectations(survey) or any(re.match("expected|ideal|desired", n) for n in survey.rest):
        _leave_out_notes(survey)


def has_expectations(survey: Survey) -> bool:
    return bool(survey.ungraded) or not survey.fields.keys().isdisjoint((*TEMPLATES, *COLUMNS))


def _expectation(survey: Survey, column: str) -> tuple[str, str] | None:
    """The key of `spec.fields` that a column belongs under, and its entry there."""
    if _PROMPTFOO.fullmatch(column):
        return "assertions", column
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("['\u2019]", "", column))
    words = re.findall(r"[^\W\d_]+", spaced.casefold())

    def has(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words)

    cells, cell = survey.values(column), f"{{{{{column}}}}}"
    if column.startswith("__") or has(_OBSERVED) or has(_UNSEEN):
        return None
    is_wanted = has(_WANTED)
    is_banned = has("avoid|excludes?|forbidden|banned|prohibited|disallowed|unacceptable") or (
        has(_BANNED) and (is_wanted or has(_SAYING) or has("do|use"))
    )
    if (is_wanted or is_banned) and most(_is_yes_or_no(each) for each in cells):
        return None if has(_ANSWER) else ("criteria", _under_heading(column))
    if has(_TOOLS) and not has("arg\\w*|param\\w*|inputs?|outputs?|results?"):
        are_written_out = any(map(has_arguments, cells))
        if is_banned and are_written_out:
            return "item_criteria", _AVOIDS_CALLS + cell
        if is_banned:
            return "forbidden_tools", column
        is_plain = words[0] in ("tool", "tools") and set(words[1:]) <= {"name", "s", "to", "call"}
        if (is_wanted or is_plain) and all(map(_names_alone, cells)):
            return ("criteria", _CALLS + cell) if are_written_out else ("expected_tools", column)
    if is_banned:
        return "item_criteria", _AVOIDS + cell
    if (has(_SAYING) or has(_ITEMS)) and (is_wanted or words[0] in ("key", "mention", "mentions")):
        return "item_criteria", _MENTIONS + cell
    if has("behaviou?rs?|outcomes?|criteria|criterion|rubric|expectations?") and (
        is_wanted or has("criteria|criterion|rubric|correct")
    ):
        return "criteria", _EXPECTED + cell
    if has(r"expect\w*|should|must|desired") and not has(_ANSWER):
        return "criteria", _under_heading(column)
    return None


def _under_heading(column: str) -> str:
    return f'The reply meets what a test expects under the heading "{column}": {{{{{column}}}}}'


def _is_yes_or_no(cell: object) -> bool:
    return text_of(cell).casefold() in ("yes", "no", "y", "n", "true", "false")


def _names_alone(cell: object) -> bool:
    """False for calls with their arguments, or for the definitions of tools."""
    found = decoded(cell)
    items = found if isinstance(found, list) else [found]
    return all(each.keys() == {"name"} for each in items if isinstance(each, dict))


def _leave_out_notes(survey: Survey) -> None:
    """Set aside the columns that describe a test, since they may give away what it expects."""
    for name, column in list(survey.rest.items()):
        if column.startswith("__") and survey.values(column) and not _PROMPTFOO_NOTES.match(column):
            message = f"promptfoo's column {quoted(column)} has no translation"
            raise Unreadable("bad-value", message, "remove it")
        if column.startswith("__") or _describes_the_test(survey, name):
            survey.unused.append(survey.rest.pop(name))


def _describes_the_test(survey: Survey, name: str) -> bool:
    if not _DESCRIPTIONS.fullmatch(name) or "assertions" in survey.fields:
        return False
    # A scenario may be what a question is about, but a user's message stands by itself.
    prompts = "user|customer"
    if name.startswith(("test", "case")):
        prompts += "|question|prompt|input|query|message"
    return any(re.search(prompts, other) for other in survey.rest)


def need_every_variable(survey: Survey) -> None:
    """Stop if promptfoo's prompt, which the sheet does not hold, may have used other columns."""
    others = [column for column in survey.rest.values() if survey.values(column)]
    if {"assertions", "prompt"} <= survey.fields.keys() and others and not survey.question:
        flags = " ".join(
            f"--question {shlex.quote(each)}" for each in (*others, survey.fields["prompt"])
        )
        message = f"the column {quoted(others[0])} could be part of the question"
        fix = f"name each column that the model should see, in order, as in {flags}"
        raise Unreadable("missing-key", message, fix)


def judge_prose_answers(survey: Survey) -> None:
    """Make the answer a criterion, if it describes a reply or stands beside other criteria."""
    fields = survey.fields
    if "answer" not in fields or fields.keys() & {"choices", "choices_in_prompt", "answer_after"}:
        return
    column = fields["answer"]
    texts = [cell.strip() for cell in survey.values(column) if isinstance(cell, str)]
    is_expected = has_expectations(survey) or re.search(
        r"(?i)expect|desired|ideal.(?:re|ans)", column
    )
    has_prose = any(is_sentence(text) or _DESCRIBES.fullmatch(text) for text in texts)
    is_beside = survey.means.has_judge and not fields.keys().isdisjoint(TEMPLATES)
    if "answer_boxed" not in fields and (is_beside or (is_expected and has_prose)):
        fields["criteria"] = [f"{_EXPECTED}{{{{{column}}}}}", *fields.get("criteria", ())]
        del fields["answer"]


def where_answered(records: list[Json], checks: tuple[Json, ...]) -> tuple[Json, ...]:
    """The checks of the answers, for those rows that have one."""
    answered = [record["gold"].get("answer") not in (None, []) for record in records]
    if all(answered):
        return checks
    return tuple(check | {"skip_without": "answer"} for check in checks) if any(answered) else ()


def expected_checks(records: list[Json], *, of_calls: bool) -> tuple[Json, ...]:
    """A check for each kind of expectation that some row has."""
    stated = {key for record in records for key, value in record["gold"].items() if value}
    found: list[Json] = []
    if "assertions" in stated:
        found.append({"kind": "assertions"})
    if "calls" in stated and of_calls:
        found.append({"kind": "tool-calls", "reference": "unordered", "skip_without": "calls"})
    if "rubric" in stated:
        found.append({"kind": "rubric", "skip_without": "rubric"})
    return tuple(found)
