"""Rules on checks and gates."""

from array import array

from evalpact.contract.agent_files import is_harness
from evalpact.contract.rules.draft import Draft, reads
from evalpact.contract.schema.nodes import has_trait, node_at
from evalpact.contract.templates import asked_criteria, criterion_values, variables
from evalpact.contract.types import Gold, Task
from evalpact.diagnostics import Key, quoted, suggestion
from evalpact.resources import Json, metrics

_KEYED_BY_K = [key for key, metric in metrics().items() if "type" not in metric]
_SHARES = {"score", *(k for k, m in metrics().items() if m["x-unit"] in ("share", "percent"))}


@reads("grader.checks")
def checks_exist(draft: Draft) -> None:
    if not draft.get("grader.checks") and not is_harness(draft.document):
        draft.report("no-checks", ("grader", "checks"), "with no check, every trial would pass")
    names: set[str] = set()
    for key, check in draft.items("grader.checks"):
        if check["name"] in names:
            draft.report(
                "duplicate-name",
                (*key, "name"),
                f"an earlier check is also named {quoted(check['name'])}",
            )
        names.add(check["name"])


@reads()
def checks_have_their_needs(draft: Draft) -> None:
    kind = draft.get("environment.kind", ":")
    for key, check in draft.items("grader.checks"):
        notes = node_at(draft.document, key).notes
        if (
            notes.get("x-judge")
            and draft.is_sound("grader.judge")
            and not draft.get("grader.judge")
        ):
            draft.report("no-judge", (*key, "kind"), f"a {check['kind']} check needs a judge")
        # A third party's environment may show the grader anything.
        is_fit = ":" in kind or kind in notes.get("x-environments", [kind])
        has_tools = draft.tasks_may_have_tools or has_trait(draft.document, "outside", "scaffold")
        if not is_fit and not (notes.get("x-task-tools") and has_tools):
            message = (
                f"a {check['kind']} check has nothing to read in the environment {quoted(kind)}"
            )
            help = f"use it with the environment {' or '.join(notes['x-environments'])}"
            draft.report("wrong-environment", (*key, "kind"), message, help)
        elif notes.get("x-gold") and notes.get("x-gold-unless") not in check:
            _need_gold(draft, key, check, notes["x-gold"])


def _need_gold(draft: Draft, place: Key, check: Json, keys: list[str]) -> None:
    tags, wanted = set(check.get("tags", ())), " or ".join(f"gold.{name}" for name in keys)
    checked, lacking = 0, array("I")
    for number, (_, task, gold) in enumerate(draft.tasks()):
        is_sent = not (task.open_questions or task.unsupported)
        if is_sent and (not tags or not tags.isdisjoint(task.tags)):
            checked += 1
            if check.get("skip_without") not in keys and not any(_has(gold, k) for k in keys):
                lacking.append(number)
    if len(lacking) == checked > 1:
        message = f"none of the {checked:,} tasks has the {wanted} that this check reads"
        draft.report("no-gold", (*place, "kind"), message)
        return
    for key, task, _ in map(draft.task, lacking):
        message = f"task {quoted(task.id)} has no {wanted} for the check {check['name']}"
        draft.report("no-gold", (*key, "gold", keys[0]), message)


def _has(gold: Gold, name: str) -> bool:
    return gold.answer not in (None, []) if name == "answer" else bool(getattr(gold, name))


@reads("grader.checks")
def every_task_is_checked(draft: Draft) -> None:
    checks = list(draft.items("grader.checks"))
    if draft.is_sound("spec.tasks") and any(check.get("tags") for _, check in checks):
        known = {tag: None for _, task in draft.all_tasks("tags") for tag in task.tags}
        unused = [(k, c) for k, c in checks if c.get("tags") and known.keys().isdisjoint(c["tags"])]
        for key, check in unused:
            message = f"no task has a tag of the check {check['name']}, so it never applies"
            draft.report(
                "unused-check", (*key, "tags"), message, suggestion(check["tags"][0], known)
            )
    if checks and all(_may_be_silent(check) for _, check in checks):
        for key, task, gold in draft.tasks():
            if not task.open_questions and not any(_speaks(c, task, gold) for _, c in checks):
                draft.report("unchecked-task", key, f"no check applies to task {quoted(task.id)}")


def _may_be_silent(check: Json) -> bool:
    is_limited = bool(check.get("tags")) or "skip_without" in check
    return is_limited or check["kind"] in ("rubric", "assertions")


def _speaks(check: Json, task: Task, gold: Gold) -> bool:
    tagged = not check.get("tags") or any(tag in check["tags"] for tag in task.tags)
    if "skip_without" in check and not _has(gold, check["skip_without"]):
        return False
    if check["kind"] == "rubric":
        return tagged and bool(asked_criteria(check.get("criteria", ()), gold))
    return tagged and (check["kind"] != "assertions" or bool(gold.assertions))


@reads("grader.checks")
def criteria_have_their_values(draft: Draft) -> None:
    for place, check in draft.items("grader.checks"):
        if check["kind"] != "rubric":
            continue
        for number, case in enumerate(check.get("labelled", ())):
            for name in variables(case["criterion"])[:1]:
                message = f"a labelled case has no gold to give {{{{{name}}}}}"
                key = (*place, "labelled", number, "criterion")
                draft.report("undefined-variable", key, message, "write the value out")
        shared = [((*place, "criteria", n), c) for n, c in enumerate(check.get("criteria", ()))]
        reported: set[Key] = set()
        for key, task, gold in draft.tasks():
            if task.open_questions or not _speaks(check, task, gold):
                continue
            own = [((*key, "gold", "rubric", n), text) for n, text in enumerate(gold.rubric)]
            for where, text in (*shared, *own):
                if where not in reported and (fault := _unfilled(text, task, gold)):
                    reported.add(where)
                    draft.report("undefined-variable", where, *fault)


def _unfilled(criterion: str, task: Task, gold: Gold) -> tuple[str, str] | None:
    for name in variables(criterion):
        if name not in (known := criterion_values(task, gold)):
            uses = f"a criterion uses {{{{{name}}}}}"
            if name == "answer" or name.startswith("data."):
                return f"{uses}, which task {quoted(task.id)} lacks", f"give the task a gold.{name}"
            names = ", ".join(dict.fromkeys(["answer", *known]))
            return (
                f"{uses}, which is no variable",
                f"use {names}, or data.KEY for a key of gold.data",
            )
    return None


@reads("budget.feedback", "budget.submissions")
def feedback_keeps_the_gold(draft: Draft) -> None:
    if draft.get("budget.feedback") != "detail" or draft.get("budget.submissions") == 1:
        return
    for key, check in draft.items("grader.checks"):
        if node_at(draft.document, key).notes.get("x-shows-tests"):
            message = (
                f"the check {check['name']} shows the agent the output of its hidden tests, "
                "which may say what they expected"
            )
            draft.report("answer-in-feedback", ("budget", "feedback"), message)
            return


@reads()
def gates_can_pass(draft: Draft) -> None:
    for key, gate in draft.items("grader.gates"):
        if fault := _malformed(gate) or _hopeless(draft, gate):
            inner, message, help = fault
            draft.report("bad-gate", (*key, *inner), message, help)


def _malformed(gate: Json) -> tuple[Key, str, str] | None:
    metric = gate["metric"]
    if "min" not in gate and "max" not in gate:
        return (), f"the gate on {metric} has no threshold", "add min or max"
    if "min" in gate and gate["min"] > gate.get("max", gate["min"]):
        return ("min",), f"the gate on {metric} has min above max", "swap them"
    for end in ("min", "max"):
        if metric in _SHARES and gate.get(end, 0) > 1:
            message = f"{metric} is from 0 to 1, so a {end} of {gate[end]:g} decides nothing"
            return (end,), message, f"for {gate[end]:g}%, write {gate[end] / 100:g}"
    if metric in _KEYED_BY_K and "k" not in gate:
        return ("k",), f"a gate on {metric} needs k", "add k, from 1 to budget.trials"
    if metric not in _KEYED_BY_K and "k" in gate:
        return ("k",), f"{metric} has no k", f"remove k, or use {', '.join(_KEYED_BY_K)}"
    return None


def _hopeless(draft: Draft, gate: Json) -> tuple[Key, str, str] | None:
    """A figure that the run cannot give misses its gate."""
    metric = gate["metric"]
    if draft.is_sound("budget.trials", "budget.submissions"):
        trials = draft.get("budget.trials")
        if gate.get("k", 1) > trials:
            message = (
                f"{metric} at k = {gate['k']} needs as many trials, and budget.trials is {trials}"
            )
            return ("k",), message, "lower k, or raise budget.trials"
        if metric == "pass_range" and trials == 1:
            return ("metric",), "pass_range needs more than one trial", "raise budget.trials"
        if metric == "first_submission_score" and draft.get("budget.submissions") == 1:
            return ("metric",), f"{metric} needs more than one submission", "use score"
    if (
        metric.startswith("cost_")
        and draft.is_sound("route.price")
        and draft.get("route")
        and not (draft.get("route.price") or draft.get("route.prices"))
    ):
        return ("metric",), f"{metric} cannot be worked out without a price", "add route.price"
    if "tag" in gate and draft.is_sound("spec.tasks"):
        known = {tag: None for _, task, _ in draft.tasks("tags") for tag in task.tags}
        if gate["tag"] not in known:
            return (
                ("tag",),
                f"no task has the tag {quoted(gate['tag'])}",
                suggestion(gate["tag"], known),
            )
    return None
