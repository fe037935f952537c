"""The agent's part of a trial. Everything that a scaffold does passes through here."""

import asyncio
import math
from contextlib import nullcontext
from typing import Any

from attrs import evolve

from evalpact.answers.reasoning import without_reasoning
from evalpact.diagnostics import quoted
from evalpact.resources import Json
from evalpact.rig import Call, Failure, Message, Prompt, Reply, ToolCall, ToolResult, Work, World
from evalpact.rig.failure import fail_as
from evalpact.rig.passed_on import is_passed_on
from evalpact.rig.submit import SUBMIT
from evalpact.rig.time_limits import TimeLimit, off_the_clock
from evalpact_runner.trial.context import TrialContext
from evalpact_runner.trial.grading import Grade, feedback, grade_work
from evalpact_runner.trial.toolbox import RECORDED
from evalpact_runner.trial.trace import USER_OPENS, work_of
from evalpact_runner.trial.user import User

_MOST_OVERRIDDEN = 20
_MOST_SIDE_CALLS = 10_000


class LiveEpisode:
    def __init__(self, context: TrialContext, world: World) -> None:
        rig, task = context.rig, context.job.task
        # The scaffold must not see the simulated user's brief or the setup.
        private = task.user is not None or task.setup is not None
        self.task = evolve(task, user=None, setup=None) if private else task
        self.tools = rig.tools_for(task)
        self.steps = self._under_way = self._side_calls = 0
        self.calls: list[Call] = []
        self.submitted: list[Grade] = []
        self.grading_s = self._charged = 0.0
        self.overridden: tuple[str, ...] = ()
        self.world = world
        self._context, self._rig, self._budget = context, rig, rig.contract.budget
        self._toolbox = context.toolbox.for_task(task)
        self._trace, self._clock = context.trace, context.clock
        self._model = context.clients["model"]
        user = rig.contract.environment.user
        self._user = User(user, task, context.clients.get("user")) if user else None
        self._said = [Message("user", task.prompt)]
        self._failure: Failure | None = None
        """The failure that ends the trial, kept in case the scaffold catches it."""

    async def play(self) -> str:
        """Run the scaffold. A failure stands even if the scaffold catches it."""
        first = await self._user.opening() if self._user else None
        if first:
            self.task = evolve(self.task, prompt=first)
            self._said = [Message("user", first)]
            self.note(USER_OPENS, text=first)
        limit = self._budget.trial_timeout_s
        if self.task.timeout_s:
            limit = min(self.task.timeout_s, limit or math.inf)
        # The deadline stops a scaffold that waits, and TimeLimit one that never yields.
        deadline = nullcontext() if limit is None else asyncio.timeout(limit)
        try:
            async with deadline as self._clock.deadline:
                with (
                    TimeLimit(limit or math.inf, "budget.time", "the scaffold"),
                    fail_as("scaffold.crashed"),
                ):
                    answer = await self._rig.scaffold.solve(self)
        except TimeoutError:
            detail = f"still working after {limit:g} s"
            raise self._failure or Failure("budget.time", detail) from None
        except Failure as failure:
            raise self._failure or failure from None
        finally:
            self._clock.deadline = None
        if self._failure:
            raise self._failure
        return answer

    async def ask(self, prompt: Prompt) -> Reply:
        try:
            if not prompt.asks_for_reply:
                return await self._ask_aside(prompt)
            self._begin_step()
            try:
                reply = await self._model.ask(prompt)
            finally:
                self._under_way -= 1
            return self._end_step(prompt, reply)
        except Failure as failure:
            # The scaffold may recover from an unreadable call, or from a failure that is passed
            # on to it, such as too long a prompt. Any other ends the trial.
            if failure.code == "tool.unreadable-call" and failure is not self._failure:
                self.steps += 1
                self.record(Call(self.steps, "", None, failure.detail, "invalid"))
            elif not is_passed_on(failure, prompt):
                self._failure = self._failure or failure
            raise

    async def _ask_aside(self, prompt: Prompt) -> Reply:
        """Make a call that is no step, such as for embeddings."""
        if self._failure:
            raise self._failure
        self._side_calls += 1
        if self._side_calls > _MOST_SIDE_CALLS:
            detail = f"the agent made more than {_MOST_SIDE_CALLS} calls that ask for no reply"
            raise Failure("limit.output", detail)
        reply = await self._model.ask(prompt)
        self._check_spend(prompt, reply)
        return reply

    def _begin_step(self) -> None:
        if self._failure:
            raise self._failure
        taken = self.steps + self._under_way
        if taken >= self._budget.max_steps:
            raise Failure("budget.steps", f"still working after {taken} steps")
        self._under_way += 1

    def _end_step(self, prompt: Prompt, reply: Reply) -> Reply:
        self.steps += 1
        if reply.stop == "length" and not (prompt.chosen and prompt.chosen.own_cap):
            cap = self._rig.contract.model.max_output_tokens
            raise Failure("budget.output-tokens", f"step {self.steps} reached the cap of {cap}")
        if reply.stop == "refusal":
            raise Failure("model.refusal", reply.message.text[:200] or "the model refused")
        self._check_spend(prompt, reply)
        return reply

    def _check_spend(self, prompt: Prompt, reply: Reply) -> None:
        budget = self._budget
        unpriced = self._model.unpriced() if budget.trial_cost or budget.run_cost else []
        if unpriced:
            detail = f"cost is limited, and route.prices has no price for {quoted(unpriced[0])}"
            raise Failure("budget.unmetered", detail)
        if not (budget.trial_tokens or budget.trial_cost):
            return
        spend = self._model.usage()
        if spend.input_tokens is None or spend.output_tokens is None:
            raise Failure("budget.unmetered", "a reply did not report its usage")
        tokens = spend.input_tokens + spend.output_tokens
        if budget.trial_tokens and tokens > budget.trial_tokens:
            raise Failure("budget.tokens", f"{tokens} tokens used, of {budget.trial_tokens}")
        endpoint = self._rig.contract.endpoints["model"]
        price = endpoint.price_of((prompt.chosen or endpoint).model.id)
        self._charged += reply.usage.cost(price) or 0
        cost = self._charged if spend.cost is None else spend.cost
        if budget.trial_cost and cost > budget.trial_cost:
            raise Failure("budget.cost", f"{cost:.6g} spent, of {budget.trial_cost:g}")

    async def call(self, call: ToolCall, inside: str | None = None) -> ToolResult:
        if self._failure:
            raise self._failure
        try:
            with self._toolbox.limit(call.name):
                return await self._call(call, inside)
        except Failure as failure:
            self._failure = self._failure or failure
            raise

    async def _call(self, call: ToolCall, inside: str | None) -> ToolResult:
        arguments, mistake = self._toolbox.read(call)
        if arguments is None or mistake:
            self.record(Call(self.steps, call.name, arguments, str(mistake), "invalid"), inside)
            is_last = self._toolbox.only_records(call.name)
            return ToolResult(str(mistake), is_error=True, is_last_reply=is_last)
        injected_error = self._toolbox.fault(
            call.name, self.task.id, self._context.job.number, len(self.calls)
        )
        try:
            if injected_error:
                result = ToolResult(injected_error, is_error=True)
            else:
                result = await self._run(call.name, arguments)
        except Failure as failure:
            self._failure = failure
            result = ToolResult(failure.detail, is_error=True)
        is_unrecoverable = (
            result.is_error and not injected_error and not self._toolbox.recoverable(result.text)
        )
        if is_unrecoverable and not self._failure:
            self._failure = Failure("tool.unrecoverable", f"{call.name}: {result.text[:200]}")
        done = Call(
            self.steps,
            call.name,
            arguments,
            result.text,
            "error" if result.is_error else "ok",
            result.wrote,
            recoverable=self._failure is None,
            injected=injected_error is not None,
        )
        self.record(done, inside)
        if self._failure:
            raise self._failure
        return result

    async def _run(self, tool: str, arguments: Json) -> ToolResult:
        with fail_as("environment.crashed"):
            if tool == SUBMIT.name and self._budget.submissions > 1:
                return await self._submit(arguments.get("answer", ""))
            if extra := self._rig.extra_tools.get(tool):
                return await extra.call(arguments, self)
            if self._toolbox.only_records(tool):
                return RECORDED
            return await self.world.call(tool, arguments)

    def record(self, call: Call, inside: str | None = None) -> None:
        self.calls.append(evolve(call, inside=inside) if inside else call)
        self._trace.call(self.calls[-1])

    async def _submit(self, answer: str) -> ToolResult:
        budget = self._budget
        if len(self.submitted) >= budget.submissions:
            return ToolResult("no submission is left", is_error=True, ends=True)
        began = self._clock.now()
        with self._clock.stopped(), off_the_clock():
            graded = await grade_work(self._context, await self.collect_work(answer))
        self.grading_s += self._clock.now() - began
        self.submitted.append(graded)
        used = len(self.submitted)
        # Without feedback, ending on a pass would itself reveal the verdict.
        ends = used == budget.submissions or (graded.score == 1 and budget.feedback != "none")
        return ToolResult(feedback(graded, used, budget), wrote=False, ends=ends)

    async def collect_work(self, answer: str) -> Work:
        with self._toolbox.limit("observe"), fail_as("environment.crashed"):
            work = work_of(answer, self.calls, await self.world.observe(), self._said)
            self._trace.work(work)
        return work

    async def tell_user(self, text: str) -> str | None:
        if self._user is None:
            return None
        self._say(Message("assistant", text))
        try:
            with self._clock.stopped():
                said = await self._user.answer(without_reasoning(text))
        except Failure as failure:
            self._failure = failure
            raise
        if said is None:
            return None
        self._say(Message("user", said))
        return None if self._user.leaves(said) else said

    def _say(self, message: Message) -> None:
        self._said.append(message)
        self._trace.events.append({"event": "said", "role": message.role, "text": message.text})

    def note(self, kind: str, **details: Any) -> None:
        self._trace.note(kind, details)
        asked = details.get("asked")
        if kind == "overridden" and isinstance(asked, dict):
            written = {f"{name} = {quoted(value)}" for name, value in asked.items()}
            self.overridden = tuple(sorted(written.union(self.overridden))[:_MOST_OVERRIDDEN])
