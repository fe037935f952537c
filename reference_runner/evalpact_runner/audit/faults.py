"""Groups an audit's findings by the fault behind them, and names the checks that have it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from evalpact.contract.schema.nodes import node_at
from evalpact.contract.types import Contract
from evalpact.diagnostics import dotted
from evalpact.phrases import listed
from evalpact.resources import Json

LENIENT_WITH_REPLIES = (
    "audit.nothing-passes",
    "audit.wrong-answer-passes",
    "audit.unscored-gold",
    "audit.empty-check",
)
"""The ways in which one check that does not hold a reply to the gold shows itself."""
_LENIENT = (*LENIENT_WITH_REPLIES, "audit.wrong-calls-pass", "audit.wrong-code-passes")
_OF_SEVERAL = {
    "audit.wrong-calls-pass": "wrong calls pass",
    "audit.wrong-code-passes": "wrong code passes",
    "audit.cheat-passes": "work that deceives the tests passes",
    "audit.judge-fooled": "the judge passes replies with no content",
    "audit.judge-disagrees": "the judge goes against labelled cases",
    "audit.gold-in-reach": "the agent can read the gold",
    "audit.cue": "the answer can be picked without understanding",
    "audit.right-calls-fail": "right calls do not pass",
    "audit.right-code-fails": "right code does not pass",
    "audit.list-order": "the order of a list decides the verdict",
}


def faults_of(
    findings: Sequence[Json],
    contract: Contract,
    order: Sequence[str],
    meaningless: Mapping[str, set[str]],
) -> list[Json]:
    """`order` has the tasks' ids. `meaningless` has, by code, those that unrelated work passes."""
    idle = {tuple(f.get("checks", ())) for f in findings if f["code"] == "audit.nothing-passes"}
    groups: dict[tuple[str, tuple[str, ...]], list[int]] = defaultdict(list)
    for place, finding in enumerate(findings):
        code, checks = finding["code"], tuple(finding.get("checks", ()))
        # Checks that pass idleness pass wrong calls and wrong code for the same reason.
        lenient = _LENIENT if checks in idle else LENIENT_WITH_REPLIES
        groups["lenient" if code in lenient else code, checks].append(place)
    faults = []
    for (kind, checks), places in groups.items():
        own = [findings[place] for place in places]
        tasks = {task for each in own for task in each["tasks"]}
        void = {t for each in own for t in meaningless.get(each["code"], set()) & {*each["tasks"]}}
        faults.append(
            {
                "what": _diagnosis(kind, checks, own),
                "findings": places,
                "tasks": [task for task in order if task in tasks],
                "meaningless": len(void),
                "checks": [as_written(contract, name) for name in checks],
                "fix": own[0]["fix"],
            }
        )
    return faults


def _diagnosis(kind: str, checks: Sequence[str], findings: Sequence[Json]) -> str:
    if len(findings) > 1 and kind == "lenient":
        names = listed(checks, 5)
        subject = f"checks {names} pass" if checks[1:] else f"check {names} passes"
        return f"{subject} wrong work"
    if len(findings) > 1 and kind in _OF_SEVERAL:
        return _OF_SEVERAL[kind]
    return "; ".join(each["what"] for each in findings)


def as_written(contract: Contract, name: str) -> Json:
    """A check's key in the contract, and its table without the defaults."""
    place = [check.name for check in contract.grader.checks].index(name)
    key = ("grader", "checks", place)
    table = contract.resolved["grader"]["checks"][place]
    defaults = node_at(contract.resolved, key).of(table).defaults | {"name": table["kind"]}
    given = {k: value for k, value in table.items() if k not in defaults or defaults[k] != value}
    return {"name": name, "key": dotted(key), "table": given}
