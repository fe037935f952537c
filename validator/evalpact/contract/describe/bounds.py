"""The most that the trials of a contract can ask of each model, before any is run."""

import json
from collections.abc import Sequence

from attrs import frozen

from evalpact.contract import templates
from evalpact.contract.compact import where
from evalpact.contract.observed import observed
from evalpact.contract.schema.nodes import has_trait
from evalpact.contract.types import CheckSettings, Contract, Endpoint, Gold, Task

# What a chat template and the roles of a few messages add to a request.
_FRAMING = 1000
# Each resend after an overflow drops half of the tool results that are left.
_HALVINGS = 16


@frozen
class Bound:
    """None means that the contract sets no bound. Retries count; the preflight does not."""

    requests: int | None
    cost: float | None
    basis: str


def bounds(contract: Contract) -> dict[str, Bound]:
    """By role, as in `Contract.endpoints`."""
    budget, user = contract.budget, contract.environment.user
    tasks = where(contract.tasks, lambda task: not task.open_questions)
    single = has_trait(contract.resolved, "one-reply", "scaffold")
    replies = {
        "model": len(tasks) * (1 if single else budget.max_steps),
        "user": len(tasks) * (user.max_turns if user else 0),
        "judge": _verdicts(contract, tasks),
    }
    seen = observed(contract.resolved)
    if not seen.model:
        replies["model"] = min(replies["model"] or 0, len(tasks) + (replies["user"] or 0))
    found = {}
    for role, endpoint in contract.endpoints.items():
        if role == "model" and not seen.live:
            found[role] = Bound(0, 0.0, "the replies exist already")
            continue
        if (each_pass := replies[role]) is None:
            found[role] = Bound(None, None, "a check's own code decides how often it asks")
            continue
        requests = each_pass * budget.trials * (budget.retries + 1)
        size = _opening_size(contract, tasks) if single and role == "model" else None
        cost, basis = _cost(endpoint, requests, size)
        if role == "model" and not seen.model:
            basis = f"{seen.subject}'s usage is not observed"
        if role == "model" and contract.scaffold.options.get("on_overflow", "fail") != "fail":
            requests *= 1 + _HALVINGS  # A route charges nothing for a request that it refuses.
        found[role] = Bound(requests, cost, basis)
    return found


def _verdicts(contract: Contract, tasks: Sequence[Task]) -> int | None:
    checks = contract.grader.checks
    if any(
        has_trait(contract.resolved, "own-code", "grader", "checks", n) for n in range(len(checks))
    ):
        return None
    return contract.budget.submissions * sum(
        check.options["attempts"] * _criteria(check, contract.gold[task.id])
        for check in checks
        if "attempts" in check.options and check.options.get("judge", True)
        for task in tasks
        if check.applies_to(task)
    )


def _criteria(check: CheckSettings, gold: Gold) -> int:
    if check.kind == "rubric":
        return len(check.options.get("criteria", ())) + len(gold.rubric)
    return 3 if check.options.get("stage") == "question" else 1


def _opening_size(contract: Contract, tasks: Sequence[Task]) -> float | None:
    """The mean bytes of a task's one request. No token is shorter than a byte."""
    if not tasks or any(t.images or t.history or t.progress or t.tools for t in tasks):
        return None
    keys, spec = contract.scaffold.options, contract.spec
    written = json.dumps(keys)
    variables = len(json.dumps([spec.goal, spec.given, spec.constraints])) * written.count("{{")
    # Each worked example goes through the prompt template too.
    uses = templates.variables(keys["prompt"]).count("prompt")
    fixed = (len(written) + variables) * (1 + uses * len(keys.get("examples", ())))
    return _FRAMING + fixed + uses * sum(len(task.prompt.encode()) for task in tasks) / len(tasks)


def _cost(endpoint: Endpoint, requests: int, size: float | None) -> tuple[float | None, str]:
    price, context = endpoint.route.price, endpoint.route.requires.context_tokens
    if not endpoint.model.id or endpoint.route.prices:
        return None, "the agent chooses among its own models"
    if not endpoint.model.max_output_tokens:
        return None, "the agent sets its own cap on a reply"
    if price is None:
        return None, "the route has no price"
    if size is None and context is None:
        return None, "the input has no known size: state it in route.requires.context_tokens"
    route = endpoint.route
    writes = route.api == "anthropic-messages" and route.options.get("prompt_cache") is not False
    written = price.cache_write if price.cache_write is not None or not writes else 2 * price.input
    rate = max(price.input, price.cached_input or 0, written or 0)
    each = (size or context or 0) * rate + endpoint.model.max_output_tokens * price.output
    given = "a token for each byte of input" if size else f"{context:,} tokens of input"
    return requests * each / 1e6, f"every reply at its cap, and {given}"
