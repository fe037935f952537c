"""Sending one synthetic request until its fate is clear, and recording every attempt."""

import asyncio
import statistics
import time
from collections import Counter

from attrs import asdict, evolve

from evalpact.preflight.report import Exchange
from evalpact.preflight.synthetic import GREETING, asking, sendable
from evalpact.resources import Json
from evalpact.rig import Failure, Message, Prompt, Reply, Request, Route
from evalpact.rig.failure import fail_as
from evalpact.rig.retry import LONGEST_HINT_S
from evalpact.rig.signed import is_signed, unsigned

FIRST_WAIT_S = 0.1
RETRIES = 5
"""Whatever `budget.retries` says, since a passing error must not decide a finding."""
RATE_RETRIES = 14
"""With the backoff, these outlast a limit that is counted by the minute."""
_FAR_SLOWER = 20
_TEXT_KEPT = 400


class Rejected(Exception):
    """The route fails this request again and again."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail)
        self.failure = failure
        self.overflow = failure.code == "route.context-overflow"


class Unanswered(Exception):
    """No reply came, for a reason that says nothing about the capability under test."""


class RouteDown(Exception):
    """The route answers nothing, so no further probe can tell anything."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail)
        self.failure = failure


class ProbeSender:
    def __init__(self, route: Route, role: str, exchanges: list[Exchange]) -> None:
        self.capability = ""
        """What the requests are for at present."""
        self.replies: list[Reply] = []
        self.asides: list[Reply] = []
        self.route = route
        self._role = role
        self._exchanges = exchanges
        self._answered: Request | None = None
        self._passing_errors = 0
        self.signed_after: dict[Message, Prompt] = {}
        """Each reply with signed thinking, and the prompt to which it is bound."""

    async def send(self, request: Request, *, large: bool = False) -> Reply:
        """Raises Rejected, Unanswered or Down. On a slow route, a `large` request gets one go."""
        # A route that has shown itself flaky needs a longer streak of errors to be believed.
        retries = RETRIES + min(self._passing_errors, 2 * RETRIES)
        try:
            return await self._persist(request, retries, timeouts=0 if large else 1)
        except Failure as failure:
            if failure.code == "route.content-filter" and self._answered:
                raise Unanswered(f"a filter blocked the probe: {failure.detail}") from failure
            if not failure.transient or not self._answered:
                raise Rejected(failure) from failure
            hung = large and self._is_out_of_character()
            timed_out = failure.detail if failure.code == "route.timeout" and not hung else None
        # Is it this request, or the route? The wait also lets a busy server finish.
        try:
            control = evolve(self._answered, prompt=asking(GREETING))
            await self._persist(control, retries, timeouts=4)
        except Failure as failure:
            raise RouteDown(failure) from failure
        if timed_out:
            raise Unanswered(f"the probe timed out: {timed_out}")
        return await self.send_briefly(request)

    async def send_briefly(self, request: Request) -> Reply:
        """Like `send`, for a request that has failed before, or is meant to."""
        try:
            return await self._persist(request, 1, timeouts=0, refusals=0)
        except Failure as failure:
            if failure.code == "route.timeout":
                raise Unanswered(f"the probe timed out: {failure.detail}") from failure
            raise Rejected(failure) from failure

    async def send_aside(self, request: Request) -> Reply:
        """Like `send_briefly`, for an odd request from which no other check should learn."""
        reply = await self.send_briefly(request)
        self.asides.append(self.replies.pop())
        return reply

    def _is_out_of_character(self) -> bool:
        """Whether the route is too quick for its size to explain the last attempt's time."""
        own = [each.seconds for each in self._exchanges if each.role == self._role]
        return own[-1] > _FAR_SLOWER * statistics.median(own)

    async def _persist(
        self, request: Request, retries: int, timeouts: int, refusals: int = 1
    ) -> Reply:
        allowed = {"rate": RATE_RETRIES, "timeout": timeouts, "error": retries, "refusal": refusals}
        used: Counter[str] = Counter()
        waited = 0.0
        while True:
            try:
                reply = await self._attempt(sendable(self._with_valid_thinking(request)))
            except Failure as failure:
                if (
                    failure.cause.outcome == "pending"
                    or (failure.retry_after or 0) > LONGEST_HINT_S
                ):
                    raise RouteDown(failure) from failure
                kind = _kind(failure)
                if used[kind] >= allowed[kind] or waited >= LONGEST_HINT_S:
                    if kind == "rate":
                        raise RouteDown(failure) from failure
                    raise
                if failure.transient:
                    backoff = FIRST_WAIT_S * min(2 ** used[kind], 80 if kind == "rate" else 16)
                    wait = min(max(failure.retry_after or 0, backoff), LONGEST_HINT_S)
                    await asyncio.sleep(wait)
                    waited += wait
                used[kind] += 1
            else:
                self._passing_errors += used["error"]
                self._answered = self._answered or request
                self.replies.append(reply)
                if is_signed(reply.message):
                    self.signed_after[reply.message] = request.prompt
                return reply

    def _with_valid_thinking(self, request: Request) -> Request:
        """Leave signed thinking out wherever a probe has put it after another conversation."""
        prompt = request.prompt
        if not self.signed_after or prompt.forwarded:
            return request
        messages = tuple(
            said
            if self.signed_after.get(said) == evolve(prompt, messages=prompt.messages[:place])
            else unsigned(said)
            for place, said in enumerate(prompt.messages)
        )
        return evolve(request, prompt=evolve(prompt, messages=messages))

    async def _attempt(self, request: Request) -> Reply:
        started = time.monotonic()
        asked = Exchange(role=self._role, capability=self.capability, request=_described(request))
        try:
            with fail_as("route.server-error"):
                reply = await self.route.send(request)
                done = evolve(asked, reply=reply.raw, usage=reply.usage)
        except Failure as failure:
            done = evolve(asked, failure=str(failure))
            self._exchanges.append(evolve(done, seconds=round(time.monotonic() - started, 3)))
            raise
        self._exchanges.append(evolve(done, seconds=round(time.monotonic() - started, 3)))
        return reply


def _kind(failure: Failure) -> str:
    if not failure.transient:
        return "refusal"
    return {"route.rate-limit": "rate", "route.timeout": "timeout"}.get(failure.code, "error")


def _described(request: Request) -> Json:
    """The request in short. Filler, images and the tools' schemas would swamp the report."""
    prompt = request.prompt
    return asdict(request.model, filter=lambda _, value: value not in (None, {})) | {
        "stream": request.stream,
        "force_tool": request.force_tool,
        "messages": described_messages(prompt),
        "tools": [tool.name for tool in prompt.tools],
        "schema": prompt.schema,
    }


def described_messages(prompt: Prompt) -> list[Json]:
    return [_message(message) for message in prompt.messages]


def _message(message: Message) -> Json:
    parts = {
        "role": message.role,
        "text": _short(message.text),
        "reasoning": _short(message.reasoning),
        "images": len(message.images),
        "calls": [f"{call.name} {_short(call.arguments)}" for call in message.calls],
    }
    return {key: value for key, value in parts.items() if value}


def _short(text: str) -> str:
    half, left_out = _TEXT_KEPT // 2, len(text) - _TEXT_KEPT
    return f"{text[:half]}[{left_out} characters]{text[-half:]}" if left_out > 0 else text
