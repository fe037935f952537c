"""Running a bundle's trials again on their recorded replies, to see if anything differs."""

import asyncio
from collections.abc import Collection
from contextlib import nullcontext, suppress
from operator import attrgetter
from typing import Any

import orjson
from attrs import evolve, frozen

from evalpact.contract.schema.nodes import has_trait
from evalpact.contract.types import Contract
from evalpact.errors import InputError
from evalpact.preflight import PreflightReport
from evalpact.preflight.report import Exclusion
from evalpact.resources import Json
from evalpact.rig import Failure, Rig
from evalpact.rig.parts import SelfChecking
from evalpact_runner.assemble import assemble
from evalpact_runner.bundle.encoding import Encoder
from evalpact_runner.bundle.installed import as_installed, other_installs
from evalpact_runner.bundle.layout import DamagedBundle
from evalpact_runner.bundle.reader import StoredBundle
from evalpact_runner.bundle.rules import GRADING_RULES
from evalpact_runner.bundle.trust import require_trust, require_trusted_replies
from evalpact_runner.bundle.verify import verify
from evalpact_runner.results import Trial
from evalpact_runner.run.any_order import RecordedByRequest, in_any_order, raced
from evalpact_runner.run.differences import Mismatch, in_effects, in_events, in_records, verdict_of
from evalpact_runner.run.execute import encoder_for
from evalpact_runner.run.executor import in_parallel
from evalpact_runner.run.options import Progress
from evalpact_runner.run.recorded import RecordedJudge, RecordedRoute, offline_routes
from evalpact_runner.run.session import concurrency_for
from evalpact_runner.sandbox.documents import is_document, text_of
from evalpact_runner.shapes import Event
from evalpact_runner.trial.context import Job
from evalpact_runner.trial.outcome import TrialResult
from evalpact_runner.trial.run_budget import RunBudget
from evalpact_runner.trial.runner import TrialRunner
from evalpact_runner.trial.trace import ReadBlob, answers, exchanges


@frozen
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
class Correction(Difference):
    """A record from earlier rules that today's do not give. An edited one looks the same."""

    before: Json
    after: Json | None
    """None if today's rules need a reply that the bundle does not hold."""
    steps_differ: bool
    """The trial itself goes another way, which a regrade cannot make up for."""


@frozen
class Rewording(Difference):
    """A step that today's rules read or word another way, in a trial whose record stands."""


Compared = tuple[Trial, Difference | None]


@frozen(kw_only=True)
class Replayed:
    trials: int
    grading_rules: int
    differences: tuple[Difference, ...]
    """Those that no change of rules explains."""
    corrections: tuple[Correction, ...]
    rewordings: tuple[Rewording, ...]
    problems: tuple[str, ...]
    """What `verify` finds, since trials that replay say nothing of those that were taken out."""
    pending: int
    tasks_left_out: int = 0
    """Those that a spot check did not ask for."""
    other_installs: tuple[str, ...] = ()
    """The keys whose program or data is not the one that the bundle records."""

    @property
    def identical(self) -> bool:
        return not (self.differences or self.corrections or self.problems or self.pending)


async def replay(
    bundle: StoredBundle,
    concurrency: int = 8,
    trust: bool = False,
    progress: Progress | None = None,
    current: Contract | None = None,
    *,
    stored: Contract | None = None,
    tasks: Collection[str] | None = None,
) -> Replayed:
    """With `current`, that contract's parts are run in place of the bundle's own.

    `stored` is the bundle's own contract with overrides. With `tasks`, only those are replayed.
    """
    recorded = bundle.require_traces("replay")
    progress = progress or Progress()
    given = current or stored
    with nullcontext(given) if given else bundle.loaded_contract() as contract:
        if given:
            _require_same_run(bundle, given)
        if current:
            require_trusted_replies(bundle, trust=trust)
        else:
            require_trust(bundle, contract.resolved, live=(), trust=trust)
            contract = as_installed(contract, live=False)
        contract = contract.with_clock(bundle.run.get("clock"))
        async with assemble(contract, offline_routes(contract)) as rig:
            await _require_started(rig)
            report = PreflightReport.from_json(bundle.preflight or {})
            unlimited = RunBudget(evolve(contract.budget, run_tokens=None, run_cost=None))
            one = _Replayer(
                bundle, contract, TrialRunner(rig, report, unlimited, lambda _: asyncio.sleep(0))
            )
            count, differences = 0, []

            async def check(stored: tuple[Trial, list[Event]]) -> list[Compared]:
                return [(stored[0], await one.replay(*stored))]

            planned = bundle.plan.planned if tasks is None else len(tasks) * bundle.plan.trials
            progress.started(bundle.folder, planned)
            for records in filter(None, (bundle.records, bundle.second_records)):
                at_once = concurrency_for(rig, concurrency)
                chosen = (e for e in records.traced() if tasks is None or e[0].task in tasks)
                async for old, difference in in_parallel(chosen, at_once, check):
                    count += 1
                    differences += [difference] if difference else []
                    progress.finished(old)
    verified = verify(bundle.folder)
    differences.sort(key=attrgetter("task", "trial"))
    return Replayed(
        trials=count,
        grading_rules=bundle.grading_rules,
        differences=tuple(each for each in differences if type(each) is Difference),
        corrections=tuple(each for each in differences if isinstance(each, Correction)),
        rewordings=tuple(each for each in differences if isinstance(each, Rewording)),
        problems=verified.problems,
        pending=verified.pending or 0,
        tasks_left_out=0 if tasks is None else len(bundle.places) - len(tasks),
        other_installs=tuple(other_installs(recorded, contract)),
    )


async def _require_started(rig: Rig) -> None:
    """What this machine lacks is no difference from the record."""
    try:
        await rig.environment.tools()
    except Failure as failure:
        raise InputError(
            f"the environment does not start here: {failure.detail}",
            "install what it needs, and say where that is with --set",
        ) from None
    for part in (rig.environment, *rig.extra_tools.values(), *rig.checks.values()):
        with suppress(Failure):  # The trials will show it.
            for found in await part.preflight(None) if isinstance(part, SelfChecking) else ():
                if (found.capability, found.verdict) == ("sandbox", "unsupported"):
                    raise InputError(f"no sandbox starts here: {found.evidence}", found.fix or "")


def _require_same_run(bundle: StoredBundle, contract: Contract) -> None:
    if other := [n for n in contract.changed_since(bundle.digests) if n in ("spec", "model")]:
        raise InputError(
            f"{contract.source.name} and {bundle.name} differ in their {other[0]}, "
            "so the recorded replies do not belong to it",
            "use the contract that made the bundle, with the same --set",
        )


class _Replayer:
    def __init__(self, bundle: StoredBundle, contract: Contract, runner: TrialRunner) -> None:
        self._bundle = bundle
        self._runner = runner
        self._apis = {role: each.route.api for role, each in contract.endpoints.items()}
        self._contract = contract
        self._encoder = encoder_for(contract)
        self._any_order = has_trait(contract.resolved, "outside", "scaffold")
        reports = [bundle.preflight, *(entry.get("preflight") for entry in bundle.log())]
        self._set_aside = {
            (task, why["cause"])
            for report in filter(None, reports)
            for task, why in report.get("set_aside", {}).items()
        }

    async def replay(self, old: Trial, events: list[Event]) -> Difference | None:
        if old.task not in self._contract.gold:
            raise DamagedBundle(f"the contract has no task {old.task!r}")
        if old.cause == "run.own-load" and any(e.get("kind") == "throttled" for e in events):
            return None  # It has no score, and how it went depended on the clock.
        was_lost = old.cause == "run.worker-killed"
        never_sent = not events and (was_lost or (old.task, old.cause) in self._set_aside)
        aside = Exclusion(str(old.cause), old.detail) if never_sent else None
        routes = self._routes(old, events)
        job = Job(self._contract.task(old.task), old.trial, old.attempt, aside)
        try:
            new = await self._runner.run(job, routes)
        except Failure as halt:
            found = (old.task, old.trial, 0, "outcome", old.outcome, str(halt), True)
            older = self._bundle.trace_rules < GRADING_RULES
            return Correction(*found, verdict_of(old), None, True) if older else Difference(*found)
        return self._compare(old, events, new, {role for role in routes if routes[role].ran_out})

    def _routes(self, old: Trial, events: list[Event]) -> dict[str, RecordedRoute]:
        blob = self._bundle.blob
        try:
            routes = {
                role: RecordedJudge(api, events, blob)
                if role == "judge"
                else RecordedRoute(api, answers(events, role, blob), _timed_out(old))
                for role, api in self._apis.items()
            }
            if self._any_order:
                recorded = exchanges(events, "model", blob)
                routes["model"] = RecordedByRequest(
                    self._apis["model"], recorded, _timed_out(old), raced(old, events)
                )
            return routes
        except (KeyError, ValueError) as error:
            trace = f"the trace of {old.task} #{old.trial}"
            raise DamagedBundle(f"{trace} names an unknown message or cause: {error}") from None

    def _compare(
        self, old: Trial, events: list[Event], new: TrialResult, ran_out: set[str]
    ) -> Difference | None:
        """`ran_out` has each role that was asked for a reply that the bundle does not hold."""

        def told(found: Mismatch) -> tuple[str, int, int, str, str, str, bool]:
            differs = (old.outcome, old.score) != (new.record.outcome, new.record.score)
            return old.task, old.trial, found.step, found.what, *found.excerpts(), differs

        by_clock = _timed_out(old) or raced(old, events)
        step = None if by_clock else self._first_step(events, new)
        if step and not (step.by_rules and self._bundle.trace_rules < GRADING_RULES):
            return Difference(*told(step))
        steps_differ = bool(step or ran_out - {"judge"})
        records = old.to_json(), _as_stored(new.record.to_json(), self._encoder)
        if self._any_order and _call_order(events) != _call_order(new.events):
            records[1]["diagnosis"] = records[0]["diagnosis"]  # It names steps by their numbers.
        if self._bundle.trace_rules < GRADING_RULES:
            _keep_guessed_costs(*records)
        correction = None
        for part, may_differ in self._parts(old, events, steps_differ).items():
            if (found := in_records(*records, part)) and not may_differ:
                return Difference(*told(found))
            correction = correction or found
        if correction:
            after = None if ran_out else verdict_of(new.record)
            return Correction(*told(correction), verdict_of(old), after, steps_differ)
        return step and Rewording(*told(step))

    def _first_step(self, events: list[Event], new: TrialResult) -> Mismatch | None:
        events = [_documents_as_text(event, self._bundle.blob) for event in events]
        again = _as_stored(new.events, self._encoder)
        again = [_documents_as_text(event, new.blobs.__getitem__) for event in again]
        step = in_events(events, again)
        if self._any_order and (step or any("settings" in event for event in events)):
            blobs = self._bundle.blob, new.blobs.__getitem__
            older = self._bundle.trace_rules < GRADING_RULES
            return in_any_order(events, again, blobs, older_rules=older)
        if step and step.by_rules and self._bundle.trace_rules < GRADING_RULES:
            return in_effects(events, again) or step
        return step

    def _parts(self, old: Trial, events: list[Event], steps_differ: bool) -> dict[str, bool]:
        """The parts of a record to compare, each with whether a change of rules can explain it."""
        older_trace = self._bundle.trace_rules < GRADING_RULES
        older_verdict = self._bundle.grading_rules < GRADING_RULES
        other_course = older_trace and steps_differ
        parts = {"task": False, "outcome": older_verdict or other_course}
        if _timed_out(old) or raced(old, events):
            return parts  # Where it was cut short depends on the clock.
        parts |= {"grades": parts["outcome"], "effort": other_course}
        # The rules say how throttling counts and how often the judge is asked. No verdict follows.
        if not (older_trace and any(each.get("cause") == "route.rate-limit" for each in events)):
            parts["attempts"] = other_course
        return parts if older_verdict or other_course else parts | {"judge": False}


def _keep_guessed_costs(old: Json, new: Json) -> None:
    """Earlier rules gave cached tokens with no rate the input rate, where today's give no cost."""
    before, after = ({"model": each["usage"], **each["side_usage"]} for each in (old, new))
    for role, spend in after.items():
        if spend and spend["cost"] is None and before.get(role):
            spend["cost"] = before[role]["cost"]


def _timed_out(trial: Trial) -> bool:
    return "execution" in trial.stages and trial.stages["execution"].cause == "budget.time"


def _call_order(events: list[Event]) -> list[tuple[int, str, Any]]:
    return [(e["step"], e["tool"], e["arguments"]) for e in events if e["event"] == "call"]


def _as_stored(value: Any, encoder: Encoder) -> Any:
    return orjson.loads(encoder.line(value))


def _documents_as_text(event: Event, blob: ReadBlob) -> Event:
    """An Office file or a PDF holds the time at which it was saved, so its text is compared."""
    if event["event"] != "work" or "files" not in event:
        return event
    files = dict(event["files"])
    for path in filter(is_document, files):
        with suppress(Failure, InputError):
            name = files[path]
            files[path] = name and text_of(path, blob(name))
    return event | {"files": files}
