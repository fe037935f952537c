"""Whether each task is ready: settled, filled in, consistent, and not giving itself away."""

import re
import unicodedata
from array import array
from hashlib import blake2s
from itertools import chain

from attrs import evolve

from evalpact.contract import templates
from evalpact.contract.compact import Numbering
from evalpact.contract.inputs import Link
from evalpact.contract.rules.draft import Draft, reads
from evalpact.contract.tasks.sheets import plain_name
from evalpact.contract.types import Gold, Task
from evalpact.diagnostics import quoted
from evalpact.resources import Json

# Code is full of TODO and braces, so a task is held to less than the contract's own prose is.
_PLACEHOLDER = re.compile(
    r"\bTBD\b|\A(?:TODO|FIXME|\?\?\?)\W*\Z|(?<![$`{])\{\{ *[A-Za-z_]\w* *\}\}"
)
_CUE = re.compile(r"\b(?:answer|solution|hint)\b(?: is\b:?|:| =)[\s\"'*(]*", re.IGNORECASE)
_MORE = re.compile(r"\w|[.,]\d|[\"'*)]*\s*(?:[,/|]|or\b)")
# A letter that words follow starts an option or a sentence, as in "Hint: A proton".
_MORE_THAN_A_LETTER = re.compile(r"[^\w\n]*\w")
_SINGLE_BRACES = re.compile(r"\{[^\W\d][\w .-]{0,80}\}")
_LONG_SOLUTION = 30


@reads()
def tasks_are_ready(draft: Draft) -> None:
    for key, task, gold in draft.tasks():
        if task.open_questions:
            message = f"task {quoted(task.id)} will not be scored: {quoted(task.open_questions[0])}"
            draft.report("unsettled-task", (*key, "open_questions"), message)
            continue
        for inner, text in ((("prompt",), task.prompt), (("gold", "answer"), gold.answer)):
            if isinstance(text, str) and (found := _placeholder(text)):
                draft.report(
                    "placeholder", (*key, *inner), f"task {quoted(task.id)} still holds {found}"
                )


@reads()
def assertions_can_be_tested(draft: Draft) -> None:
    for key, _, gold in draft.tasks("assertions"):
        for number, assertion in enumerate(gold.assertions):
            if fault := _untestable(assertion):
                draft.report("bad-value", (*key, "gold", "assertions", number), fault)


def _untestable(assertion: Json) -> str | None:
    kind = assertion["type"]
    lists = [assertion[name] for name in ("any_of", "all_of") if name in assertion]
    if kind.endswith("-json"):
        return f"{kind} takes no text" if lists else None
    if len(lists) > 1 or not (lists or kind == "calls"):
        return f"{kind} takes either any_of or all_of"
    for pattern in lists[0] if kind == "regex" else ():
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            return f"{quoted(pattern)} is not a regular expression: {error}"
    return None


def _placeholder(text: str) -> str | None:
    likely = len(text) < 8 or "TBD" in text or "{{" in text
    match = _PLACEHOLDER.search(text) if likely and "```" not in text else None
    return match[0] if match else None


@reads()
def same_input_same_gold(draft: Draft) -> None:
    inputs, firsts = Numbering(), array("I")
    for place, (key, task, gold) in enumerate(draft.tasks()):
        given = task.prompt
        scene = task.history or task.progress or task.tools
        if scene or task.images or task.files or task.user or task.setup is not None:
            given = repr(evolve(task, id="", tags=(), cluster=None, requires=None))
        number = inputs.add(blake2s(given.encode(), digest_size=12).hexdigest())
        if number == len(firsts):
            firsts.append(place)
            continue
        _, other, its_gold = draft.task(firsts[number])
        # A held-back fact is part of the input: the agent gets it by asking.
        if its_gold != gold and its_gold.gap == gold.gap:
            message = f"task {quoted(task.id)} has the input of {quoted(other.id)}, and other gold"
            draft.report("conflicting-gold", (*key, "gold"), message)


@reads()
def tags_are_spelled_alike(draft: Draft) -> None:
    """Over every task, since the one that a filter missed is the one to report."""
    first: dict[str, str] = {}
    seen: set[str] = set()
    of_tasks = ((key, task.tags) for key, task in draft.all_tasks("tags"))
    # A check that has none of the tasks' tags is reported as unused.
    of_checks = (
        (key, check["tags"])
        for key, check in draft.items("grader.checks")
        if not seen.isdisjoint(check.get("tags", ()))
    )
    for key, tags in chain(of_tasks, of_checks):
        for number, tag in enumerate(tags):
            if tag not in seen:
                seen.add(tag)
                if (other := first.setdefault(plain_tag(tag), tag)) != tag:
                    message = f"the tags {quoted(tag)} and {quoted(other)} count as two"
                    draft.report("similar-tags", (*key, "tags", number), message)


def plain_tag(tag: str) -> str:
    """The same for tags that differ only in letter case, spacing or a full stop."""
    return plain_name(unicodedata.normalize("NFKC", tag)).rstrip(".")


@reads("scaffold.system", "scaffold.examples")
def answers_are_hidden(draft: Draft) -> None:
    shown = {example["prompt"] for _, example in draft.items("scaffold.examples")}
    system = draft.get("scaffold.system", "")
    for key, task, gold in draft.tasks():
        if task.prompt in shown:
            message = f"task {quoted(task.id)} is one of the worked examples"
        elif _gives_away(task, gold):
            message = f"the prompt of task {quoted(task.id)} holds its answer"
        elif system and _holds_solution(system, gold):
            message = f"scaffold.system holds the solution of task {quoted(task.id)}"
        else:
            continue
        draft.report("answer-in-prompt", (*key, "prompt"), message)


@reads("spec.fields")
def prompts_come_from_the_right_columns(draft: Draft) -> None:
    fields = draft.get("spec.fields", {})
    name, template = "template" if "template" in fields else "prompt", fields.get("template", "")
    key = ("spec", "fields", name)
    shown = templates.variables(template) if template else [fields.get("prompt", "prompt")]
    answer = fields.get("answer", "answer")
    if plain_name(answer) in map(plain_name, shown):
        draft.report("answer-in-prompt", key, f"every prompt holds the column {quoted(answer)}")
    if not shown and (single := _SINGLE_BRACES.search(template)):
        message = f"{single[0]} would be sent as it stands, in every prompt"
        draft.report("placeholder", key, message, f"for a column, write {{{single[0]}}}")


def _gives_away(task: Task, gold: Gold) -> bool:
    """Choices and passages rightly hold the answer, so it counts only where it is announced."""
    prompt, more = task.prompt, _MORE_THAN_A_LETTER if task.choices else _MORE
    answer = str(gold.answer).strip() if isinstance(gold.answer, str | int | float) else ""
    # Several cues are worked examples, whose answers may match by chance.
    if answer and answer in prompt and len(cues := list(_CUE.finditer(prompt))) == 1:
        at = cues[0].end()
        if prompt.startswith(answer, at) and not more.match(prompt, at + len(answer)):
            return True
    return _holds_solution(prompt, gold)


def _holds_solution(text: str, gold: Gold) -> bool:
    solution = (gold.solution or gold.sql or "").strip()
    return len(solution) >= _LONG_SOLUTION and solution in text


@reads("environment.kind", "environment.setup")
def gold_is_out_of_reach(draft: Draft) -> None:
    folder, tasks = draft.get("environment.setup"), draft.get("spec.tasks")
    if isinstance(folder, Link) and isinstance(tasks, Link) and folder.path in tasks.path.parents:
        message = f"the folder that the agent works in holds {tasks.path.name}"
        draft.report("gold-in-workspace", ("environment", "setup"), message)
