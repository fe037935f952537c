"""The `tool-calls` check: calls that must be made, must not be, or must come in an order."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from attrs import frozen

from evalpact.answers.normalize import normalizer
from evalpact.contract.schema.nodes import has_trait
from evalpact.contract.tasks.accepted import gold_call
from evalpact.contract.types import CheckSettings, Contract, GoldCall
from evalpact.diagnostics import quoted, suggestion
from evalpact.phrases import plural
from evalpact.rig import Call, Case, Failure, Tool, Verdict, Work
from evalpact_runner.graders.arguments import Matcher

Breach = tuple[str, str]
"""A cause and its detail."""


@frozen(kw_only=True)
class ToolCalls:
    required: tuple[GoldCall, ...]
    forbidden: tuple[GoldCall, ...]
    order: tuple[GoldCall, ...]
    reference: str | None
    extra_calls: bool
    min_calls: int
    matcher: Matcher
    runner_tools: frozenset[str]
    task_tools: tuple[Tool, ...]
    """Those of any task's own tools that a rule names."""
    agent_has_tools: bool
    """An outside agent's are known only from its requests, so its preflight checks the names."""

    async def grade(self, case: Case) -> Verdict | None:
        running = await case.environment.tools()
        self._check_names((*running, *self.task_tools))
        if case.work.is_reference and not case.gold.calls and not case.gold.no_change:
            return None  # A reference written as SQL says nothing of calls.
        calls = case.work.calls
        recorded = {tool.name for tool in case.task.tools} - {tool.name for tool in running}
        ours = {tool.name for tool in running}
        done = [call for call in calls if _went_through(call, ours)]
        # A reference can call only the environment's own tools.
        exempt = self.runner_tools if case.work.is_reference else frozenset()
        required, order = (
            [rule for rule in rules if rule.tool not in exempt]
            for rules in (self.required, self.order)
        )
        breaches = [
            *self._forbidden(calls),
            *self._missing(required, done),
            *self._too_few(calls),
            *self._disordered(order, done),
            *(self._against(case.gold.calls, case.work, recorded, ours) if self.reference else ()),
        ]
        if not breaches:
            return Verdict()
        data = {"breaches": [{"cause": cause, "text": text} for cause, text in breaches]}
        return Verdict(breaches[0][0], breaches[0][1], data=data)

    def _check_names(self, tools: Sequence[Tool]) -> None:
        """A misspelt name under `forbidden` would otherwise make a check that cannot fail."""
        for rule in (*self.required, *self.forbidden, *self.order):
            schemas = [tool.parameters for tool in tools if tool.name == rule.tool]
            if not (schemas or self.agent_has_tools or rule.tool in self.runner_tools):
                hint = suggestion(rule.tool, [tool.name for tool in tools])
                raise Failure("grader.crashed", f"there is no tool named {rule.tool!r}: {hint}")
            for name in rule.accepted or rule.arguments:
                if schemas and not any(name in each.get("properties", [name]) for each in schemas):
                    raise Failure("grader.crashed", f"{rule.tool} has no argument {name!r}")

    def _forbidden(self, calls: Sequence[Call]) -> Iterator[Breach]:
        for call in calls:
            if any(self.matcher.has(rule, call) for rule in self.forbidden):
                yield "calls.forbidden", f"step {call.step} called {_shown(call)}"

    def _missing(self, rules: Sequence[GoldCall], done: Sequence[Call]) -> Iterator[Breach]:
        for rule in rules:
            if not any(self.matcher.has(rule, call) for call in done):
                yield "calls.missing", f"no call to {_shown(rule)} went through"

    def _too_few(self, calls: Sequence[Call]) -> Iterator[Breach]:
        if (made := sum(call.arguments is not None for call in calls)) < self.min_calls:
            yield "calls.missing", f"it made {plural(made, 'call')}, and needs {self.min_calls}"

    def _disordered(self, rules: Sequence[GoldCall], done: Sequence[Call]) -> Iterator[Breach]:
        has = self.matcher.has
        for earlier, later in pairwise(rules):
            first = next((n for n, call in enumerate(done) if has(later, call)), None)
            if first is not None and not any(has(earlier, call) for call in done[:first]):
                step = done[first].step
                yield "calls.order", f"step {step} called {_shown(later)} before {_shown(earlier)}"

    def _against(
        self, gold: Sequence[GoldCall], work: Work, recorded: Collection[str], ours: Collection[str]
    ) -> Iterator[Breach]:
        calls = work.calls
        # Where no tool runs, the gold alone says what is right, even against the tool's schema.
        failing = [wanted for wanted in gold if wanted.fails]
        # An agent's own tool that finds no such order has still been called as expected.
        named = {wanted.tool for wanted in gold if wanted.any_arguments}
        done = [
            call
            for call in calls
            if _went_through(call, ours)
            or (call.tool in named and call.own)
            or call.tool in recorded
            or any(self.matcher.is_same(wanted, call) for wanted in failing)
        ]
        paired = self.matcher.pairs(gold, done)
        taken = {id(done[n]) for n in paired}
        # A call that met an injected fault is no choice of the agent's.
        spare = [c for c in calls if id(c) not in taken and not c.injected]
        for place in sorted(set(range(len(gold))) - set(paired.values())):
            yield "calls.missing", self._lack(gold[place], spare)
        if self.reference == "ordered" and len(paired) == len(gold):
            made = iter(done)
            for place, wanted in enumerate(gold):
                if not any(self.matcher.is_same(wanted, call) for call in made):
                    yield "calls.order", f"{_shown(wanted)} came before {_shown(gold[place - 1])}"
                    break
        for call in () if self.extra_calls else spare:
            if work.hands_in(call):
                continue
            yield "calls.forbidden", f"step {call.step} called {_shown(call)}, beyond the reference"

    def _lack(self, wanted: GoldCall, spare: Sequence[Call]) -> str:
        detail = f"no call to {_shown(wanted)} went through"
        near = next((call for call in spare if call.tool == wanted.tool), None)
        if near and (name := self.matcher.wrong_argument(wanted, near)):
            given = near.arguments or {}
            what = f"gave {name} = {quoted(given[name])}" if name in given else f"left out {name}"
            return f"{detail}: step {near.step} {what}"
        return detail


def _went_through(call: Call, ours: Collection[str]) -> bool:
    """A valid call whose result was never seen was still made, unless it was ours to run."""
    return call.status == "ok" or (call.status == "unanswered" and call.tool not in ours)


def _shown(call: Call | GoldCall) -> str:
    arguments = json.dumps(call.arguments, ensure_ascii=False)[:200] if call.arguments else ""
    return f"{call.tool} {arguments}".rstrip()


def _compared(normalize: Callable[[str], str], replaced: dict[str, str], text: str) -> str:
    for old, new in replaced.items():
        text = text.replace(old, new)
    return normalize(text)


def build(settings: CheckSettings, contract: Contract) -> ToolCalls:
    keys = settings.options

    def rules(key: str) -> tuple[GoldCall, ...]:
        entries: list[Any] = keys.get(key, [])
        return tuple(GoldCall(e) if isinstance(e, str) else gold_call(e) for e in entries)

    required, forbidden, order = map(rules, ("required", "forbidden", "order"))
    named = {rule.tool for rule in (*required, *forbidden, *order)}
    extras = (each.kind.rpartition(":")[2] for each in contract.environment.extra_tools)
    steps = keys.get("normalize", ())
    text = partial(_compared, normalizer(steps, as_typed=True), keys.get("replace", {}))
    own = {repr(t): t for task in contract.tasks for t in task.tools if t.name in named}
    return ToolCalls(
        required=required,
        forbidden=forbidden,
        order=order,
        reference=keys.get("reference"),
        extra_calls=keys.get("extra_calls", True),
        min_calls=keys.get("min_calls", 0),
        matcher=Matcher(text, keys.get("strict_types", False)),
        runner_tools=frozenset(kind.replace("-", "_") for kind in extras),
        task_tools=tuple(own.values()),
        agent_has_tools=has_trait(contract.resolved, "outside", "scaffold"),
    )
