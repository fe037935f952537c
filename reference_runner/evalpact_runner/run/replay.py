"""Running a bundle's trials again on their recorded replies, to see if anything differs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import orjson
from attrs import evolve, frozen

from evalpact.contract.types import Contract, Task
from evalpact.errors import InputError
from evalpact.preflight import PreflightReport
from evalpact.preflight.report import SetAside
from evalpact.resources import Json
from evalpact.rig import Failure, Reply, Request
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.layout import Damaged
from evalpact_runner.bundle.reader import Bundle
from evalpact_runner.bundle.trust import require_trust
from evalpact_runner.bundle.verify import verify
from evalpact_runner.results import Trial
from evalpact_runner.routes.recorded import reread
from evalpact_runner.run.execute import encoder_for
from evalpact_runner.run.local import in_parallel, no_wait
from evalpact_runner.run.options import Progress
from evalpact_runner.run.sitting import concurrency_for
from evalpact_runner.sandbox.documents import is_document, text_of
from evalpact_runner.trial.meter import Meter
from evalpact_runner.trial.runner import Job, TrialRunner
from evalpact_runner.trial.trace import ReadBlob, answers

_RECORD = ("outcome", "score", "cause", "component", "tags", "steps", "truncated", "submissions")
_SHOWN = 200


@frozen(order=True)
class Difference:
    """The first thing that differs in one trial."""

    task: str
    trial: int
    step: int
    what: str
    recorded: str
    replayed: str
    outcome_differs: bool


@frozen
class Replayed:
    trials: int
    differences: tuple[Difference, ...]
    problems: tuple[str, ...]
    """What `verify` finds, since trials that replay say nothing of those that were taken out."""
    pending: int

    @property
    def identical(self) -> bool:
        return not (self.differences or self.problems or self.pending)


class RecordedRoute:
    def __init__(
        self, api: str, recorded: Iterable[Reply | Failure] = (), timed_out: bool = False
    ) -> None:
        self._api = api
        self._recorded = iter(recorded)
        self._timed_out = timed_out

    async def send(self, request: Request) -> Reply:
        answer = next(self._recorded, None)
        if isinstance(answer, Reply):
            return reread(self._api, answer, request)
        code = "budget.time" if self._timed_out else "route.unreachable"
        raise answer or Failure(code, "the bundle holds no reply to this request", lasting=True)


def silent_routes(contract: Contract) -> dict[str, RecordedRoute]:
    """In place of each live route, so that none is built and no key is read."""
    return {role: RecordedRoute(each.route.api) for role, each in contract.endpoints.items()}


async def replay(
    bundle: Bundle, concurrency: int = 8, trust: bool = False, progress: Progress | None = None
) -> Replayed:
    bundle.require_traces("replay")
    progress = progress or Progress()
    with bundle.loaded_contract() as contract:
        require_trust(bundle, contract.resolved, live=(), trust=trust)
        async with assemble(contract, silent_routes(contract)) as rig:
            report = PreflightReport.from_json(bundle.preflight or {})
            unlimited = Meter(evolve(contract.budget, run_tokens=None, run_cost=None))
            one = _Replayer(bundle, contract, TrialRunner(rig, report, unlimited, no_wait))
            count, differences = 0, []

            async def check(stored: tuple[Trial, list[Json]]) -> None:
                nonlocal count
                count += 1
                if difference := await one.replay(*stored):
                    differences.append(difference)
                progress.finished(stored[0])

            progress.started(bundle.folder, bundle.plan.planned)
            for records in filter(None, (bundle.records, bundle.second_records)):
                await in_parallel(records.traced(), concurrency_for(rig, concurrency), check)
    verified = verify(bundle.folder)
    return Replayed(count, tuple(sorted(differences)), verified.problems, verified.pending or 0)


class _Replayer:
    def __init__(self, bundle: Bundle, contract: Contract, runner: TrialRunner) -> None:
        self._bundle = bundle
        self._runner = runner
        self._apis = {role: each.route.api for role, each in contract.endpoints.items()}
        self._tasks: Mapping[str, Task] = {task.id: task for task in contract.tasks}
        self._encoder = encoder_for(contract)
        reports = [bundle.preflight, *(entry.get("preflight") for entry in bundle.log())]
        self._set_aside = {
            (task, why["cause"])
            for report in filter(None, reports)
            for task, why in report.get("set_aside", {}).items()
        }

    async def replay(self, old: Trial, events: list[Json]) -> Difference | None:
        if old.task not in self._tasks:
            raise Damaged(f"the contract has no task {old.task!r}")
        never_sent = not events and (old.task, old.cause) in self._set_aside
        aside = SetAside(str(old.cause), old.detail) if never_sent else None
        timed_out = "execution" in old.stages and old.stages["execution"].cause == "budget.time"
        try:
            routes = {
                role: RecordedRoute(api, answers(events, role, self._bundle.blob), timed_out)
                for role, api in self._apis.items()
            }
        except (KeyError, ValueError) as error:
            trace = f"the trace of {old.task} #{old.trial}"
            raise Damaged(f"{trace} names an unknown message or cause: {error}") from None
        try:
            new = await self._runner.run(
                Job(self._tasks[old.task], old.trial, old.attempt, aside), routes
            )
        except Failure as halt:
            return Difference(old.task, old.trial, 0, "outcome", old.outcome, str(halt), True)
        again = _as_stored(new.events, self._encoder)
        events = [_documents_as_text(event, self._bundle.blob) for event in events]
        again = [_documents_as_text(event, new.blobs.__getitem__) for event in again]
        # Where a time limit fell depends on the clock, so only the outcome can be held to it.
        found = None if timed_out else next(_in_events(events, again), None)
        record = _as_stored(_comparable(new.record, timed_out), self._encoder)
        if found is None and (where := _first(_comparable(old, timed_out), record, "")):
            found = (old.steps or 0, *where)
        if found is None:
            return None
        step, what, recorded, replayed = found
        differs = (old.outcome, old.score) != (new.record.outcome, new.record.score)
        shown = (orjson.dumps(value).decode() for value in (recorded, replayed))
        return Difference(old.task, old.trial, step, what, *_excerpts(*shown), differs)


def _as_stored(value: Any, encoder: Encoder) -> Any:
    return orjson.loads(encoder.line(value))


def _documents_as_text(event: Json, blob: ReadBlob) -> Json:
    """An Office file or a PDF holds the time at which it was saved, so its text is compared."""
    if event["event"] != "work" or "files" not in event:
        return event
    files = dict(event["files"])
    for path in filter(is_document, files):
        with suppress(Failure, InputError):
            files[path] = files[path] and text_of(path, blob(files[path]))
    return event | {"files": files}


def _comparable(trial: Trial, timed_out: bool) -> Json:
    line = trial.to_json()
    if timed_out:
        return {key: line[key] for key in _RECORD[:5]}
    verdicts = [{k: c[k] for k in c if k not in ("detail", "data")} for c in line["checks"]]
    spends = {"model": line["usage"], **line["side_usage"]}
    usage = {role: spend and spend | {"seconds": 0} for role, spend in spends.items()}
    kept = {key: line[key] for key in (*_RECORD, "diagnosis")}
    return kept | {"checks": verdicts, "usage": usage}


def _in_events(old: list[Json], new: list[Json]) -> Iterator[tuple[int, str, Any, Any]]:
    # Grading again moves the judge's events to the end, so they are compared apart.
    step = 0
    for judge in (False, True):
        sides = ([e for e in events if (e.get("to") == "judge") == judge] for events in (old, new))
        for recorded, replayed in zip_longest(*sides, fillvalue={"event": "nothing more"}):
            step += recorded["event"] == "reply" and recorded["to"] == "model"
            if recorded["event"] != replayed["event"]:
                yield step, "the next event", recorded["event"], replayed["event"]
            elif found := _first(
                recorded | {"seconds": 0}, replayed | {"seconds": 0}, recorded["event"]
            ):
                yield step, *found


def _first(old: Any, new: Any, path: str) -> tuple[str, Any, Any] | None:
    """The first place at which two JSON values differ, and the two values there."""
    if old == new:
        return None
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(key, old.get(key), new.get(key)) for key in old | new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = list(zip(range(len(old)), old, new, strict=True))
    else:
        return path, old, new
    inner = (_first(a, b, f"{path}.{key}".lstrip(".")) for key, a, b in pairs)
    return next(filter(None, inner), (path, old, new))


def _excerpts(old: str, new: str) -> tuple[str, str]:
    """Two long texts, cut to where they begin to differ."""
    same = next((n for n, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
    start = max(0, same - _SHOWN // 4) if max(len(old), len(new)) > _SHOWN else 0
    lead = "…" if start else ""
    return lead + old[start : start + _SHOWN], lead + new[start : start + _SHOWN]
