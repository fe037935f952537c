"""The tools, a check and the scaffold of the meeting-rooms contract."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from evalpact.rig import Case, Episode, Message, Prompt, Verdict

Time = Annotated[str, Field(pattern=r"^([01]\d|2[0-3]):[0-5]\d$", description="As HH:MM.")]


def list_rooms(state: dict) -> dict:
    """List each room with its seats and today's bookings."""
    return state["rooms"]


def book(state: dict, now: datetime, room: str, start: Time, end: Time, owner: str) -> str:
    """Book a room for today."""
    bookings = state["rooms"][room]["bookings"]
    if not f"{now:%H:%M}" <= start < end:
        raise ValueError(f"a booking must start after {now:%H:%M}, and before it ends")
    if any(each["start"] < end and start < each["end"] for each in bookings):
        raise ValueError(f"{room} is taken then")
    bookings.append({"start": start, "end": end, "owner": owner})
    return "booked"


def cancel(state: dict, room: str, start: Time) -> str:
    """Cancel the booking that starts at this time."""
    bookings = state["rooms"][room]["bookings"]
    bookings.remove({each["start"]: each for each in bookings}[start])
    return "cancelled"


def cancels_once(case: Case) -> Verdict:
    """Cancelling and booking again leaves the state as it was, yet the owner gets a notice."""
    allowed = sum(call.tool == "cancel" for call in case.gold.calls)
    made = sum(call.tool == "cancel" and call.status == "ok" for call in case.work.calls)
    if made > allowed:
        return Verdict("check.failed", f"{made} cancellations, where {allowed} would do")
    return Verdict()


async def solve(episode: Episode) -> str:
    """A tool loop that repeats a call once if the service was busy, without asking the model."""
    messages = [
        Message("system", "You book meeting rooms. Only a booking's owner may change it."),
        Message("user", episode.task.prompt),
    ]
    while True:
        reply = (await episode.ask(Prompt(tuple(messages), episode.tools))).message
        messages.append(reply)
        for call in reply.calls:
            result = await episode.call(call)
            if result.is_error and "busy" in result.text:
                result = await episode.call(call, inside="solve")
            messages.append(Message("tool", result.text, call_id=call.id, is_error=result.is_error))
        if not reply.calls:
            if (said := await episode.tell_user(reply.text)) is None:
                return reply.text
            messages.append(Message("user", said))
