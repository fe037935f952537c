"""Telling a wrong reply from a right one that the agent's own code did not hand in."""

from collections.abc import Sequence

from attrs import evolve

from evalpact.diagnostics import quoted
from evalpact.rig import Failure, Message, Work
from evalpact_runner.shapes import Event
from evalpact_runner.trial.context import TrialContext
from evalpact_runner.trial.grading import Grades, grade_work
from evalpact_runner.trial.play import Attempt

_MOST_REPLIES = 3
_OF_WORDS = ("answer.", "rubric.unmet", "check.failed", "tests.failed")
"""The causes that another answer could remove."""


async def lost_answer(context: TrialContext, attempt: Attempt, grades: Grades) -> Failure | None:
    """`scaffold.answer-lost`, if the failed work passes with one of the model's replies instead."""
    if attempt.failure or grades.error or not (grades.counted and len(attempt.ungraded) == 1):
        return None
    (work,) = attempt.ungraded
    causes = [str(check.cause) for check in grades.counted.checks if not check.passed]
    if work.observed.files or not all(cause.startswith(_OF_WORDS) for cause in causes):
        return None
    for reply in _candidates(work.answer.strip(), _replies(context.trace.events)):
        if await _passes(context, _answering(work, reply)):
            given = quoted(work.answer) if work.answer else "nothing"
            detail = f"the model replied {quoted(reply)}, and the agent gave {given}"
            return Failure("scaffold.answer-lost", detail)
    return None


def _replies(events: Sequence[Event]) -> list[str]:
    """The model's words in each reply. A last reply may give its answer as a call's arguments."""
    own = [event for event in events if event.get("to") == "model"]
    messages = {event["number"]: event for event in own if event["event"] == "message"}
    replies = [messages[event["message"]] for event in own if event["event"] == "reply"]
    said = [reply["text"].strip() for reply in replies if not reply.get("calls")]
    if replies and replies[-1].get("calls"):
        said += [replies[-1]["text"].strip(), replies[-1]["calls"][-1]["arguments"]]
    return [text for text in said if text]


def _candidates(answer: str, replies: list[str]) -> list[str]:
    """The reply from which the answer was made, or the last few if it was made from none."""
    if answer in replies:
        return []
    sources = [reply for reply in replies if answer and (answer in reply or reply in answer)]
    return sources[-1:] or replies[::-1][:_MOST_REPLIES]


def _answering(work: Work, reply: str) -> Work:
    said = list(work.dialogue)
    if said and (said[-1].role, said[-1].text) == ("assistant", work.answer):
        said.pop()
    return evolve(work, answer=reply, dialogue=(*said, Message("assistant", reply)))


async def _passes(context: TrialContext, work: Work) -> bool:
    try:
        return (await grade_work(context, work)).failed is None
    except Failure as failure:
        context.trace.note("reply-not-graded", {"error": failure.detail})
        return False
