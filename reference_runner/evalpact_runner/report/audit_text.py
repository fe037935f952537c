"""An audit, for the terminal."""

from collections.abc import Iterator

from evalpact.contract.toml_text import inline
from evalpact.phrases import listed, plural
from evalpact.resources import Json
from evalpact_runner.report.text import share, shortened

_TASKS = 8
_EXAMPLES = 3


def audit_text(audit: Json) -> str:
    lines = [headline(audit), floor_line(audit)]
    for fault in audit["faults"]:
        lines += ["", *_fault(fault, [audit["findings"][n] for n in fault["findings"]])]
    rest = [f"waived: {e['what']}, in {tasks_of(e)} ({e['reason']})" for e in audit["waived"]]
    rest += [f"note: {each['what']}, in {tasks_of(each)}" for each in audit["notes"]]
    rest += [
        f"not tried in {plural(len(e['tasks']), 'task')}: {e['what']}" for e in audit["not_tried"]
    ]
    return "\n".join([*lines, "", *rest, f"tried: {tried(audit)}"])


def _fault(fault: Json, findings: list[Json]) -> Iterator[str]:
    yield shortened(fault["what"], 300)
    yield f"  {tasks_of(fault)}"
    if fault["meaningless"]:
        yield f"  {meaningless(fault)}"
    for check in fault["checks"]:
        yield f"  {check['key']} is"
        yield from (f"    {shortened(line, 200)}" for line in toml_lines(check["table"]))
    for place, each in enumerate(findings):
        tasks = plural(len(each["tasks"]), "task")
        yield f"  {each['code']}" + (f": {each['what']}, in {tasks}" if findings[1:] else "")
        if place < _EXAMPLES:
            text = f"task {each['example']['task']}: {each['example']['text']}"
            yield from (f"    │ {shortened(line, 200)}" for line in text.splitlines())
    yield f"  fix: {fault['fix']}"
    yield from (f"    {line}" for line in toml_lines(fault.get("replacement", {})))


def toml_lines(table: Json) -> list[str]:
    """A check's keys, as a contract has them."""
    return [f"{key} = {inline(value)}" for key, value in table.items()]


def meaningless(fault: Json) -> str:
    tasks = plural(fault["meaningless"], "task")
    return f"Scores mean nothing on {tasks}: work that has nothing to do with the task passes."


def headline(audit: Json) -> str:
    tasks = plural(audit["tasks"], "task")
    if not (faults := audit["faults"]):
        return f"No finding in {tasks}."
    touched = len({task for each in faults for task in each["tasks"]})
    return f"{plural(len(faults), 'fault')}, in {touched:,} of {tasks}."


def floor_line(audit: Json) -> str:
    if not audit["strategies"]:
        return "floor: not tried"
    if not audit["floor"]:
        return "floor 0.00: no strategy that was tried passes a task"
    return f"floor {share(audit['floor'])}: the score of an agent told to {audit['floor_strategy']}"


def tasks_of(entry: Json) -> str:
    names = listed([shortened(task, 60) for task in entry["tasks"]], _TASKS)
    return f"{plural(len(entry['tasks']), 'task')}: {names}"


def tried(audit: Json) -> str:
    counts = ", ".join(f"{family} {count:,}" for family, count in audit["tried"].items())
    samples = plural(sum(audit["tried"].values()), "sample")
    return f"{samples} with a known verdict ({counts or 'none'}). The seed is {audit['seed']}."
