"""A verdict as one sentence."""

from decimal import Decimal
from typing import cast

from evalpact.phrases import plural
from evalpact.resources import Json
from evalpact_runner.shapes import Decision

_SENTENCES = {
    "fall-proven": "Fail: {candidate} is worse than {baseline}{beyond}: {seen}",
    "tag-fall-proven": "Fail: {candidate} is worse than {baseline}{beyond} in {tags}, "
    "while in all {seen}",
    "stopped": "Fail: {candidate} is worse than {baseline}{beyond}, as its first {count} proved",
    "no-large-fall": "Pass: {candidate} is not shown to be worse than {baseline}: {seen}{open}",
    "fall-ruled-out": "Pass: {candidate} is at most {margin:g} worse than {baseline}: {seen}",
    "fall-seen": "Undecided: {candidate} may be worse than {baseline}: {seen}, "
    "which could be chance{more}",
    "margin-open": "Undecided: {candidate} may or may not be more than {margin:g} worse than "
    "{baseline}: {seen}{more}",
    "few-tasks": "Undecided: {candidate} cannot be judged against {baseline}: {seen}, "
    "too few to prove any fall{more}",
    "few-shared": "Undecided: {candidate} scored only {tasks:,} of the {whole} of {baseline}; "
    "run at least half, or give --margin to judge by these alone",
    "absent-tasks": "Undecided: {candidate} has scores for {tasks:,} of the {whole} of {baseline}, "
    "and passes only if the rest are left out; import the same tasks on both sides",
    "unscored-baseline": "Undecided: {candidate} passes only if the unscored trials of {baseline} "
    "are left out; mend those, or run the baseline again",
    "unscored": "Undecided: {candidate} passes against {baseline} only if its unscored and "
    "unsupported trials are left out; mend those",
    "changed-tasks": "Undecided: {candidate} passes only if the tasks of {baseline} that were "
    "edited or removed are left out; put them back, or make a new baseline with that change alone",
    "route-baseline": "Undecided: {baseline} lost so many trials to its route that it is no "
    "baseline for {candidate}; run the baseline again",
    "route-failed-baseline": "Undecided: {candidate} passes only if the trials that {baseline} "
    "lost to its route count as its failures; run the baseline again",
    "incomplete": "Undecided: {candidate} is incomplete, so it cannot be judged against {baseline}",
    "incomplete-baseline": "Undecided: {baseline} is incomplete, so {candidate} cannot be judged "
    "against it",
    "different-graders": "Undecided: {candidate} and {baseline} had different graders or gold; "
    "regrade one of them, or run the baseline again",
    "same-run": "Undecided: {candidate} and {baseline} are the same run",
}
_SPOT_CHECK = (
    "Undecided: {candidate} is a spot check of {baseline}, in which {seen}; "
    "to judge the whole, run at least half, or give --margin to judge by these alone"
)
_GAINS = {
    "proven": "Pass: {candidate} is better than {baseline}: {seen}",
    "seen": "Pass: {candidate} gained on {baseline}: {seen}, which could be chance{open}",
}


def worded(figures: Json, reason: str) -> Decision:
    text = sentence(figures | {"reason": reason})
    head = {"verdict": text.split(":")[0].lower(), "reason": reason, "sentence": text}
    return cast(Decision, head | figures | head)


def sentence(figures: Json) -> str:
    gap, more, margin = figures["difference"] or 0, figures["more_tasks"], figures["margin"]
    count = plural(figures["tasks"], "task")
    whole = plural(figures["baseline_tasks"], "task")
    part = f"{figures['tasks']:,} of {whole}" if whole != count else count
    groups = settles = ""
    if figures["clusters"] < figures["tasks"]:
        groups = f" in {plural(figures['clusters'], 'cluster')}"
    if more:
        new = ", in new clusters," if groups else ""
        settles = f"; about {plural(more, 'more task')}{new} would settle it"
    elif figures["reason"] == "margin-open":
        settles = "; that is so near the margin that more tasks may never settle it"
    moved = f"{'fell' if gap < 0 else 'rose'} by {_size(gap)}" if gap else "did not move"
    lowest = (figures["bounds"] or [0])[0]
    words = _SENTENCES[figures["reason"]]
    if figures["reason"] == "few-shared" and figures["tasks"]:
        words = _SPOT_CHECK
    if words.startswith("Pass") and figures["gain"]:
        words = _GAINS[figures["gain"]]
    return f"{words}.".format(
        **figures,
        tags=plural(len(figures["fallen_tags"]), "tag"),
        count=count + groups,
        whole=whole,
        seen=f"the score {moved} on {part}{groups}",
        beyond=f" by more than {margin:g}" if margin else "",
        open=f", and a fall of up to {_size(lowest)} is not ruled out" if lowest < 0 else "",
        more=settles,
    )


def _size(change: float) -> str:
    """Two significant digits, with no exponent."""
    return format(Decimal(f"{abs(change):.2g}"), "f")
