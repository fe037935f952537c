"""A bundle as JUnit XML: one test case for each trial, and one for each gate."""

from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape, quoteattr

from evalpact_runner.report.page.caveats import gate_words, withheld_because
from evalpact_runner.report.printable import printable
from evalpact_runner.report.text import shortened, with_interval
from evalpact_runner.report.verdict_text import verdict_lines
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Comparison, Decision, Summary

_ELEMENTS = {"failed": "failure", "unscored": "error", "unsupported": "skipped"}
_DETAIL = 10_000


def junit_lines(
    name: str, trials: Iterable[Trial], summary: Summary, verdict: Decision | None = None
) -> Iterator[str]:
    counts = summary["counts"]
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f"<testsuites{_attributes(name=name)}>\n"
    if verdict:
        yield from _newly_failing(verdict)
    yield _suite(
        name,
        tests=counts["planned"] - counts["pending"],
        failures=counts["failed"],
        errors=counts["unscored"],
        skipped=counts["unsupported"],
    )
    for trial in trials:
        yield _trial(name, trial)
    yield "</testsuite>\n"
    yield from _score_and_gates(f"{name} score", summary)
    if verdict:
        yield from _against_baseline(f"{name} verdict", [verdict])
    yield "</testsuites>\n"


def comparison_junit(comparison: Comparison) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="comparison">\n'
    for verdict in comparison["verdicts"]:
        yield from _newly_failing(verdict)
    yield from _against_baseline("verdict", comparison["verdicts"])
    yield "</testsuites>\n"


def _newly_failing(verdict: Decision) -> Iterator[str]:
    """Under a pass they are named but are no failures, so that the report agrees with the gate."""
    if not (tasks := verdict["newly_failing"]):
        return
    name = f"newly failing in {verdict['candidate']}"
    counts = verdict["verdict"] != "pass"
    yield _suite(name, tests=len(tasks), failures=len(tasks) if counts else 0, errors=0)
    for each in tasks:
        cause = each.get("cause", "failed")
        message = f"newly fails with {cause}: from {each['first']:.2f} to {each['second']:.2f}"
        inside = f"<system-out>{escape(printable(message))}</system-out>"
        if counts:
            inside = f"<failure{_attributes(message=message, type=cause)}/>"
        yield _case(name, each["task"], inside)
    yield "</testsuite>\n"


def _against_baseline(name: str, verdicts: list[Decision]) -> Iterator[str]:
    """Undecided is an error, since a skipped case shows as green."""
    found = [each["verdict"] for each in verdicts]
    yield _suite(
        name, tests=len(found), failures=found.count("fail"), errors=found.count("undecided")
    )
    for each in verdicts:
        said = "\n".join(map(printable, [each["sentence"], *verdict_lines(each)]))
        inside = f"<system-out>{escape(said)}</system-out>"
        if element := {"fail": "failure", "undecided": "error"}.get(each["verdict"]):
            head = _attributes(message=each["sentence"], type=each["verdict"])
            inside = f"<{element}{head}/>{inside}"
        yield _case(name, f"{each['candidate']} against {each['baseline']}", inside)
    yield "</testsuite>\n"


def _score_and_gates(name: str, summary: Summary) -> Iterator[str]:
    """The score is a case too, or a run that stopped early would look like a green one."""
    judged = [gate["met"] for gate in summary["gates"]]
    withheld = withheld_because(summary)
    yield _suite(
        name,
        tests=len(judged) + 1,
        failures=judged.count(False),
        errors=int(bool(withheld)),
        skipped=judged.count(None),
    )
    score = f"<system-out>{with_interval(summary['score'], summary['interval'])}</system-out>"
    error = f"<error{_attributes(message=withheld)}/>"
    yield _case(name, "the run has a score", error if withheld else score)
    for gate in summary["gates"]:
        rule, value = gate_words(gate)
        element = {True: "", False: "failure", None: "skipped"}[gate["met"]]
        yield _case(name, f"gate: {rule}", element and f"<{element}{_attributes(message=value)}/>")
    yield "</testsuite>\n"


def _trial(suite: str, trial: Trial) -> str:
    inside = ""
    if element := _ELEMENTS.get(trial.outcome):
        cause = trial.cause or trial.outcome
        message = f"{cause}: {shortened(trial.detail, 300)}" if trial.detail else cause
        kind = {} if element == "skipped" else {"type": cause}
        text = f"component: {trial.component}\n{trial.detail[:_DETAIL]}"
        text += "..." if len(trial.detail) > _DETAIL else ""
        opening = f"<{element}{_attributes(message=message, **kind)}>"
        inside = f"{opening}{escape(printable(text))}</{element}>"
    seconds = sum(stage.seconds for stage in trial.stages.values())
    time = {"time": f"{seconds:.3f}"} if trial.stages else {}
    return _case(suite, f"{trial.task} #{trial.trial}", inside, **time)


def _suite(name: str, **counts: int) -> str:
    return f"<testsuite{_attributes(name=name, **counts)}>\n"


def _case(suite: str, name: str, inside: str, **more: str) -> str:
    return f"  <testcase{_attributes(classname=suite, name=name, **more)}>{inside}</testcase>\n"


def _attributes(**values: object) -> str:
    return "".join(f" {key}={quoteattr(printable(str(value)))}" for key, value in values.items())
