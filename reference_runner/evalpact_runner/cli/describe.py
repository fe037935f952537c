"""`evalpact describe`."""

import textwrap
from pathlib import Path

import click
from attrs import asdict

from evalpact import Contract
from evalpact.contract.agent_files import is_harness
from evalpact.contract.describe.bounds import Bound, bounds
from evalpact.contract.describe.questions import not_recorded, six_questions
from evalpact.contract.observed import observed
from evalpact.resources import Json
from evalpact_runner.api.first_request import first_request
from evalpact_runner.api.sizing import sizing
from evalpact_runner.cli import output
from evalpact_runner.cli.options import PATH, load_contract, option, path_option, set_option
from evalpact_runner.report.sizing_text import sizing_lines


@click.command("describe")
@click.argument("path", metavar="CONTRACT", type=PATH)
@option("--request task", "TASK", "Print this task's first request as JSON.")
@path_option("--given", "BUNDLE", "From this earlier run, say what more tasks or trials would buy.")
@set_option
@output.json_option
def command(
    path: Path, task: str | None, given: Path | None, overrides: tuple[str, ...], as_json: bool
) -> None:
    """Say what a score under CONTRACT would mean, what it could cost, and what it can detect."""
    contract = load_contract(path, overrides)
    if task is not None:
        output.say_json(first_request(contract, task))
    elif is_harness(contract.resolved) and as_json:
        unknown = dict.fromkeys(("tasks", "trials", "max_requests", "max_cost", "detectable"))
        output.say_json(_description(contract) | unknown | {"bounds": {}})
    elif as_json:
        output.say_json(_description(contract) | {"detectable": sizing(contract, given)})
    elif is_harness(contract.resolved):  # Only its results will say how many tasks it has.
        _say_meaning(contract)
    else:
        lines = sizing_lines(sizing(contract, given))
        _say_meaning(contract)
        _say_size(contract)
        _section("What it can detect", lines)
    output.say_next(output.typed("run", path, overrides=overrides))


def _description(contract: Contract) -> Json:
    by_role = bounds(contract)
    requests = [bound.requests for bound in by_role.values()]
    costs = [bound.cost for bound in by_role.values()]
    return {
        "name": contract.name,
        "digest": contract.digest,
        "digests": contract.digests,
        "questions": [{"question": q, "answer": a} for q, a in six_questions(contract.resolved)],
        "not_recorded": dict(not_recorded(contract.resolved)),
        "tasks": len(contract.tasks),
        "trials": len(contract.tasks) * contract.budget.trials,
        "max_requests": None if None in requests else sum(filter(None, requests)),
        "max_cost": None if None in costs else sum(filter(None, costs)),
        "bounds": {role: asdict(bound) for role, bound in by_role.items()},
        "resolved": contract.resolved,
    }


def _say_meaning(contract: Contract) -> None:
    output.say(f"{contract.name}, digest {contract.digest[:12]}")
    for question, answer in six_questions(contract.resolved):
        _section(question, [answer])
    _section("Not recorded", [f"{key}: {why}" for key, why in not_recorded(contract.resolved)])


def _say_size(contract: Contract) -> None:
    tasks, budget = len(contract.tasks), contract.budget
    lines = [f"trials: {tasks * budget.trials:,} (tasks {tasks:,} × trials {budget.trials:,})"]
    names = {"model": "service"} if observed(contract.resolved).is_remote else {}
    lines += [f"{names.get(r, r)}: {_bound_text(bound)}" for r, bound in bounds(contract).items()]
    if budget.run_cost:
        lines.append(f"the run halts once it has cost {budget.run_cost:g}")
    _section("Size, with retries and without the preflight", lines)


def _bound_text(bound: Bound) -> str:
    requests = (
        "no bound on requests" if bound.requests is None else f"at most {bound.requests:,} requests"
    )
    cost = "no bound on cost" if bound.cost is None else f"a cost of at most {bound.cost:,.4g}"
    return f"{requests}, and {cost} ({bound.basis})"


def _section(title: str, paragraphs: list[str]) -> None:
    if paragraphs:
        output.say(f"\n{title}", color="cyan")
    for text in paragraphs:
        output.say(textwrap.fill(text, 98, initial_indent="  ", subsequent_indent="  "))
