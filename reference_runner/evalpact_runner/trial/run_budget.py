"""The token and cost limits that hold for a whole run."""

from evalpact.contract.types import Budget
from evalpact.rig import Failure, Usage


class RunBudget:
    """Once it is closed, no trial may send another request."""

    def __init__(self, budget: Budget, tokens: int = 0, cost: float = 0.0) -> None:
        self._budget = budget
        self._limited = budget.run_tokens is not None or budget.run_cost is not None
        self.tokens = 0
        self.cost = 0.0
        self.closed: Failure | None = None
        self.spend(tokens, cost)

    def close(self, reason: Failure) -> None:
        self.closed = self.closed or reason

    def admit(self) -> None:
        if self.closed:
            raise Failure(self.closed.code, self.closed.detail)

    def count(self, usage: Usage, cost: float | None) -> None:
        if usage.input_tokens is not None and usage.output_tokens is not None:
            self.spend(usage.input_tokens + usage.output_tokens, cost or 0.0)
        elif self._limited:
            self.close(Failure("budget.unmetered", "a reply did not report its usage"))

    def spend(self, tokens: int, cost: float) -> None:
        self.tokens += tokens
        self.cost += cost
        if (most := self._budget.run_tokens) is not None and self.tokens >= most:
            self.close(Failure("budget.run-tokens", f"{self.tokens} tokens used, of {most}"))
        if (limit := self._budget.run_cost) is not None and self.cost >= limit:
            self.close(Failure("budget.run-cost", f"{self.cost:.6g} spent, of {limit:g}"))
