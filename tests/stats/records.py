"""Trial records and systems, written briefly."""

from evalpact.causes import causes
from evalpact_runner.results import Trial
from evalpact_runner.stats.summary import Plan
from evalpact_runner.stats.system import system_of


def trial(task, result, number=0, **fields):
    """`result` is a score, or the code of a cause."""
    if result and not isinstance(result, str):
        return Trial(task=str(task), trial=number, outcome="passed", score=float(result), **fields)
    cause = causes()[result or "answer.wrong"]
    score = 0.0 if cause.outcome == "failed" else None
    told = {"outcome": cause.outcome, "cause": cause.code, "component": cause.component}
    return Trial(task=str(task), trial=number, score=score, **told, **fields)


def trials(results, **fields):
    """One result, or a list of them, for each task."""
    rows = [each if isinstance(each, list) else [each] for each in results]
    return [
        trial(f"t{task}", result, number, **fields)
        for task, row in enumerate(rows)
        for number, result in enumerate(row)
    ]


def plan_for(records, **settings):
    return Plan(len(records), max(record.trial for record in records) + 1, **settings)


def system(name, results, conditions=None, **fields):
    records = trials(results, **fields)
    return system_of(name, records, plan_for(records), conditions)
