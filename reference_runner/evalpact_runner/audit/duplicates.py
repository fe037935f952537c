"""Tasks that an agent cannot tell apart."""

import re
from collections import defaultdict
from collections.abc import Sequence

from attrs import evolve

from evalpact.contract.types import Contract, Gold, Task
from evalpact.diagnostics import quoted
from evalpact_runner.audit.calls import READS
from evalpact_runner.audit.findings import Findings
from evalpact_runner.audit.subject import call_text
from evalpact_runner.graders.answer_check import accepted


def find_duplicates(contract: Contract, tasks: Sequence[Task], findings: Findings) -> None:
    alike = defaultdict(list)
    for task in tasks:
        alike[_seen(task)].append(task)
        _find_twin_options(task, contract.gold[task.id], findings)
    for first, *others in alike.values():
        for task in others:
            if _agree(contract, first, task):
                example = f"it repeats task {first.id}: {quoted(task.prompt)}"
                findings.add("audit.duplicate", "the task repeats an earlier one", task.id, example)
                continue
            golds = " and ".join(_shown(contract.gold[each.id]) for each in (first, task))
            example = (
                f"tasks {first.id} and {task.id} have the golds {golds}: {quoted(task.prompt)}"
            )
            for each in (first, task):
                findings.add("audit.conflicting-gold", "one prompt has two golds", each.id, example)


def _find_twin_options(task: Task, gold: Gold, findings: Findings) -> None:
    options = {label: text.strip() for label, text in (task.choices or {}).items()}
    rights = [] if gold.answer is None else accepted(gold)
    for right in (each for each in rights if options.get(each)):
        for label in (k for k in options if k not in rights and options[k] == options[right]):
            example = f"{right} is the gold, and {label} is {quoted(options[label])} too"
            what = "a wrong option has the right one's text"
            findings.add("audit.conflicting-gold", what, task.id, example)


def _seen(task: Task) -> object:
    """All that the agent gets, whatever its spacing and case, and the order of any options."""
    prompt, options = task.prompt, task.choices or {}
    for label, text in options.items():
        prompt = prompt.replace(f"{label}. {text}", "")
    rest = (task.history, task.progress, task.tools, task.images, task.files, task.setup, task.user)
    prompt = _plain(prompt).rstrip(" ?.!")
    if not re.search(r"""["`$]|(?<!\w)'|case\b""", prompt):  # There the case may be the question.
        prompt = prompt.casefold()
    return prompt, tuple(sorted(map(_plain, options.values()))), repr(rest)


def _plain(text: str) -> str:
    return " ".join(text.split())


def _agree(contract: Contract, one: Task, other: Task) -> bool:
    first, second = contract.gold[one.id], contract.gold[other.id]
    if first.answer is None or second.answer is None:
        return _effect(first) == _effect(second)
    return not _answers(one, first).isdisjoint(_answers(other, second))


def _effect(gold: Gold) -> object:
    """Two golds may read other things, and write in another order."""
    writes = sorted(call_text(call) for call in gold.calls if not READS.match(call.tool))
    calls = writes or sorted(map(call_text, gold.calls))
    return calls, evolve(gold, calls=(), solution=None, data=None)


def _answers(task: Task, gold: Gold) -> set[str]:
    return {_plain((task.choices or {}).get(each, each)).casefold() for each in accepted(gold)}


def _shown(gold: Gold) -> str:
    calls = [{call.tool: call.arguments} for call in gold.calls]
    return quoted(gold.answer if gold.answer is not None else calls or gold.sql or gold.rubric)
