"""Rules for a contract whose scaffold is a benchmark's own harness."""

from evalpact.contract.agent_files import is_harness
from evalpact.contract.rules.draft import Draft, reads

_ITS_OWN = (
    *("spec.tasks", "spec.subset", "grader.checks", "grader.judge", "environment.user"),
    *("environment.extra_tools", "budget.trial_timeout_s", "budget.trial_tokens"),
    "budget.trial_cost",
)
_FIXED = {"environment.kind": "none", "budget.trials": 1, "budget.submissions": 1}


@reads("scaffold", "budget", "environment")
def harness_has_its_own(draft: Draft) -> None:
    if not is_harness(draft.document):
        return
    given = [key for key in _ITS_OWN if draft.get(key)]
    given += [key for key, value in _FIXED.items() if draft.get(key, value) != value]
    for key in given:
        message = f"{key} would have no effect, since the harness decides that"
        draft.report("bad-value", tuple(key.split(".")), message, "use the harness's own options")
    if "{{out}}" not in repr([draft.get("scaffold.command"), draft.get("scaffold.env")]):
        message = "the harness is not told where to write its results"
        draft.report("bad-value", ("scaffold", "command"), message, "name {{out}} as that folder")
