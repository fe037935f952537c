"""Asking the judge in a trial, and making sure that it read the whole request."""

from attrs import evolve

from evalpact.rig import Failure, Prompt, Reply
from evalpact.rig.time_limits import off_the_clock
from evalpact_runner.trial.context import TrialContext

_CONTEXT_STEPS = (512, 1000)
"""A context's size is a multiple of one of these, and a cut input is counted as about that."""
_NEAR = 4
_MORE_WORDS = 320
_MOST_SLACK = 24
"""Counts that are rounded further would always look like a context's size."""


async def ask_judge(context: TrialContext, prompt: Prompt) -> Reply:
    """Return the judge's reply. Any failure becomes the grader's."""
    try:
        with off_the_clock():
            reply = await context.clients["judge"].ask(prompt)
            await _require_whole(context, prompt, reply.usage.input_tokens or 0)
            return reply
    except Failure as failure:
        # Even on a halt the trial is kept, so that its work is not paid for twice.
        if failure.cause.outcome == "pending":
            context.run_budget.close(Failure(failure.code, f"judge: {failure.detail}"))
        if failure.code == "route.history-cut":
            raise Failure("grader.judge-input-cut", failure.detail) from failure
        raise Failure("grader.judge-failed", str(failure)) from failure


async def _require_whole(context: TrialContext, prompt: Prompt, read: int) -> None:
    """Where the count may be the context's size, see whether a longer request counts for more."""
    profile = context.report.routes.get("judge")
    counts = profile.counts if profile else None
    if counts is None or counts.slack > _MOST_SLACK or not _is_context_size(read):
        return
    *earlier, last = prompt.messages
    longer = evolve(last, text=f"{last.text}\n\n{' end' * _MORE_WORDS}")
    try:
        reply = await context.clients["judge"].ask(evolve(prompt, messages=(*earlier, longer)))
    except Failure as failure:
        if failure.code == "route.context-overflow":  # This route says when a request is too long.
            return
        raise
    again = reply.usage.input_tokens
    if again and abs(again - read) <= 2 * _NEAR + counts.slack:
        detail = f"the route counted {read} input tokens, and {again} with {_MORE_WORDS} more words"
        raise Failure("route.history-cut", detail)


def _is_context_size(count: int) -> bool:
    return count > _NEAR and any((count + _NEAR) % step <= 2 * _NEAR for step in _CONTEXT_STEPS)
