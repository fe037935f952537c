"""Replaying an outside agent, whose requests and calls may come in another order each time."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import orjson
from attrs import asdict, evolve

from evalpact.resources import Json
from evalpact.rig import Failure, Message, Prompt, Reply, Request
from evalpact.rig.passed_on import is_passed_on
from evalpact_runner.gateway.gateway import OVERLAPPED
from evalpact_runner.gateway.settings import BOOKKEEPING
from evalpact_runner.results import Trial
from evalpact_runner.run.copy_names import copy_name_in, leading_to, without_copy_names
from evalpact_runner.run.differences import Mismatch, first_difference, in_events
from evalpact_runner.run.recorded import RecordedRoute
from evalpact_runner.shapes import Event
from evalpact_runner.trial.trace import ReadBlob, TracedExchange, exchanges

_NOTHING = "nothing more"


class RecordedByRequest(RecordedRoute):
    """Gives each request the answers to its equal. One that has none gets those of the nearest."""

    def __init__(
        self,
        api: str,
        recorded: Sequence[TracedExchange],
        timed_out: bool,
        end: Failure | None = None,
    ) -> None:
        """`end` is the answer to a request that the recorded trial ended too soon to send."""
        super().__init__(api, timed_out=timed_out)
        self._end = end
        self._names_models = _names_models(recorded)
        self._unused = [(_hash(asked := _asked(e.prompt)), asked, e) for e in recorded]
        self._under_way: dict[int, tuple[Request, Iterator[Reply | Failure]]] = {}

    async def send(self, request: Request) -> Reply:
        if id(request) not in self._under_way:  # A retry sends the same object.
            exchange = self._take(_asked(request.prompt, self._names_models))
            if request.prompt.is_side and not (exchange or self._names_models):
                raise Failure("route.rejected", "the recorded run did not serve it", status=404)
            if self._end and not (exchange and exchange.answers):
                raise self._end
            if self._end and exchange and _ends_with(exchange, self._end.code):
                raise self._end  # Given to the agent, it would stand or not by the clock.
            if exchange and not exchange.answers and not self._timed_out:
                await asyncio.Future()  # The agent did not wait for this reply.
            answers = list(exchange.answers if exchange else ())
            if name := copy_name_in(request.prompt):
                answers = [leading_to(name, a) if isinstance(a, Reply) else a for a in answers]
            self._under_way[id(request)] = request, iter(answers)
        self._recorded = self._under_way[id(request)][1]
        if self._names_models:
            return await super().send(request)
        # The recorded gateway forwarded nothing, so the agent gets a reply that is written anew.
        rebuilt = evolve(request, prompt=evolve(request.prompt, forwarded=None))
        return evolve(await super().send(rebuilt), raw=None)

    def _take(self, asked: Json) -> TracedExchange | None:
        alike = [each for each in self._unused if each[1].get("path") == asked.get("path")]
        if not alike:
            return None
        hashes, wanted = [each[0] for each in alike], _hash(asked)
        others = [each[1] for each in alike]
        taken = alike[hashes.index(wanted) if wanted in hashes else _nearest(asked, others)]
        self._unused = [each for each in self._unused if each is not taken]
        return taken[2]


def _ends_with(exchange: TracedExchange, code: str) -> bool:
    last = exchange.answers[-1]
    return isinstance(last, Failure) and last.code == code and is_passed_on(last, exchange.prompt)


def _names_models(recorded: Sequence[TracedExchange]) -> bool:
    """False for a trace from before requests were recorded with their models and settings."""
    return any(each.prompt.chosen for each in recorded)


def raced(trial: Trial, events: list[Event]) -> Failure | None:
    """What cut short a trial whose requests overlapped. The clock decided which got in."""
    stage = trial.stages.get("execution")
    if not (stage and stage.cause and stage.cause != "scaffold.agent-failed"):
        return None
    overlapped = any(each["event"] == "note" and each["kind"] == OVERLAPPED for each in events)
    return Failure(stage.cause, trial.detail, lasting=True) if overlapped else None


def in_any_order(
    old: list[Event], new: list[Event], blobs: tuple[ReadBlob, ReadBlob], *, older_rules: bool
) -> Mismatch | None:
    """The first request, call or answer that one side has and the other lacks."""
    sides = [exchanges(each, "model", blob) for each, blob in zip((old, new), blobs, strict=True)]
    named = _names_models(sides[0])
    recorded, replayed = (
        [
            _exchanged(each, older_rules, named)
            for each in side
            if each.answers and (named or not each.prompt.is_side)
        ]
        for side in sides
    )
    recorded, replayed = without_copy_names(recorded), without_copy_names(replayed)
    made, made_again = (without_copy_names(_calls(each, older_rules)) for each in (old, new))
    rest = (
        without_copy_names([e for e in each if e["event"] in ("said", "work")])
        for each in (old, new)
    )
    # A request that differs takes another's reply, so the requests alone are compared first.
    asked, asked_again = (
        [each | {"reply": None} for each in side] for side in (recorded, replayed)
    )
    found = [
        _unpaired(asked, asked_again, "request") or _unpaired(recorded, replayed, "request"),
        _unpaired(made, made_again, "call"),
    ]
    if first := min(filter(None, found), key=lambda each: each.step, default=None):
        return first
    last = in_events(*rest)
    return last and last._replace(step=len(recorded))


def _unpaired(old: list[Json], new: list[Json], kind: str) -> Mismatch | None:
    gone, fresh = _without(old, new), _without(new, old)
    if not (gone or fresh):
        return None
    place, one = (gone or fresh)[0]
    step = one.get("step", place + 1)
    if not (gone and fresh):
        shown = one["messages"][-1] if one.get("messages") else one
        return Mismatch(
            step, f"the next {kind}", *((shown, _NOTHING) if gone else (_NOTHING, shown))
        )
    other = fresh[_nearest(one, [each for _, each in fresh])][1]
    found = first_difference(_padded(one, other), _padded(other, one), kind)
    assert found
    return Mismatch(step, *found, by_rules=found[0].startswith("request.reply"))


def _without(these: list[Json], others: list[Json]) -> list[tuple[int, Json]]:
    left, kept = Counter(map(_hash, others)), []
    for place, each in enumerate(these):
        left[key := _hash(each)] -= 1
        kept += [(place, each)] if left[key] < 0 else []
    return kept


def _padded(one: Json, other: Json) -> Json:
    """So that a list with one more item differs at that item. A call's step is left out."""
    lists = {
        name: [mine for mine, _ in zip_longest(one[name], other[name])]
        for name in ("messages", "tools")
        if name in one and name in other
    }
    return one | lists | {"step": None}


def _nearest(asked: Json, others: Sequence[Json]) -> int:
    """The place of the one with which it has the most in common. Of several, the first."""

    def likeness(place: int) -> tuple[bool, float]:
        other = others[place]
        mine, theirs = asked.get("messages", ()), other.get("messages", ())
        shared = sum(_shared(a["text"], b["text"]) for a, b in zip(mine, theirs, strict=False))
        return len(mine) == len(theirs), shared + sum(asked[k] == other.get(k) for k in asked)

    return max(range(len(others)), key=likeness)


def _shared(one: str, other: str) -> float:
    """The share of their words that two texts have in common."""
    if one == other:
        return 1.0
    mine, theirs = set(re.findall(r"\w+", one)), set(re.findall(r"\w+", other))
    return len(mine & theirs) / (len(mine | theirs) + 1)


def _hash(described: Json) -> bytes:
    stepless = described | {"step": None}  # Which step made a call depends on the order.
    return hashlib.sha256(
        orjson.dumps(without_copy_names(stepless), option=orjson.OPT_SORT_KEYS)
    ).digest()


def _asked(prompt: Prompt, with_model: bool = True) -> Json:
    """What a replay compares. Agents put session ids in other fields, which differ each time."""
    if prompt.forwarded and prompt.is_side:
        body = {k: v for k, v in prompt.forwarded.sent().items() if k not in BOOKKEEPING}
        return {"path": prompt.forwarded.path, "body": body}
    chosen = prompt.chosen if with_model else None
    return {
        "model": chosen and chosen.model.id,
        "settings": chosen and chosen.settings,
        "messages": [_message(each) for each in prompt.messages],
        "tools": [asdict(tool) for tool in prompt.tools],
        "schema": prompt.schema,
        "controls": orjson.loads(orjson.dumps(prompt.controls.given())) if prompt.controls else {},
    }


def _exchanged(exchange: TracedExchange, older_rules: bool, with_model: bool) -> Json:
    last = exchange.answers[-1]
    reply = last.code if isinstance(last, Failure) else _message(last.message) | {"stop": last.stop}
    # The earlier rules carried no controls.
    asked = _asked(exchange.prompt, with_model)
    return asked | {"reply": reply} | ({"controls": {}} if older_rules else {})


def _message(message: Message) -> Json:
    images = [hashlib.sha256(image.data).hexdigest() for image in message.images]
    calls = [[call.id, call.name, call.arguments] for call in message.calls]
    rest = {"images": images, "calls": calls, "call_id": message.call_id}
    said = {"role": message.role, "text": message.text, "is_error": message.is_error}
    return said | {name: value for name, value in rest.items() if value}


def _calls(events: list[Event], older_rules: bool) -> list[Json]:
    """The earlier rules did not count an agent's own calls."""
    names = ("step", "tool", "arguments", "status", "result", "wrote", "injected", "inside")
    calls = (e for e in events if e["event"] == "call" and not (older_rules and e.get("own")))
    return [{name: call.get(name) for name in names} for call in calls]
