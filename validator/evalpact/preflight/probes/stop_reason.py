"""Does a reply say truly why it ended? A cut that passes for an ending looks like a bad answer."""

from evalpact.preflight import reply_faults
from evalpact.preflight.prober import HARMLESS, Findings, Prober, inconclusive, probe, unsupported
from evalpact.preflight.sending import Rejected, Unanswered
from evalpact.preflight.synthetic import NOTE, SMALL_CAP, filler


@probe("stop-reason", fix="update the server; a run charges such a reply to the output cap")
async def stop_reason(route: Prober) -> Findings:
    if any(reply.stop == "unknown" for reply in route.sender.replies):
        yield inconclusive(
            "replies end for no reason that the API has, so a cut one may pass for a whole one"
        )
    if wrong := [
        each for reply in route.sender.replies for each in reply_faults.defects(reply, "stop")
    ]:
        yield unsupported(wrong[0], required=False, fix=HARMLESS)
    if route.call is None or route.thinks:
        return
    prompt = route.asking_for_calls(f"Call the tool {NOTE.name} with this long text: {filler(40)}")
    try:
        reply = await route.ask(prompt, SMALL_CAP)
    except (Rejected, Unanswered):
        return  # An error is no false label.
    if fault := reply_faults.call_cut_at_cap(route.sent, reply):
        yield unsupported(fault, required=False)
