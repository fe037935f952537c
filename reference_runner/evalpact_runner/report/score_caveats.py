"""What a summary alone gives a reader to know beside its score, for the terminal and the page."""

from collections.abc import Iterator
from typing import Literal

from attrs import frozen

from evalpact.phrases import plural
from evalpact_runner.report.shares import share
from evalpact_runner.shapes import Summary

_WIDE = 0.3

Level = Literal["bad", "doubt", "fine", "note"]


@frozen
class Caveat:
    level: Level
    claim: str
    """Our own words and figures alone, so that it is safe in any markup."""
    quote: str = ""
    """Text from a contract, a route or another tool."""
    beside_score: bool = False
    """The page draws it with the score, and does not list it again."""
    label: str = ""
    """Its row in the terminal's summary. Empty if the headline there already shows it."""


def score_caveats(summary: Summary) -> Iterator[Caveat]:
    counts, metrics = summary["counts"], summary["metrics"]
    least, most = summary["interval"] or (0, 0)
    if (width := most - least) > _WIDE:
        tasks = plural(summary["tasks"], "task")
        yield Caveat("doubt", f"With {tasks} the score is rough: its interval is {width:.2f} wide.")
    if counts["unscored"]:
        claim = f"{plural(counts['unscored'], 'trial')} went unscored."
        if summary["bounds"]:
            low, high = map(share, summary["bounds"])
            claim += f" Counted, they would put the score between {low} and {high}."
        yield Caveat("doubt", claim, label="bounds" if summary["bounds"] else "")
    yield from _wording(summary)
    for what, count in summary.get("overridden", {}).items():
        asked = f"the agent asked for {what} in {plural(count, 'trial')}"
        yield Caveat("doubt", "The contract's settings applied, though", asked, label="overridden")
    if throttled := metrics.get("throttled_requests"):
        claim = f"{plural(throttled, 'request')} had to be sent again, in case of overload. "
        claim += f"That took {metrics['throttled_s']:,.1f} s, and used up no retry."
        yield Caveat("note", claim, label="throttled")
    if counts["unsupported"]:
        trials = plural(counts["unsupported"], "trial")
        yield Caveat("doubt", f"The score leaves out {trials} that the route cannot carry.")
    yield from _other_scores(summary)


def _wording(summary: Summary) -> Iterator[Caveat]:
    """What became of the text that the rules did not pass."""
    if "wording" not in summary:
        return
    counts = summary["wording"]
    level: Level = "doubt" if counts["failed"] else "note"
    if counts["failed"]:
        claim = f"{plural(counts['failed'], 'trial')} failed on wording alone, and may be right: "
        claim += "add [grader.judge] to the contract, and evalpact regrade will settle them."
        yield Caveat(level, claim, label="wording")
    if counts["judged"]:
        claim = f"The judge read the answers of {plural(counts['judged'], 'trial')} that the rules "
        claim += f"did not pass, and passed {counts['judge_passed']:,}."
        yield Caveat(level, claim, label="wording")


def _other_scores(summary: Summary) -> Iterator[Caveat]:
    metrics, score = summary["metrics"], summary["score"]
    others = {
        "With no retries": metrics["score_without_retries"],
        "With route failures left out": metrics["score_without_route_failures"],
    }
    for how, value in others.items():
        if value not in (None, score):
            yield Caveat("note", f"{how}, the score would be {share(value)}.", label="route")
    if score is not None and all(value == score for value in others.values()):
        yield Caveat("fine", "No retry or route failure moved the score.")
