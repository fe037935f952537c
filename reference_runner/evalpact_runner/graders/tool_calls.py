"""The `tool-calls` check: calls that must be made, must not be, or must come in an order."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from attrs import frozen

from evalpact.contract.types import CheckSettings, Contract, GoldCall
from evalpact.diagnostics import suggestion
from evalpact.rig import Call, Case, Failure, Verdict
from evalpact_runner.graders._values import call_key, form

Breach = tuple[str, str]
"""A cause and its detail."""


@frozen
class ToolCalls:
    required: tuple[GoldCall, ...]
    forbidden: tuple[GoldCall, ...]
    order: tuple[GoldCall, ...]
    reference: str | None
    runner_tools: frozenset[str]

    async def grade(self, case: Case) -> Verdict | None:
        await self._check_names(case)
        if case.work.is_reference and not case.gold.calls and not case.gold.no_change:
            return None  # A reference written as SQL says nothing of calls.
        done = [call for call in case.work.calls if call.status == "ok"]
        # A reference can call only the environment's own tools.
        exempt = self.runner_tools if case.work.is_reference else frozenset()
        required, order = (
            [rule for rule in rules if rule.tool not in exempt]
            for rules in (self.required, self.order)
        )
        breaches = [
            *self._forbidden(case.work.calls),
            *_missing(required, done),
            *_disordered(order, done),
        ]
        if self.reference:
            breaches += _against(case.gold.calls, done, ordered=self.reference == "ordered")
        if not breaches:
            return Verdict()
        data = {"breaches": [{"cause": cause, "text": text} for cause, text in breaches]}
        return Verdict(*breaches[0], data=data)

    async def _check_names(self, case: Case) -> None:
        """A misspelt name under `forbidden` would otherwise make a check that cannot fail."""
        tools = {tool.name: tool.parameters for tool in await case.environment.tools()}
        for rule in (*self.required, *self.forbidden, *self.order):
            if rule.tool not in tools and rule.tool not in self.runner_tools:
                hint = suggestion(rule.tool, tools)
                raise Failure("grader.crashed", f"there is no tool named {rule.tool!r}: {hint}")
            known = tools.get(rule.tool, {}).get("properties", rule.arguments)
            if unknown := [name for name in rule.arguments if name not in known]:
                raise Failure("grader.crashed", f"{rule.tool} has no argument {unknown[0]!r}")

    def _forbidden(self, calls: Sequence[Call]) -> Iterator[Breach]:
        for call in calls:
            if any(_matches(rule, call) for rule in self.forbidden):
                yield "calls.forbidden", f"step {call.step} called {_shown(call)}"


def _missing(rules: Sequence[GoldCall], done: Sequence[Call]) -> Iterator[Breach]:
    for rule in rules:
        if not any(_matches(rule, call) for call in done):
            yield "calls.missing", f"no call to {_shown(rule)} went through"


def _disordered(rules: Sequence[GoldCall], done: Sequence[Call]) -> Iterator[Breach]:
    for earlier, later in pairwise(rules):
        first = next((n for n, call in enumerate(done) if _matches(later, call)), None)
        if first is not None and not any(_matches(earlier, call) for call in done[:first]):
            step = done[first].step
            yield "calls.order", f"step {step} called {_shown(later)} before {_shown(earlier)}"


def _against(gold: Sequence[GoldCall], done: Sequence[Call], *, ordered: bool) -> list[Breach]:
    left, breaches = Counter(map(call_key, done)), []
    for wanted in gold:
        left[call_key(wanted)] -= 1
        if left[call_key(wanted)] < 0:
            breaches.append(("calls.missing", f"no call to {_shown(wanted)} went through"))
    if ordered and not breaches:
        made = map(call_key, done)
        for place, wanted in enumerate(gold):
            if call_key(wanted) not in made:
                return [("calls.order", f"{_shown(wanted)} came before {_shown(gold[place - 1])}")]
    return breaches


def _matches(rule: GoldCall, call: Call) -> bool:
    given = call.arguments or {}
    return rule.tool == call.tool and all(
        form(given.get(name)) == form(value) for name, value in rule.arguments.items()
    )


def _shown(call: Call | GoldCall) -> str:
    arguments = json.dumps(call.arguments, ensure_ascii=False)[:200] if call.arguments else ""
    return f"{call.tool} {arguments}".rstrip()


def build(settings: CheckSettings, contract: Contract) -> ToolCalls:
    def rules(key: str) -> tuple[GoldCall, ...]:
        entries: list[Any] = settings.options.get(key, [])
        return tuple(
            GoldCall(each) if isinstance(each, str) else GoldCall(**each) for each in entries
        )

    extras = (each.kind.rpartition(":")[2] for each in contract.environment.extra_tools)
    return ToolCalls(
        rules("required"),
        rules("forbidden"),
        rules("order"),
        settings.options.get("reference"),
        frozenset(kind.replace("-", "_") for kind in extras),
    )
