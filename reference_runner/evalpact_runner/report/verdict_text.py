"""What goes with a verdict, in lines: the tasks that newly fail, and what changed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from evalpact.causes import causes
from evalpact.phrases import listed, plural
from evalpact_runner.report.printable import printable
from evalpact_runner.report.text import ID_LENGTH, share, shortened
from evalpact_runner.shapes import ChangedTask, Decision, Edit

Quote = Callable[[str], str]
_NAMED = 8
_FILES = 5
_DIFF_LINES = 30


def plain(text: str) -> str:
    return shortened(printable(text), ID_LENGTH)


def verdict_text(verdict: Decision) -> str:
    """For a run against a baseline."""
    lines = [verdict["sentence"], *verdict_lines(verdict), *diff_lines(verdict.get("edits", []))]
    return "\n".join(lines)


def verdict_lines(verdict: Decision, quote: Quote = plain) -> list[str]:
    lines = [
        _newly_failing(verdict, quote),
        _fallen_tags(verdict, quote),
        *changed_lines(verdict["changed_tasks"], verdict["renamed"], quote),
        _what_changed(verdict),
    ]
    return list(filter(None, lines))


def _some(names: Sequence[str], most: int = _NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _newly_failing(verdict: Decision, quote: Quote) -> str:
    failing = verdict["newly_failing"]
    if not failing:
        return ""
    counts = Counter(each["cause"] for each in failing if "cause" in each)
    why = _some([f"{count:,} {quote(code)}" for code, count in counts.most_common()], 3)
    names = _some([quote(each["task"]) for each in failing])
    head = f"{plural(len(failing), 'task')} newly fail{'' if failing[1:] else 's'}"
    return f"{head}: {names}" + (f" ({why})." if why else ".")


def _fallen_tags(verdict: Decision, quote: Quote) -> str:
    falls = [
        f"{quote(each['tag'])} from {share(each['first'])} to {share(each['second'])} "
        f"on {plural(each['tasks'], 'task')}"
        for each in verdict["fallen_tags"]
    ]
    return f"A fall is proven in {plural(len(falls), 'tag')}: {_some(falls, 4)}." if falls else ""


def changed_lines(
    changed: Sequence[ChangedTask], renamed: Mapping[str, str], quote: Quote = plain
) -> Iterator[str]:
    for change in ("removed", "edited", "added"):
        tasks = [each for each in changed if each["change"] == change]
        if names := [f"{quote(each['task'])} ({results(each)})" for each in tasks]:
            yield f"{plural(len(names), 'task')} {change}, and not compared: {_some(names)}."
    if names := [f"{quote(old)} → {quote(new)}" for new, old in renamed.items()]:
        yield f"{plural(len(names), 'task')} compared under a new id: {_some(names, 3)}."


def results(task: ChangedTask) -> str:
    scores = (("was", task["first"]), ("now", task["second"]))
    return ", ".join(f"{word} {share(score)}" for word, score in scores if score is not None)


def _what_changed(verdict: Decision) -> str:
    if "differing_components" not in verdict:
        return ""
    differing = verdict["differing_components"]
    seen = f"differ in the {listed(differing)}" if differing else "are otherwise the same"
    if not (differing or verdict["changed_tasks"] or verdict["renamed"]):
        seen = "are the same"
    codes = [each.get("cause", "") for each in verdict["newly_failing"]]
    lost = sum(code in causes() and causes()[code].component == "route" for code in codes)
    route = f"The route failed {lost:,} of the tasks that newly fail. " if lost else ""
    return f"{route}The contracts {seen}."


def diff_lines(edits: Sequence[Edit]) -> Iterator[str]:
    for edit in edits[:_FILES]:
        yield f"{edit['change']} {printable(edit['name'])} ({edit['component']})"
        yield from (f"  {line}" for line in shown_diff(edit))
    if rest := [plain(edit["name"]) for edit in edits[_FILES:]]:
        yield f"also changed: {_some(rest)}; --json has their diffs"


def shown_diff(edit: Edit, most: int = _DIFF_LINES) -> list[str]:
    lines = (edit["diff"] or "too large for a diff, or not text").split("\n")
    more = [f"and {len(lines) - most:,} more lines: see --json"] if len(lines) > most else []
    return [printable(line[:500]) + ("..." if line[500:] else "") for line in lines[:most]] + more
