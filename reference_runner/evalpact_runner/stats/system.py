"""One run, reduced to what a comparison needs."""

import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from attrs import evolve, field, frozen

from evalpact.contract.digests import NOT_OBSERVED, digest
from evalpact.contract.schema.nodes import member
from evalpact.preflight.fingerprint import Fingerprint
from evalpact.resources import Json
from evalpact_runner.results import Trial
from evalpact_runner.shapes import Summary
from evalpact_runner.stats.betting import Against
from evalpact_runner.stats.models import settings_of
from evalpact_runner.stats.summary import Plan, Tally
from evalpact_runner.stats.tasks import TaskTally, clusters_of

UNOBSERVED_DIGEST = digest(NOT_OBSERVED)


class Identity(NamedTuple):
    """The digests of one task."""

    content: bytes
    """Of its question and gold alone."""
    visible: bytes
    gold: bytes
    """These two are what the contract's digests cover."""


class Source(NamedTuple):
    """A file that a contract names, or a text that it holds."""

    component: str
    digest: str
    text: str | None
    is_short: bool = False
    """A value of one line, which is shown with its key and needs no diff."""


@frozen(kw_only=True)
class Contents:
    """What a contract holds, as far as it differs from those that it is set against."""

    keys: Json
    """Of the spec and the grader, without the tasks."""
    tasks: Mapping[str, Identity]
    sources: Mapping[str, Source]


@frozen(kw_only=True)
class Conditions:
    """What a bundle records of how its trials came about."""

    digest: str
    digests: Mapping[str, str]
    grading_rules: int = 1
    contract: Json | None = None
    """Resolved. A public export withholds it."""
    contents: Contents | None = None
    task_digests: Mapping[str, str] = field(factory=dict)
    tools: Json | None = None
    """As the preflight found them, by name."""
    answered_as: tuple[str, ...] = ()
    """The names that the route gave for the model in the preflight."""
    lacking: Mapping[str, str] = field(factory=dict)
    """What the preflight found unsupported, with its evidence."""
    prompt_sizes: Mapping[str, int] = field(factory=dict)
    """The input tokens of a few first requests, each keyed by the request and its model."""
    fingerprint: Fingerprint | None = None
    models: Json = field(factory=dict)
    """For an agent that keeps its own settings: each model that it used, with those settings."""

    @property
    def components(self) -> dict[str, object]:
        """What must be equal for each to be the same. Two versions of the rules are two graders."""
        return {
            **self.digests,
            "model": (self.digests["model"], self.models),
            "grader": (self.digests["grader"], self.grading_rules),
        }

    def has_model_of(self, other: "Conditions") -> bool:
        """Whether both stated the same model, and were not seen to use different ones."""
        return self.digests["model"] == other.digests["model"] and not self.used_other(other)

    def used_other(self, other: "Conditions") -> bool:
        """Whether both were seen to use models or settings, and not the same ones."""
        return bool(self.models and other.models) and self.models != other.models

    @property
    def base_url(self) -> str | None:
        """With the loopback port that no digest covers."""
        route, scaffold = (member(self.contract, name) or {} for name in ("route", "scaffold"))
        url: str | None = route.get("base_url", scaffold.get("url"))
        return url

    @property
    def hides_model(self) -> bool:
        """A model and a route took part, and were not observed."""
        return self.digests["model"] == UNOBSERVED_DIGEST


@frozen
class System:
    name: str
    tasks: Mapping[str, TaskTally]
    """Those with a scored trial."""
    summary: Summary
    conditions: Conditions | None = None
    """None for imported trials."""
    run_id: str | None = None
    imported: Json | None = None
    """Where imported trials came from, with any `components` that the other tool recorded."""
    causes: Mapping[str, list[str]] = field(factory=dict)
    """Of each task's failed trials."""
    left_out: Mapping[str, TaskTally] = field(factory=dict)
    """The tasks whose trials were all unscored or unsupported."""
    against: Against | None = None
    """The baseline that it was run against."""

    @property
    def clusters(self) -> dict[str, str]:
        return clusters_of(self.tasks) | clusters_of(self.left_out)


def system_of(
    name: str, trials: Iterable[Trial], plan: Plan, conditions: Conditions | None = None
) -> System:
    tally = Tally(plan)
    causes: dict[str, list[str]] = {}
    for trial in trials:
        tally.add(trial)
        if trial.outcome == "failed" and trial.cause:
            causes.setdefault(trial.task, []).append(sys.intern(trial.cause))
    scored = {sys.intern(task): each for task, each in tally.tasks() if each.scored}
    left_out = {task: each for task, each in tally.tasks() if not each.scored}
    summary = tally.summary()
    if conditions:
        conditions = evolve(conditions, models=_own_models(summary, conditions.contract))
    return System(name, scored, summary, conditions, causes=causes, left_out=left_out)


def _own_models(summary: Summary, contract: Json | None) -> Json:
    """The models and settings that the agent chose. The contract's own are in its digest."""
    if contract and not contract["scaffold"].get("own_settings"):
        return {}
    stated = member(contract, "model") or {}
    return {
        name: {key: value for key, value in settings_of(used).items() if key not in stated}
        for name, used in summary.get("models", {}).items()
    }
