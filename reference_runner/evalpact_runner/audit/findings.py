"""What an audit has found, and what it left untried, gathered into the audit's JSON."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from evalpact.contract.types import Contract, Task
from evalpact.diagnostics import audit_findings
from evalpact.resources import Json
from evalpact_runner.audit.faults import faults_of
from evalpact_runner.sandbox.jobs import clipped

_EXAMPLE_CHARACTERS = 600

Checks = tuple[str, ...]


class Findings:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tried: Counter[str] = Counter()
        """Samples, by family."""
        self.meaningless: dict[str, set[str]] = defaultdict(set)
        """By code: the tasks that are passed by work which has nothing to do with them."""
        self._place = {task.id: n for n, task in enumerate(tasks)}
        self._found: dict[tuple[str, str, Checks], dict[str, str]] = defaultdict(dict)
        self._untried: dict[str, set[str]] = defaultdict(set)
        self._notes: dict[str, set[str]] = defaultdict(set)

    def add(self, code: str, what: str, task: str, example: str, checks: Checks = ()) -> None:
        """`what` is the same for every task that shows this. `checks` gave the wrong verdict."""
        self._found[code, what, checks].setdefault(task, clipped(example, _EXAMPLE_CHARACTERS))

    def untried(self, why: str, task: str) -> None:
        self._untried[why].add(task)

    def note(self, what: str, task: str) -> None:
        """A fact about the suite that is no fault in itself."""
        self._notes[what].add(task)

    def to_json(self, contract: Contract) -> Json:
        codes, waivers = list(audit_findings()), contract.resolved.get("waive", ())
        findings, waived = [], []
        for key in sorted(self._found, key=lambda key: (codes.index(key[0]), key[1:])):
            left = dict(self._found[key])
            for waiver in (each for each in waivers if each["code"] == key[0]):
                named = set(waiver.get("tasks", left))
                if gone := {task: left.pop(task) for task in list(left) if task in named}:
                    waived.append(self._finding(*key, gone) | {"reason": waiver["reason"]})
            if left:
                findings.append(self._finding(*key, left))
        return {
            "faults": faults_of(findings, contract, list(self._place), self.meaningless),
            "findings": findings,
            "waived": waived,
            "notes": self._listed(self._notes),
            "not_tried": self._listed(self._untried),
            "tried": dict(sorted(self.tried.items())),
        }

    def _finding(self, code: str, what: str, checks: Checks, examples: Mapping[str, str]) -> Json:
        tasks = sorted(examples, key=self._place.__getitem__)
        shown = min(tasks, key=lambda task: len(examples[task]))
        example = {"task": shown, "text": examples[shown]}
        fix = audit_findings()[code].fix
        finding = {"code": code, "what": what, "tasks": tasks, "example": example, "fix": fix}
        return finding | {"checks": list(checks)} if checks else finding

    def _listed(self, groups: Mapping[str, set[str]]) -> list[Json]:
        return [
            {"what": what, "tasks": sorted(groups[what], key=self._place.__getitem__)}
            for what in sorted(groups)
        ]
