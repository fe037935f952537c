"""What a score under a contract would mean, what it could cost, and what it can detect."""

import textwrap

from attrs import asdict, frozen

from evalpact.contract.agent_files import is_harness
from evalpact.contract.describe.bounds import Bound, bounds
from evalpact.contract.describe.questions import not_recorded, six_questions
from evalpact.contract.observed import observed
from evalpact.contract.types import Contract
from evalpact.resources import Json
from evalpact_runner.api.arguments import BundleSource, path_of
from evalpact_runner.api.loading import Overrides, Source, load
from evalpact_runner.api.printing import Printed
from evalpact_runner.api.sizing import sizing
from evalpact_runner.api.wording import public
from evalpact_runner.report.sizing_text import sizing_lines


@frozen(repr=False)
class Description(Printed):
    """A contract in words, with the most that a run of it could take."""

    contract: Contract
    detectable: Json | None
    """None for a harness, since only its results will say how many tasks it has."""

    def to_json(self) -> Json:
        contract, by_role = self.contract, bounds(self.contract)
        requests = [bound.requests for bound in by_role.values()]
        costs = [bound.cost for bound in by_role.values()]
        questions = six_questions(contract.resolved)
        found = {
            "name": contract.name,
            "digest": contract.digest,
            "digests": contract.digests,
            "questions": [{"question": asked, "answer": answer} for asked, answer in questions],
            "not_recorded": dict(not_recorded(contract.resolved)),
            "tasks": len(contract.tasks),
            "trials": len(contract.tasks) * contract.budget.trials,
            "max_requests": None if None in requests else sum(filter(None, requests)),
            "max_cost": None if None in costs else sum(filter(None, costs)),
            "bounds": {role: asdict(bound) for role, bound in by_role.items()},
            "resolved": contract.resolved,
            "detectable": self.detectable,
        }
        unknown = dict.fromkeys(("tasks", "trials", "max_requests", "max_cost")) | {"bounds": None}
        return found if self.detectable else found | unknown

    def heading(self) -> str:
        return f"{self.contract.name}, digest {self.contract.digest[:12]}"

    def sections(self) -> list[str]:
        """Each is a title, with its paragraphs on the lines below."""
        resolved = self.contract.resolved
        paragraphs = {question: [answer] for question, answer in six_questions(resolved)} | {
            "Not recorded": [f"{key}: {why}" for key, why in not_recorded(resolved)],
        }
        if self.detectable:
            paragraphs["Size, with retries and without the preflight"] = _size_lines(self.contract)
            paragraphs["What it can detect"] = sizing_lines(self.detectable)
        return [
            "\n".join([title, *map(_wrapped, texts)])
            for title, texts in paragraphs.items()
            if texts
        ]

    def text(self) -> str:
        return "\n\n".join([self.heading(), *self.sections()])


@public
def describe(
    contract: Source, *, set: Overrides = (), given: BundleSource | None = None
) -> Description:
    """Say what a score under a contract would mean, what it could cost, and what it can detect.

    From an earlier run that is `given`, it also says what more tasks or trials would buy.
    """
    loaded = load(contract, set)
    if is_harness(loaded.resolved):
        return Description(loaded, None)
    return Description(loaded, sizing(loaded, None if given is None else path_of(given)))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 98, initial_indent="  ", subsequent_indent="  ")


def _size_lines(contract: Contract) -> list[str]:
    tasks, budget = len(contract.tasks), contract.budget
    lines = [f"trials: {tasks * budget.trials:,} (tasks {tasks:,} × trials {budget.trials:,})"]
    names = {"model": "service"} if observed(contract.resolved).is_remote else {}
    for role, bound in bounds(contract).items():
        lines.append(f"{names.get(role, role)}: {_bound_text(bound)}")
    if budget.run_cost:
        lines.append(f"the run halts once it has cost {budget.run_cost:g}")
    return lines


def _bound_text(bound: Bound) -> str:
    requests = (
        "no bound on requests" if bound.requests is None else f"at most {bound.requests:,} requests"
    )
    cost = "no bound on cost" if bound.cost is None else f"a cost of at most {bound.cost:,.4g}"
    return f"{requests}, and {cost} ({bound.basis})"
