"""`init --replies`: setting a column of replies apart from the columns that make the tasks."""

from attrs import evolve

from evalpact.contract.starter.columns import PROMPTS
from evalpact.contract.starter.survey import Survey, most
from evalpact.contract.tasks import logs
from evalpact.contract.tasks.cells import ABSENT, decoded
from evalpact.contract.tasks.logs import LoggedReply
from evalpact.contract.tasks.replies import reply_of
from evalpact.contract.tasks.sheets import plain_name
from evalpact.contract.text import Unreadable
from evalpact.diagnostics import quoted, suggestion
from evalpact.resources import Json


def take(survey: Survey, column: str) -> tuple[Survey, Json]:
    """The survey without the replies, and the scaffold's table that reads them."""
    column = survey.rest.get(plain_name(column), column)
    notes = [*survey.notes, *_notes(_replies(survey, column), column)]
    outer = column if plain_name(column) in survey.rest else column.partition(".")[0]
    rest = {plain: name for plain, name in survey.rest.items() if plain != plain_name(outer)}
    rows = [{k: v for k, v in row.items() if k != outer} for row in survey.rows]
    fields = dict(survey.fields)
    asked = [logs.before_reply(logs.messages_in(decoded(c)) or []) for c in survey.column(column)]
    if most(asked) and rest.keys().isdisjoint((*PROMPTS, "messages")):
        fields["messages"] = column
        rows = [row | {column: messages} for row, messages in zip(rows, asked, strict=True)]
        notes.append("each task is its conversation up to the user's last message")
    survey = evolve(survey, rows=rows, fields=fields, notes=notes, rest=rest)
    return survey, {"kind": "replies", "column": column}


def has_calls(survey: Survey, column: str) -> bool:
    """Whether any reply in the column has a logged tool call."""
    return any(reply.calls for reply in _replies(survey, column))


def _replies(survey: Survey, column: str) -> list[LoggedReply]:
    cells, replies = survey.column(column), []
    if all(cell is ABSENT for cell in cells):
        message = f"the file has no column {quoted(column)} for --replies"
        raise Unreadable("missing-column", message, suggestion(column, survey.rest.values()))
    for number, cell in enumerate(cells, 1):
        try:
            replies.append(reply_of(cell))
        except Unreadable as fault:
            message = f"the reply to task {number:,}: {fault.message}"
            raise Unreadable(fault.code, message, fault.fix) from None
    return replies


def _notes(replies: list[LoggedReply], column: str) -> list[str]:
    blank = [number for number, reply in enumerate(replies, 1) if reply.is_blank]
    if len(blank) == len(replies):
        message = f"the column {quoted(column)} holds no reply"
        raise Unreadable("bad-value", message, "name the column of the replies in --replies")
    notes = []
    if blank:
        notes.append(f"blank replies, which fail: {len(blank):,}, the first to task {blank[0]:,}")
    if calls := sum(len(reply.calls) for reply in replies):
        notes.append(f"logged tool calls, which the checks will see: {calls:,}")
    return notes
